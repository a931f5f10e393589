//! The places where the start of a source can be cut off and precompiled.
//!
//! The pass skips the source's own directives before a cut. The last cuts may lie inside a project
//! header that begins with fixed ones: the pass reads that header as usual, and finds those includes
//! already done, so each must be one that a second inclusion leaves alone.

use std::fs;
use std::path::{Path, PathBuf};

use warpcc_action::WORK;
use warpcc_base::words::{contains, lines};

use super::directives::{self, Guard, Line};
use super::search::{Origin, Search};
use super::text::{ANY_FOLDER, marker};

const INCLUDED_FROM: &str = "In file included from ";
const MOST_DIRECTIVES: usize = 200;
const MOST_DEPTH: usize = 8;
/// Rough costs of parsing.
const PRELUDE_WEIGHT: usize = 200;
const KNOWN_WEIGHT: usize = 20;
const LIBRARY_WEIGHT: usize = 150;
const INTERFACE_WEIGHT: usize = 10;
/// Other names of this form only declare a C interface.
const LARGE_HEADERS: &str =
    "cooperative_groups.h cuda_bf16.h cuda_fp16.h cuda_fp8.h curand_kernel.h mma.h";

#[derive(Clone, Debug)]
pub struct Cut {
    directives: Vec<Directive>,
    /// How many of the source's bytes it stands for.
    pub skipped: usize,
    /// The project headers that it ends inside, outermost first.
    pub open: Vec<OpenHeader>,
    /// That of its least known header.
    pub origin: Origin,
    pub weight: usize,
}

#[derive(Clone, Debug)]
struct Directive {
    text: Vec<u8>,
    /// How clang's messages would lead to it from the source.
    stack: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct OpenHeader {
    pub path: PathBuf,
    pub guard: Option<Vec<u8>>,
    /// The index of the first directive that comes from it.
    pub position: usize,
}

#[derive(Default)]
pub struct Cuts {
    /// Shortest first.
    pub all: Vec<Cut>,
    /// Every file that they rest on.
    pub read: Vec<(PathBuf, blake3::Hash)>,
}

impl Cut {
    /// The file to precompile. Each directive follows a marker, which shows its place in the depfile.
    pub fn text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for (index, directive) in self.directives.iter().enumerate() {
            text.extend(format!("#if __has_include(\"{}\")\n#endif\n", marker(index)).bytes());
            text.extend(directive.text.iter().chain(b"\n"));
        }
        text
    }

    /// What a plain pass would have said. `None` if that cannot be told: with a header, clang does
    /// not colour keywords, and quotes the precompiled text in the source's place.
    pub fn plain_messages(&self, said: &[u8]) -> Option<Vec<u8>> {
        let from_text = format!("{INCLUDED_FROM}{ANY_FOLDER}/<stdin>:");
        let mut plain: Vec<&[u8]> = Vec::new();
        for line in lines(said) {
            let Some(place) = line.strip_prefix(from_text.as_bytes()) else {
                plain.push(line);
                continue;
            };
            // clang has just said that the source's first line includes the text.
            plain.pop().filter(|last| last.starts_with(INCLUDED_FROM.as_bytes()))?;
            let number: usize = str::from_utf8(place).ok()?.strip_suffix(":\n")?.parse().ok()?;
            plain.push(&self.directives.get((number / 3).checked_sub(1)?)?.stack);
        }
        let plain = plain.concat();
        let marks = ["\x1b", "<stdin>", "<built-in>", "<command line>"];
        (!marks.iter().any(|mark| contains(&plain, mark))).then_some(plain)
    }
}

pub struct Source<'a> {
    pub path: &'a Path,
    pub cwd: &'a Path,
    pub search: &'a Search,
    pub has_prelude: bool,
    pub takes_macros: bool,
}

struct Walk<'a> {
    source: &'a Source<'a>,
    cut: Cut,
    cuts: Cuts,
}

pub fn cuts(source: &Source) -> Option<Cuts> {
    let weight = if source.has_prelude { PRELUDE_WEIGHT } else { 0 };
    let cut =
        Cut { directives: Vec::new(), skipped: 0, open: Vec::new(), origin: Origin::Known, weight };
    let mut walk = Walk { source, cut, cuts: Cuts::default() };
    let text = walk.read(source.path)?;
    walk.cuts.all.extend(source.has_prelude.then(|| walk.cut.clone()));
    for line in directives::lines(&text).take(MOST_DIRECTIVES) {
        let whole = &text[walk.cut.skipped..line.end];
        if !whole.ends_with(b"\n") || !directives::is_unremarkable(whole) {
            break;
        }
        let is_macro = source.takes_macros && (line.is("define") || line.is("undef"));
        let own = text[line.start..line.end].trim_ascii_end();
        if is_macro && !own.contains(&b'\n') && !contains(own, WORK) {
            walk.cut.directives.push(Directive { text: own.to_vec(), stack: Vec::new() });
            walk.cut.skipped = line.end;
        } else if walk.include(&line, source.path, &text, &[]).is_none() {
            break;
        }
    }
    Some(walk.cuts)
}

fn weight(name: &[u8], origin: Origin) -> usize {
    let is_large = LARGE_HEADERS.split(' ').any(|large| large.as_bytes() == name);
    match origin {
        _ if name.ends_with(b".h") && !name.contains(&b'/') && !is_large => INTERFACE_WEIGHT,
        Origin::Known => KNOWN_WEIGHT,
        Origin::Library => LIBRARY_WEIGHT,
    }
}

impl Walk<'_> {
    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        let path = self.source.cwd.join(path);
        // A pipe can be read only once.
        let text = path.is_file().then(|| fs::read(&path).ok())??;
        self.cuts.read.push((path, blake3::hash(&text)));
        Some(text)
    }

    /// Offers the cut after an include, or those inside it. `None` if there can be no later one.
    fn include(&mut self, line: &Line, includer: &Path, text: &[u8], stack: &[u8]) -> Option<()> {
        let include = line.include()?;
        let number = format!(":{}:\n", 1 + memchr::memchr_iter(b'\n', &text[..line.start]).count());
        let name = includer.as_os_str().as_encoded_bytes();
        let stack = [stack, INCLUDED_FROM.as_bytes(), name, number.as_bytes()].concat();
        let found = self.source.search.find(include, includer, self.source.cwd)?;
        let Some(origin) = found.origin else {
            self.enter(found.path, &stack);
            return None;
        };
        if self.cut.open.is_empty() {
            self.cut.skipped = line.end;
        } else if origin == Origin::Library {
            directives::guard(&self.read(&found.path)?)?;
        }
        let text = [b"#include <", include.name, b">"].concat();
        if self.cut.directives.iter().all(|earlier| earlier.text != text) {
            self.cut.weight += weight(include.name, origin);
        }
        self.cut.directives.push(Directive { text, stack });
        self.cut.origin = self.cut.origin.max(origin);
        self.cuts.all.push(self.cut.clone());
        Some(())
    }

    fn enter(&mut self, path: PathBuf, stack: &[u8]) {
        let Some(text) = self.read(&path) else { return };
        let guard = match directives::guard(&text) {
            Some(Guard::Macro(name)) => Some(name.to_vec()),
            _ => None,
        };
        // clang would pass over a header whose guard is already defined.
        let is_open = |open: &OpenHeader| {
            open.path.file_name() == path.file_name() || (guard.is_some() && open.guard == guard)
        };
        if self.cut.open.len() == MOST_DEPTH || self.cut.open.iter().any(is_open) {
            return;
        }
        let opening = directives::lines(&text).skip(if guard.is_some() { 2 } else { 0 });
        let position = self.cut.directives.len();
        self.cut.open.push(OpenHeader { path: path.clone(), guard, position });
        for line in opening.filter(|line| !line.is_pragma_once()).take(MOST_DIRECTIVES) {
            let is_plain = directives::is_unremarkable(&text[..line.end]);
            if !is_plain || self.include(&line, &path, &text, stack).is_none() {
                break;
            }
        }
    }
}
