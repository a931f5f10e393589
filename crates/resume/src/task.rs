//! What is to be run, what is learned of it, and why it may have to run plainly.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub struct Task<'a> {
    pub program: PathBuf,
    pub args: Vec<Arg>,
    /// All of it is in an image's name, so variables that differ from call to call are best left out.
    pub env: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
    /// Where a folder may be made for this run, on the file system of the outputs.
    pub temp_dir: PathBuf,
    /// The program is known to do nothing but copy the source's name, its working folder and each
    /// [`Arg::Name`] until it reaches the source's own text. Only then do sources share images.
    pub only_copies_names: bool,
    /// Of a file's contents. It is asked about the program and its libraries on every run.
    pub digest: &'a (dyn Fn(&Path) -> Option<[u8; 32]> + Sync),
}

#[derive(Clone, Debug)]
pub enum Arg {
    Text(OsString),
    /// Differs between sources that are otherwise compiled alike.
    Name(OsString),
    /// The preprocessed text. The paths of this and the next two must not matter to the result.
    Source(PathBuf),
    Input(PathBuf),
    Output(PathBuf),
}

/// Something other than its declared files that the process depends on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// Learns whether it is there, and where links lead.
    Look(OsString),
    /// Learns its size too.
    Measure(OsString),
    Read(OsString),
    Variable(OsString),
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
    /// The image is of other files than the process has now.
    Stale,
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
            Self::UsedName => "it uses the source's name within the headers",
            Self::Damaged => "its image is damaged",
            Self::Stale => "a file that its image had read has changed",
        })
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Passing(error.to_string())
    }
}
