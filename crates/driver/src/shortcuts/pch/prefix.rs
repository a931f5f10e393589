//! The places where the start of a source can be cut off and precompiled.
//!
//! The pass skips the source's own directives before a cut. A cut may also lie inside a project
//! header that begins with includes: the pass reads that header as usual, and finds those includes
//! already done, so each must be one that a second inclusion leaves alone.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use warpcc_jobs::WORK;

use super::search::{Found, Origin, Search, keeps_its_name};
use crate::directives::{self, Guard, Line, can_be_quoted, line_number};
use crate::steps::pch::marker;
use crate::words::contains;

const MOST_DIRECTIVES: usize = 200;
const MOST_DEPTH: usize = 8;
/// Rough costs of parsing, in kilobytes of project code.
const PRELUDE_WEIGHT: usize = 200;
const KNOWN_WEIGHT: usize = 20;
const LIBRARY_WEIGHT: usize = 150;
/// Below this, starting clang once more costs more than the parse.
const LEAST_WEIGHT: usize = 16;

#[derive(Clone, Debug)]
pub struct Cut {
    pub directives: Vec<Directive>,
    /// How many of the source's bytes it stands for.
    pub skipped: usize,
    /// The project headers that it ends inside, outermost first.
    pub open: Vec<OpenHeader>,
    /// That of its least trusted header.
    pub origin: Origin,
    pub weight: usize,
    /// Of the project headers in it that were read, so that one being edited looks new each time.
    pub contents: blake3::Hash,
}

#[derive(Clone, Debug)]
pub struct Directive {
    text: Vec<u8>,
    /// The files and lines that lead to it, from the source inwards.
    pub stack: Vec<(PathBuf, usize)>,
}

#[derive(Clone, Debug)]
pub struct OpenHeader {
    pub path: PathBuf,
    pub guard: Option<Vec<u8>>,
    /// The index of the first directive that comes from it.
    pub position: usize,
}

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

    /// The directive on a line of [`Self::text`].
    pub fn directive_on(&self, line: usize) -> Option<&Directive> {
        self.directives.get((line / 3).checked_sub(1)?)
    }
}

pub struct Source<'a> {
    pub path: &'a Path,
    pub cwd: &'a Path,
    pub search: &'a Search,
    pub has_prelude: bool,
    pub takes_macros: bool,
    pub takes_project_headers: bool,
}

struct Walk<'a> {
    source: &'a Source<'a>,
    cuts: Cuts,
    entered: HashSet<PathBuf>,
    budget: usize,
}

pub fn cuts(source: &Source) -> Option<Cuts> {
    let cuts = Cuts { all: Vec::new(), read: Vec::new() };
    let mut walk = Walk { source, cuts, entered: HashSet::new(), budget: MOST_DIRECTIVES };
    let text = walk.read(source.path)?;
    let mut cut = Cut {
        directives: Vec::new(),
        skipped: 0,
        open: Vec::new(),
        origin: Origin::Known,
        weight: if source.has_prelude { PRELUDE_WEIGHT } else { 0 },
        contents: blake3::hash(b""),
    };
    walk.offer(&cut);
    for line in directives::lines(&text).take(MOST_DIRECTIVES) {
        let whole = &text[cut.skipped..line.end];
        if !whole.ends_with(b"\n") || !directives::is_unremarkable(whole) {
            break;
        }
        let stack = vec![(source.path.to_owned(), line_number(&text, line.start))];
        let is_macro = source.takes_macros && (line.is("define") || line.is("undef"));
        let own = text[line.start..line.end].trim_ascii_end();
        if is_macro && !own.contains(&b'\n') && !contains(own, WORK) {
            cut.directives.push(Directive { text: own.to_vec(), stack });
            cut.skipped = line.end;
        } else if walk.include(&mut cut, &line, stack).is_some() {
            cut.skipped = line.end;
            walk.offer(&cut);
        } else {
            break;
        }
    }
    Some(walk.cuts)
}

impl Walk<'_> {
    fn offer(&mut self, cut: &Cut) {
        if cut.weight >= LEAST_WEIGHT {
            self.cuts.all.push(cut.clone());
        }
    }

    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        let path = self.source.cwd.join(path);
        // A pipe can be read only once.
        let text = path.is_file().then(|| fs::read(&path).ok())??;
        self.cuts.read.push((path, blake3::hash(&text)));
        Some(text)
    }

    /// Adds an include to the cut, after offering the cuts inside it. `None` if it cannot be added.
    fn include(&mut self, cut: &mut Cut, line: &Line, stack: Vec<(PathBuf, usize)>) -> Option<()> {
        self.budget = self.budget.checked_sub(1)?;
        let Source { search, cwd, .. } = self.source;
        let found = search.find(line.include()?, &stack.last()?.0, cwd)?;
        let (weight, is_repeatable) = match found.origin {
            Origin::Known => (KNOWN_WEIGHT, true),
            Origin::Library => {
                directives::guard(&self.read(&found.path)?)?;
                (LIBRARY_WEIGHT, true)
            }
            Origin::Project => self.project_header(cut, &found, &stack)?,
        };
        let path = found.path.as_os_str().as_encoded_bytes();
        if !keeps_its_name(&found.path) || !can_be_quoted(path) {
            return None;
        }
        if !self.source.takes_project_headers && !search.is_stock(&found.path) {
            return None;
        }
        if !cut.open.is_empty()
            && (!is_repeatable || (found.origin > Origin::Known && asserts(cut)))
        {
            return None;
        }
        let text = [b"#include ".as_slice(), &found.spelling?].concat();
        if cut.directives.iter().all(|earlier| earlier.text != text) {
            cut.weight += weight;
        }
        cut.directives.push(Directive { text, stack });
        cut.origin = cut.origin.max(found.origin);
        Some(())
    }

    /// Returns the header's weight, and whether it is guarded.
    fn project_header(
        &mut self,
        cut: &mut Cut,
        found: &Found,
        stack: &[(PathBuf, usize)],
    ) -> Option<(usize, bool)> {
        let first_read = self.cuts.read.len();
        let text = self.read(&found.path)?;
        let guard = directives::guard(&text);
        if !self.entered.insert(found.path.clone()) {
            return Some((0, guard.is_some()));
        }
        let mut inner = cut.clone();
        if stack.len() <= MOST_DEPTH && !contains(&text, "system_header") {
            self.enter(&mut inner, &found.path, &text, guard, stack);
        }
        let mut contents = blake3::Hasher::new();
        contents.update(cut.contents.as_bytes());
        self.cuts.read[first_read..]
            .iter()
            .for_each(|(_, hash)| _ = contents.update(hash.as_bytes()));
        cut.contents = contents.finalize();
        let includes = memchr::memmem::find_iter(&text, "#include").count();
        let later_includes = includes.saturating_sub(inner.directives.len() - cut.directives.len());
        let own = text.len() / 1024 + later_includes * KNOWN_WEIGHT;
        Some((inner.weight - cut.weight + own, guard.is_some()))
    }

    fn enter(
        &mut self,
        cut: &mut Cut,
        path: &Path,
        text: &[u8],
        guard: Option<Guard>,
        stack: &[(PathBuf, usize)],
    ) {
        let guard = match guard {
            Some(Guard::Macro(name)) => Some(name.to_vec()),
            _ => None,
        };
        let opening = directives::lines(text).skip(if guard.is_some() { 2 } else { 0 });
        cut.open.push(OpenHeader { path: path.to_owned(), guard, position: cut.directives.len() });
        for line in opening.filter(|line| !line.is_pragma_once()) {
            // A warning about this text would come after those of the headers that follow it.
            if !directives::is_unremarkable(&text[..line.end]) {
                break;
            }
            let place = (path.to_owned(), line_number(text, line.start));
            if self.include(cut, &line, [stack, &[place]].concat()).is_none() {
                break;
            }
            self.offer(cut);
        }
    }
}

/// The pass includes `assert.h` a second time, which is harmless until a header changes `NDEBUG`.
fn asserts(cut: &Cut) -> bool {
    let repeated = cut.open.first().map_or(&[][..], |outer| &cut.directives[outer.position..]);
    repeated.iter().any(|directive| contains(&directive.text, "assert"))
}
