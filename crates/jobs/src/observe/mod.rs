//! Learns what a job's result depends on by watching what the job does.

mod footprint;
mod program;
mod recorder;
mod searches;
mod verdict;

use std::ffi::OsStr;
use std::path::Path;

pub use recorder::Recorder;
pub use verdict::Findings;

/// Something that a job is about to do.
pub enum Access<'a> {
    /// The job's program has been loaded, and is watched.
    Start,
    /// A relative `path` starts at `base`, or else at the folder that the job started in.
    Path {
        base: Option<&'a Path>,
        path: &'a Path,
        how: Use,
    },
    /// A path that has just led nowhere. A relative one starts at the folder that the job started in.
    Missing(&'a Path),
    Variable(&'a OsStr),
    /// A known program could not tell which variables it read.
    AnyVariable,
    /// Something whose effect cannot be recorded, and why.
    Opaque(&'static str),
    /// The system does not let this process see the call's arguments.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Learns whether it is there, and where links lead.
    Look,
    /// Learns its size too.
    Measure,
    Read,
    Run,
    List,
    Connect,
    MakeFolder,
    /// Writes or removes it, whatever it held.
    Replace,
    /// Writes or moves it, in a way that what it held may matter.
    Change,
}

impl Use {
    fn writes(self) -> bool {
        matches!(self, Self::MakeFolder | Self::Replace | Self::Change)
    }
}
