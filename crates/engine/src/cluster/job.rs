//! What warpcc here and warpcc on a worker tell each other. Both are the same program.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use warpcc_action::Use;

// Names in an action's input root.
pub const PROGRAM: &str = "warpcc";
pub const JOB: &str = "job";
/// The folder that stands for `/`.
pub const ROOT: &str = "warpcc-root";
pub const REPORT: &str = "report";

pub fn input_name(index: usize) -> String {
    format!("input-{index}")
}

pub fn output_name(index: usize) -> String {
    format!("output-{index}")
}

/// An action, and what the protocol cannot say of its files.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub inherited: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    pub starts_in: Option<OsString>,
    pub stdin: Option<OsString>,
    pub inputs: Vec<OsString>,
    pub outputs: Vec<OsString>,
    pub scrubbed: Vec<OsString>,
    pub unscrubbed: Vec<OsString>,
    pub renamed: Option<(OsString, OsString)>,
    /// Each with its target. Many servers refuse links whose target is absolute.
    pub links: Vec<(OsString, OsString)>,
    /// The files that need an inode of their own, and this time.
    pub times: Vec<(OsString, SystemTime)>,
    pub records_times: bool,
    /// It asks for the time zone only to put the time into its output.
    pub minds_clock: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub time: Duration,
    pub cpu_time: Duration,
    pub peak_memory: u64,
    pub seen: Vec<Seen>,
    pub variables: BTreeSet<OsString>,
    /// Why the watch cannot vouch for the result.
    pub doubt: Option<String>,
}

/// A question to the file system, and its answer.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub start: Start,
    pub path: OsString,
    pub how: Use,
    pub found: Found,
}

/// Where a relative path begins.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Start {
    Cwd,
    Work,
    Folder(OsString),
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    Absent,
    Folder,
    File { size: u64, time: Option<SystemTime> },
    Other,
}

impl Start {
    pub fn folder<'a>(&'a self, cwd: &'a Path, work: &'a Path) -> &'a Path {
        match self {
            Self::Cwd => cwd,
            Self::Work => work,
            Self::Folder(folder) => folder.as_ref(),
        }
    }
}

impl Found {
    pub fn at(path: &Path, how: Use, records_times: bool) -> Self {
        let Ok(file) = path.symlink_metadata() else { return Self::Absent };
        match if file.is_symlink() { path.metadata() } else { Ok(file) } {
            Ok(file) if file.is_dir() => Self::Folder,
            Ok(file) if file.is_file() => {
                let time = file.modified().ok().filter(|_| records_times && how == Use::Measure);
                Self::File { size: file.len(), time }
            }
            _ => Self::Other,
        }
    }
}

/// Work files travel compressed whatever the server can do. Both ends give the same bytes, so the
/// server already has an input that an earlier action made there.
pub fn pack(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = zstd::bulk::compress(bytes, 1)?;
    packed.shrink_to_fit();
    Ok(packed)
}

pub fn unpack(bytes: &[u8]) -> io::Result<Vec<u8>> {
    zstd::decode_all(bytes)
}
