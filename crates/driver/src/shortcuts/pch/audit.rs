//! Reads the headers that went into a precompiled one, for what compiling them alone cannot show.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::pass::Pass;
use super::prefix::Cut;
use super::search::{Origin, Search, keeps_its_name};
use crate::steps::pch::marker;
use crate::words::{Word, contains};

/// These differ when a header is compiled apart from its source, or are not saved with it.
#[rustfmt::skip]
const UNSAVED: &[&str] = &[
    "__BASE_FILE__", "__INCLUDE_LEVEL__", "clang deprecated", "clang final", "restrict_expansion",
    "redefine_extname", "include_alias",
];
/// Nor are these stacks saved, so each must be left as it was found.
const STACKS: [(&str, &str); 2] =
    [("push_macro", "pop_macro"), ("diagnostic push", "diagnostic pop")];

#[derive(Default)]
pub struct Audit {
    texts: HashMap<PathBuf, Header>,
}

struct Header {
    text: Vec<u8>,
    is_saved: bool,
    depths: [isize; STACKS.len()],
}

/// Why a header cannot be used.
pub enum Fault {
    /// By any source.
    Header(String),
    /// By this one.
    Source(String),
}

impl Audit {
    /// `files` is a depfile's list, with its markers.
    pub fn check(
        &mut self,
        files: &[PathBuf],
        cut: &Cut,
        pass: &Pass,
        search: &Search,
    ) -> Result<(), Fault> {
        let mut own_text = cut.text();
        let macros = pass.shared.iter().filter(|arg| !arg.begins("/"));
        macros.for_each(|arg| own_text.extend(arg.as_encoded_bytes()));
        let own_text = Header::new(own_text);
        let is_header = |file: &&PathBuf| !file.starts_with("/dev");
        let foreign: Vec<_> =
            files.iter().filter(is_header).filter(|file| !search.is_stock(file)).collect();
        let must_be_stock = cut.origin == Origin::Known || !pass.takes_project_headers();
        let is_shadowed = must_be_stock && foreign.iter().any(|file| !is_empty(file));
        if is_shadowed {
            return Err(Fault::Header("a standard header includes one of the project's".into()));
        } else if !foreign.iter().all(|file| keeps_its_name(file)) {
            return Err(Fault::Header("it includes a header by a relative path".into()));
        }
        for &file in &foreign {
            if !self.texts.contains_key(file) {
                let text =
                    fs::read(file).map_err(|_| Fault::Header("a header cannot be read".into()))?;
                self.texts.insert(file.clone(), Header::new(text));
            }
        }
        let headers = || foreign.iter().map(|&file| &self.texts[file]).chain([&own_text]);
        let is_balanced = |stack| headers().map(|header| header.depths[stack]).sum::<isize>() == 0;
        if !headers().all(|header| header.is_saved) || !(0..STACKS.len()).all(is_balanced) {
            return Err(Fault::Header("it uses a macro or pragma that clang cannot save".into()));
        }
        if foreign.iter().any(|file| is_same(file, &pass.source)) {
            return Err(Fault::Source("it includes the source".into()));
        }
        for open in &cut.open {
            // An open header must be neither included by those it includes, nor asked about.
            let start = marker(open.position);
            let later = files.iter().skip_while(|file| file.as_os_str() != &*start);
            let mut later = later.filter(|file| file.file_name() == open.path.file_name());
            let others = foreign.iter().filter(|file| ***file != open.path);
            let mut others = others.map(|&file| &self.texts[file]).chain([&own_text]);
            let names =
                |guard: &Vec<u8>| others.any(|other| memmem::find(&other.text, guard).is_some());
            if later.any(|file| is_same(file, &open.path)) || open.guard.as_ref().is_some_and(names)
            {
                return Err(Fault::Source("it depends on the header that includes it".into()));
            }
        }
        Ok(())
    }
}

impl Header {
    fn new(text: Vec<u8>) -> Self {
        let count = |part| memmem::find_iter(&text, part).count() as isize;
        let depths = STACKS.map(|(push, pop)| count(push) - count(pop));
        Self { is_saved: !UNSAVED.iter().any(|part| contains(&text, part)), depths, text }
    }
}

/// As warpcc's stand-ins for headers that a toolkit lacks are.
fn is_empty(file: &Path) -> bool {
    fs::read(file).is_ok_and(|text| crate::directives::lines(&text).next().is_none())
}

/// In doubt, yes.
fn is_same(file: &Path, other: &Path) -> bool {
    file.file_name() == other.file_name()
        && (other.is_relative() || file.canonicalize().ok() == other.canonicalize().ok())
}
