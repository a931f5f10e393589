//! The places at which the preprocessor can be stopped in a source, or in one of its own headers.
//!
//! Sources seldom begin with the same includes, but their own headers often do. So such a header is
//! parted like the source, and has a stand-in for its name too.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use memchr::memmem;

use crate::history::mark;
use crate::machine;
use crate::names::{FILLER, is_plain};
use crate::setup::digest;
use crate::source::{Cut, Source, read_small, stays_short};
use crate::task::{Arg, Refusal, Result, Task};

/// A file that the process knows by a stand-in, in the file's own folder.
pub struct Hidden {
    pub path: Vec<u8>,
    pub stand_in: Vec<u8>,
    pub source: Source,
}

/// One place to stop: the source's part, and then its header's, if the place is in that.
pub type Stop = Vec<Part>;

pub struct Part {
    pub file: Arc<Hidden>,
    pub layout: Layout,
    offset: usize,
    /// The name of the next part's file in this one, and its stand-in.
    renamed: Option<(Range<usize>, Vec<u8>)>,
}

/// How the process is given a file: its head, spaces, its rest and a tail, of a fixed size in all.
#[derive(Clone, Copy)]
pub struct Layout {
    pub size: usize,
    /// gcc looks at the last byte first, so the tail is all that shares a page with that. A source's is
    /// an added line of spaces. A header's is its own last line end, since a line more would move every
    /// later place in gcc's line table.
    pub adds_line: bool,
}

/// So large a block is mapped on its own, 16 bytes into a page, and then its last byte begins one.
const HEADER: Layout = Layout { size: (4 << 20) - 15, adds_line: false };

impl Part {
    /// Up to the tail.
    pub fn rest(&self) -> Vec<u8> {
        let rest = &self.file.source.text[self.offset..];
        let rest = rest.strip_suffix(b"\n").unwrap_or(rest);
        [rest, if self.layout.adds_line { b"\n" } else { b"" }].concat()
    }

    pub fn head(&self) -> Vec<u8> {
        let head = &self.file.source.text[..self.offset];
        self.renamed.as_ref().map_or_else(
            || head.to_vec(),
            |(name, new)| [&head[..name.start], new, &head[name.end..]].concat(),
        )
    }
}

/// In the order in which they are reached. There is at least one.
pub fn stops(task: &Task, path: &Path) -> Result<Vec<Stop>> {
    let (path, file) = (path.as_os_str().as_bytes(), task.cwd.join(path));
    if !file.is_file() {
        return Refusal::passing("its source is not a plain file");
    }
    // The boot is part of it, so no header can hold it by chance.
    let unique = u64::from_le_bytes(mark(&digest(&machine::identity()?)));
    let [for_source, for_header] = ["cu", "h"].map(|it| format!("{FILLER}{unique:016x}.{it}"));
    let main = hide(task, path, fs::read(file)?, &for_source)?;
    // With this flag, a header's name is first looked up in a table.
    let remaps = task.has_word("-remap");
    let (mut stops, layout) = (Vec::new(), Layout { size: main.source.size(), adds_line: true });
    for cut in &main.source.cuts {
        let part = |renamed| Part { file: main.clone(), layout, offset: cut.offset, renamed };
        let header = cut.header.clone().filter(|_| !remaps).and_then(|name| {
            let spelled = &main.source.text[name.clone()];
            let stand_in = [folder(spelled), for_header.as_bytes()].concat();
            let path = [folder(path), spelled].concat();
            let text = read_small(&task.cwd.join(OsStr::from_bytes(&path)))?;
            (stays_short(spelled, &stand_in) && !quotes(&text, &main.path)).then_some(())?;
            Some((hide(task, &path, text, &for_header).ok()?, (name, stand_in)))
        });
        if let Some((header, renamed)) = header {
            let Source { text, cuts } = &header.source;
            let has_rest =
                |cut: &&Cut| text.ends_with(b"\n") && !text[cut.offset..].trim_ascii().is_empty();
            stops.extend(cuts.iter().filter(has_rest).map(|cut| {
                let inner = Part {
                    file: header.clone(),
                    layout: HEADER,
                    offset: cut.offset,
                    renamed: None,
                };
                vec![part(Some(renamed.clone())), inner]
            }));
        }
        stops.push(vec![part(None)]);
    }
    Ok(stops)
}

fn hide(task: &Task, path: &[u8], text: Vec<u8>, name: &str) -> Result<Arc<Hidden>> {
    let (folder, stand_in) = (folder(path), [folder(path), name.as_bytes()].concat());
    if !is_plain(path) {
        return Refusal::passing("its source has an unusual name");
    }
    if quotes(&text, path) {
        return Refusal::passing("its source quotes its own name");
    }
    if task.args.iter().any(|arg| maps_name(arg, folder, [&stand_in, path])) {
        return Refusal::passing("a prefix map reaches into its source's name");
    }
    let source = Source::new(text, &task.cwd.join(OsStr::from_bytes(folder)))?;
    Ok(Arc::new(Hidden { path: path.into(), stand_in, source }))
}

/// gcc compares the name in a `#line` or a line marker with those of the open files.
pub fn quotes(text: &[u8], path: &[u8]) -> bool {
    memmem::find(text, &[b"\"", path, b"\""].concat()).is_some()
}

/// With its slash.
pub fn folder(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)]
}

/// Whether this is a prefix map that would change more of either path than their folder.
fn maps_name(arg: &Arg, folder: &[u8], paths: [&[u8]; 2]) -> bool {
    const FLAG: &str = "-prefix-map=";
    let Arg::Word(word) = arg else { return false };
    let Some(start) = memmem::find(word.as_bytes(), FLAG.as_bytes()) else { return false };
    let map = &word.as_bytes()[start + FLAG.len()..];
    let mut prefixes = memchr::memchr_iter(b'=', map).map(|end| &map[..end]);
    prefixes.any(|old| old.len() > folder.len() && paths.iter().any(|path| path.starts_with(old)))
}
