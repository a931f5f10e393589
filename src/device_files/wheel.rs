//! Python wheels and other zip files.

use std::io::{self, BufWriter, Cursor, Read, Write};

use memmap2::Mmap;
use warpcc_driver::Result;
use warpcc_fatbin::Format;
use zip::ZipArchive;

use super::limit::Budget;
use super::location::Location;
use super::mapping::map_file;

/// Enough to tell any format, even PTX behind a long opening comment.
const HEAD_SIZE: u64 = 4096;

pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Calls `visit` on each member that could hold device code.
pub fn walk<'p>(
    bytes: &[u8],
    location: &Location<'p>,
    budget: &Budget,
    mut visit: impl FnMut(&Location<'p>, &[u8]) -> Result<()>,
) -> Result<()> {
    let damaged = |error| {
        location
            .damaged(format!("{error} (in the zip directory, before offset {:#x})", bytes.len()))
    };
    let mut wheel = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    for index in 0..wheel.len() {
        let mut member = wheel.by_index(index).map_err(damaged)?;
        let inner = location.enter(member.name_raw());
        let (size, offset) = (member.size(), member.header_start());
        let failed =
            |error| inner.error(format!("cannot unpack it: {error} (at offset {offset:#x})"));
        let mut head = Vec::new();
        member.by_ref().take(HEAD_SIZE).read_to_end(&mut head).map_err(failed)?;
        if Format::of(&head) != Format::Other {
            budget.spend(size, &inner, offset)?;
            visit(&inner, &unpack(head.as_slice().chain(member), size).map_err(failed)?)?;
        }
    }
    Ok(())
}

/// Goes through a nameless file, since a library can be larger than the memory at hand.
fn unpack(member: impl Read, size: u64) -> io::Result<Mmap> {
    let file = tempfile::tempfile()?;
    let mut writer = BufWriter::with_capacity(1 << 18, &file);
    // One byte more reaches the end, where the checksum is compared.
    if io::copy(&mut member.take(size + 1), &mut writer)? != size {
        return Err(io::Error::other(format!("it does not have the {size} bytes that it claims")));
    }
    writer.flush()?;
    map_file(&file)
}
