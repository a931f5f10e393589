//! Finds outputs that a program cut short without noticing, as ptxas does in a full folder.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::elf::{ELFMAG, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, ReadRef};
use warpcc_action::{Action, is_work};

use crate::sys::files;
use crate::work::WorkFolder;

const PAGE: u64 = 4096;

/// The error is for a file that is cut, or a folder too full to trust. Otherwise says whether
/// the action should run once more: a write that finds no room stops at the end of a block, and
/// someone may have made room since.
pub fn check(action: &Action, work: &WorkFolder) -> Result<bool, String> {
    let parent = work.path().parent().unwrap_or(work.path()).display();
    try_to_write(work.path())
        .map_err(|error| format!("cannot write in the temporary folder {parent}: {error}"))?;
    let mut doubtful = false;
    for output in action.outputs.iter().filter(|output| is_work(output)) {
        let path = work.locate(output, work.path());
        let Some(found) = path.metadata().ok().filter(|found| found.is_file()) else { continue };
        let name = output.file_name().unwrap_or_default().display();
        if found.len() == files::size_limit() {
            return Err(format!("{name} was cut short by the limit on file sizes (ulimit -f)"));
        }
        match is_whole_elf(&path) {
            Some(true) => {}
            Some(false) => {
                return Err(format!(
                    "{name} was cut short: is the temporary folder {parent} full?"
                ));
            }
            None if found.len() % found.blksize().clamp(1, PAGE) == 0 => doubtful = true,
            None => {}
        }
    }
    Ok(doubtful)
}

/// Unlike a count of free blocks, this also meets quotas.
fn try_to_write(folder: &Path) -> io::Result<()> {
    let (mut file, _removed) =
        tempfile::NamedTempFile::new_in(folder).map_err(|error| error.kind())?.into_parts();
    file.write_all(&[1; PAGE as usize][..PAGE.min(files::size_limit()) as usize])?;
    files::close(file)
}

/// `None` for a file of another format.
fn is_whole_elf(path: &Path) -> Option<bool> {
    let file = &ReadCache::new(File::open(path).ok()?);
    file.read_bytes_at(0, 4).ok().filter(|magic| *magic == ELFMAG)?;
    let whole = holds_its_parts::<FileHeader64<Endianness>>(file)
        .or_else(|| holds_its_parts::<FileHeader32<Endianness>>(file));
    Some(whole == Some(true))
}

fn holds_its_parts<Elf: FileHeader>(file: &ReadCache<File>) -> Option<bool> {
    let header = Elf::parse(file).ok()?;
    let (endian, length) = (header.endian().ok()?, file.len().ok()?);
    header.program_headers(endian, file).ok()?;
    // Other kinds, a processor's own among them, may have a size and no contents.
    let holds_data =
        |section: &&Elf::SectionHeader| section.sh_type(endian) == object::elf::SHT_PROGBITS;
    let sections = header.section_headers(endian, file).ok()?.iter().filter(holds_data);
    let mut ranges = sections.filter_map(|section| section.file_range(endian));
    Some(ranges.all(|(start, size)| start.saturating_add(size) <= length))
}
