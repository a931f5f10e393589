//! Early cutoff: what lets a compiler stop after its front end, if that yields the IR of last time.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::{Digest, Slots};

/// It changes how the action is run, and never its result or its key.
#[derive(Clone, Debug)]
pub struct Cutoff {
    /// The one output that the back end makes.
    pub code: PathBuf,
    /// The arguments of the probe, which writes the IR in the place of `code`, and otherwise writes
    /// and prints what the action does.
    pub probe: Vec<OsString>,
    /// The bindings that the IR holds in a form that cannot be searched.
    pub hidden: Slots,
    /// An output in which the action itself leaves the IR. Without one, an earlier version's IR comes
    /// from a probe of its inputs, so the action must read nothing else.
    pub dump: Option<PathBuf>,
    /// Leaves out of the IR what only messages use.
    pub digest: fn(&[u8]) -> Digest,
    /// A source with one of these words can hide the back end's messages, which the IR does not show.
    pub silencers: &'static [&'static str],
    /// So can a source in one of these folders, so those count by their contents.
    pub silent_folders: Vec<PathBuf>,
    /// The arguments that may bear on the back end.
    pub back_end: Vec<OsString>,
    /// An output of an action that takes about as long as this one's front end.
    pub yardstick: Option<PathBuf>,
    /// Probe even where that is not likely to pay.
    pub is_forced: bool,
}
