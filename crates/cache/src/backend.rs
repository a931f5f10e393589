//! Where the cache keeps its files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use warpcc_action::Digest;

#[derive(Clone, Copy)]
pub enum Kind {
    /// The results of one key.
    Manifest,
    Output,
    /// The keys that a source's actions had last time.
    History,
    /// A large file's digest, by its stamp.
    Digest,
    /// What a planner wants to know next time.
    Note,
}

/// Writes a file's contents.
pub type Fill<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// May lose or damage a file at any time, since everything is checked when it is read.
pub trait Backend: Send + Sync {
    fn get(&self, kind: Kind, name: Digest) -> Option<File>;

    fn put(&self, kind: Kind, name: Digest, fill: Fill) -> io::Result<()>;

    fn remove(&self, kind: Kind, name: Digest);

    /// Keeps `source` itself as an output. False if it must be copied.
    fn link_from(&self, _name: Digest, _source: &Path) -> bool {
        false
    }

    /// Gives an output a second name. False if it must be copied.
    fn link_to(&self, _name: Digest, _path: &Path) -> bool {
        false
    }
}
