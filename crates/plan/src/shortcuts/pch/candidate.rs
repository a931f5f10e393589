//! A pass that could use a header, and what became of it.

use std::path::Path;
use std::rc::Rc;

use warpcc_base::words::{fingerprint, word};

use super::choice::Chooser;
use super::pass::Pass;
use super::prefix::{self, Cut, Cuts, Source};
use super::search::Search;
use super::steps::Files;
use crate::context::Memory;

#[derive(Clone)]
pub struct Candidate {
    /// Its step in the plan as it came.
    pub index: usize,
    pub pass: Pass,
    pub start: Rc<Start>,
    pub last: Option<Option<usize>>,
    pub choice: Option<usize>,
    /// Its step in the rewritten plan, and the files of its header.
    pub placed: (usize, Option<Files>),
    /// The cut that it gave up, and why.
    pub rejected: Option<(usize, Fault)>,
}

/// The start of one source, as the passes with one search path see it.
pub struct Start {
    pub search: Search,
    pub cuts: Cuts,
    pub version: String,
}

impl Start {
    pub fn of(pass: &Pass, cwd: &Path) -> Option<Self> {
        let search = pass.search.clone().settled(cwd)?;
        let cuts = prefix::cuts(&Source {
            path: &pass.source,
            cwd,
            search: &search,
            has_prelude: pass.has_prelude,
            takes_macros: pass.takes_macros,
        })?;
        let contents = cuts.read.iter().map(|(_, hash)| word(hash.as_bytes()));
        let version = fingerprint(contents.chain([pass.name.as_os_str()]));
        Some(Self { search, cuts, version })
    }
}

impl Candidate {
    pub fn chooser<'a>(&'a self, memory: &'a dyn Memory) -> Chooser<'a> {
        Chooser {
            memory,
            family: &self.pass.family,
            source: &self.pass.name,
            version: &self.start.version,
            cuts: &self.start.cuts.all,
        }
    }

    pub fn cut(&self) -> Option<&Cut> {
        self.choice.map(|index| &self.start.cuts.all[index])
    }
}

/// Why a pass must run again without its header.
#[derive(Clone)]
pub enum Fault {
    /// No source can use the header.
    Header(String),
    /// This source cannot.
    Source(String),
    /// The pass failed. The header may have hidden further errors.
    Error(String),
    Messages,
    /// The notes of the symbols that no plain pass has accepted yet.
    Suspects(Vec<String>),
    Edited,
}

impl Fault {
    pub fn why(&self) -> &str {
        match self {
            Self::Header(why) | Self::Source(why) | Self::Error(why) => why,
            Self::Messages => "it would change how the warnings look",
            Self::Suspects(_) => "a function in it may call the wrong side",
            Self::Edited => "the source changed meanwhile",
        }
    }
}
