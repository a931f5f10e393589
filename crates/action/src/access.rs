//! What an action does to its surroundings, as an executor tells it.

use std::ffi::OsStr;
use std::path::Path;

/// Learns what a result depends on. An executor that tells it nothing leaves the action unwatched.
pub trait Observer: Send {
    fn note(&mut self, access: Access);

    /// A value for `TZ` that means the same as the action's own, but makes the C library open a file.
    fn zone(&self) -> Option<&OsStr>;
}

/// Something that an action is about to do.
pub enum Access<'a> {
    /// The action's program has been loaded, and is watched.
    Start,
    /// A relative `path` starts at `base`, or else at the folder that the action started in.
    Path {
        base: Option<&'a Path>,
        path: &'a Path,
        how: Use,
    },
    /// A path that has just led nowhere. A relative one starts at the folder that the action
    /// started in.
    Missing(&'a Path),
    /// A work file of the executor's own, which holds nothing beyond the action itself.
    Scratch(&'a Path),
    Variable(&'a OsStr),
    /// A known program could not tell which variables it read.
    AnyVariable,
    /// Something whose effect cannot be recorded, and why.
    Opaque(&'static str),
    /// The system does not let this process see the call's arguments.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    pub fn writes(self) -> bool {
        matches!(self, Self::MakeFolder | Self::Replace | Self::Change)
    }
}
