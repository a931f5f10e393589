//! What is to be run, what is learned of it, and why it may have to run plainly.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Environment = Vec<(OsString, OsString)>;

pub struct Task<'a> {
    pub program: PathBuf,
    pub args: Vec<Arg>,
    pub env: Environment,
    /// Variables that a plain run has too, but no image may hold. To ask for one ends the attempt.
    pub withheld: Vec<OsString>,
    /// Whether a variable may count although the program is not seen to ask `getenv` for it.
    pub is_read_unseen: &'a (dyn Fn(&OsStr) -> bool + Sync),
    /// Whether there is time to save an image that nothing is known to share.
    pub may_guess: &'a (dyn Fn() -> bool + Sync),
    pub cwd: PathBuf,
    /// Where a folder may be made for this run, on the file system of the outputs.
    pub temp_dir: PathBuf,
    /// The program is known to do nothing but copy the source's name, its working folder and each
    /// [`Arg::Name`] until it reaches the source's own text. Only then do sources share images.
    pub only_copies_names: bool,
    /// The BLAKE3 hash of a file. It is asked about the program and its libraries on every run.
    pub digest: &'a (dyn Fn(&Path) -> Option<[u8; 32]> + Sync),
}

impl Task<'_> {
    pub(crate) fn has_word(&self, flag: &str) -> bool {
        self.args.iter().any(|arg| matches!(arg, Arg::Word(word) if word == flag))
    }
}

#[derive(Clone, Debug)]
pub enum Arg {
    Word(OsString),
    /// Differs between sources that are otherwise compiled alike.
    Name(OsString),
    /// The source that gcc's preprocessor reads whole, from the working folder.
    Source(PathBuf),
    /// Preprocessed text. The paths of this and the next two must not matter to the result.
    Text(PathBuf),
    Input(PathBuf),
    Output(PathBuf),
}

/// Something other than its declared files that the process depends on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Learns whether it is there, and where links lead.
    Look(OsString),
    /// Learns its size too.
    Measure(OsString),
    Read(OsString),
    /// Learns its real path.
    Resolve(OsString),
    /// Finds nothing there, not even a link.
    Missing(OsString),
    Variable(OsString),
}

impl Access {
    pub(crate) fn stale<T>(&self) -> Result<T> {
        let (Self::Look(name)
        | Self::Measure(name)
        | Self::Read(name)
        | Self::Resolve(name)
        | Self::Missing(name)
        | Self::Variable(name)) = self;
        Err(Refusal::Stale(name.clone()))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Bytes of preprocessed text that were not read, or made, again.
    pub skipped: usize,
    pub saved_images: usize,
    /// Of those that were read or written, which pass through the page cache.
    pub image_size: u64,
}

/// Why the program has to be run in the ordinary way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refusal {
    /// May not happen again.
    Passing(String),
    /// Would happen again to this source.
    Lasting(String),
    /// It did more with a stand-in than store it.
    UsedName,
    Damaged,
    /// This file or variable is not as it was when the image was saved.
    Stale(OsString),
}

pub type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    pub(crate) fn passing<T>(reason: impl Into<String>) -> Result<T> {
        Err(Self::Passing(reason.into()))
    }

    pub(crate) fn lasting<T>(reason: impl Into<String>) -> Result<T> {
        Err(Self::Lasting(reason.into()))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Passing(reason) | Self::Lasting(reason) => reason,
            Self::UsedName => "it does more with a file's name than copy it",
            Self::Damaged => "its image is damaged",
            Self::Stale(name) => return write!(out, "{} changed", name.display()),
        })
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Passing(error.to_string())
    }
}
