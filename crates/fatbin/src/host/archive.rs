//! Static libraries, whole or thin.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;

use crate::span::Span;
use crate::{Error, MAX_MODULES, Result};

const MAX_NAME_SIZE: usize = 4096;
const MAGIC_SIZE: usize = 8;
const HEADER_SIZE: usize = 60;
const NAME_FIELD: Range<usize> = 0..16;
const SIZE_FIELD: Range<usize> = 48..58;

#[derive(Clone, Debug)]
pub struct Archive<'a> {
    pub members: Vec<Member<'a>>,
    /// A thin archive only names its members, which are files of their own.
    pub is_thin: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a [u8],
    /// `None` in a thin archive: read the file at [`Member::path`].
    pub bytes: Option<&'a [u8]>,
    /// Where `bytes` start in the archive.
    pub offset: usize,
}

impl<'a> Archive<'a> {
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&object::archive::MAGIC)
            || bytes.starts_with(&object::archive::THIN_MAGIC)
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let damaged = |offset, error| Error::at(offset, format!("the archive is damaged: {error}"));
        let file = ArchiveFile::parse(bytes).map_err(|error| damaged(MAGIC_SIZE, error))?;
        let mut members = Vec::new();
        let mut end = MAGIC_SIZE;
        for member in file.members() {
            let member = member.map_err(|error| damaged(end, error))?;
            if member.name().len() > MAX_NAME_SIZE || members.len() == MAX_MODULES {
                let limits =
                    format!("{MAX_MODULES} members, or a name of over {MAX_NAME_SIZE} bytes");
                return Err(Error::at(end, format!("the archive has over {limits}")));
            }
            let (start, size) = member.file_range();
            let data = (!member.is_thin())
                .then(|| Span::new(bytes).part(start, size, "an archive member"))
                .transpose()?;
            end = data.map_or(end, Span::end);
            members.push(Member {
                name: member.name(),
                bytes: data.map(|data| data.bytes),
                offset: data.map_or(0, |data| data.offset),
            });
        }
        Ok(Self { members, is_thin: file.is_thin() })
    }

    /// As [`Self::parse`], and fails if the archive's own tables name members that it lacks. A linker
    /// minds that only when it needs one of them.
    pub fn parse_whole(bytes: &'a [u8]) -> Result<Self> {
        let archive = Self::parse(bytes)?;
        let symbols = ArchiveFile::parse(bytes).and_then(|file| file.symbols());
        let mut symbols = symbols.ok().flatten().into_iter().flatten().map_while(|it| it.ok());
        if symbols.any(|symbol| symbol.offset().0 >= bytes.len() as u64)
            || long_names(bytes).is_some_and(|count| count > archive.members.len())
        {
            return Err(Error::at(
                bytes.len(),
                "the archive is cut short: it lacks members that it lists",
            ));
        }
        Ok(archive)
    }

    /// The archive that was parsed from `bytes`, with each member's contents as `change` gives them.
    /// The members must keep their symbols, since the index is only moved.
    pub(crate) fn rewrite(
        &self,
        bytes: &'a [u8],
        mut change: impl FnMut(&[u8], Span<'a>) -> Result<Cow<'a, [u8]>>,
    ) -> Result<Vec<u8>> {
        let Some(first) = self.members.first() else { return Ok(bytes.to_vec()) };
        if self.is_thin {
            return Err(Error::new("a thin archive holds only the names of its members"));
        }
        let bsd = |member: &Member<'_>| !bytes[..member.offset].ends_with(b"`\n");
        if bytes[MAGIC_SIZE..].starts_with(b"__.SYMDEF") || self.members.iter().any(bsd) {
            return Err(Error::new("only archives in GNU's format can be rewritten"));
        }
        let mut archive = bytes[..first.offset - HEADER_SIZE].to_vec();
        let tables_size = archive.len();
        let mut moved = HashMap::new();
        for member in &self.members {
            let old = Span { bytes: member.bytes.unwrap_or_default(), offset: member.offset };
            let contents = change(member.name, old)?;
            let mut header = bytes[member.offset - HEADER_SIZE..member.offset].to_vec();
            header.splice(SIZE_FIELD, format!("{:<10}", contents.len()).into_bytes());
            moved.insert((member.offset - HEADER_SIZE) as u64, archive.len() as u64);
            archive.extend(header);
            archive.extend_from_slice(&contents);
            archive.resize(archive.len().next_multiple_of(2), b'\n');
        }
        move_index(&mut archive[MAGIC_SIZE..tables_size], &moved)?;
        Ok(archive)
    }
}

/// How many names GNU's table has. It is the first entry, or follows the index.
fn long_names(bytes: &[u8]) -> Option<usize> {
    let mut rest = bytes.get(MAGIC_SIZE..)?;
    loop {
        let (header, after) = rest.split_at_checked(HEADER_SIZE)?;
        let size: usize = str::from_utf8(&header[SIZE_FIELD]).ok()?.trim_end().parse().ok()?;
        match header[NAME_FIELD].trim_ascii_end() {
            b"//" => return Some(memchr::memmem::find_iter(after.get(..size)?, b"/\n").count()),
            b"/" | b"/SYM64/" => rest = after.get(size.next_multiple_of(2)..)?,
            _ => return None,
        }
    }
}

/// The index is a count and then, for each symbol, the offset of its member. All are big-endian.
fn move_index(tables: &mut [u8], moved: &HashMap<u64, u64>) -> Result<()> {
    let width = match tables.get(NAME_FIELD).map(<[u8]>::trim_ascii_end) {
        Some(b"/") => 4,
        Some(b"/SYM64/") => 8,
        _ => return Ok(()),
    };
    let damaged = || Error::at(MAGIC_SIZE, "the archive's symbol index is damaged");
    let read = |number: &[u8]| number.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
    let mut numbers = tables.get_mut(HEADER_SIZE..).ok_or_else(damaged)?.chunks_exact_mut(width);
    for _ in 0..read(numbers.next().ok_or_else(damaged)?) {
        let number = numbers.next().ok_or_else(damaged)?;
        let offset = moved.get(&read(number)).ok_or_else(damaged)?;
        number.copy_from_slice(&offset.to_be_bytes()[8 - width..]);
    }
    Ok(())
}

impl Member<'_> {
    /// The file that a member of the thin archive at `archive` stands for.
    pub fn path(&self, archive: &Path) -> PathBuf {
        use std::os::unix::ffi::OsStrExt;
        archive.parent().unwrap_or(archive).join(std::ffi::OsStr::from_bytes(self.name))
    }
}
