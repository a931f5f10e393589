//! All that a whole compile needs, as one object whose name is known before there is a plan. So it
//! arrives while the compiler does its dry run.
//!
//! Its name is only a guess at which compile is meant. What it holds is checked like anything else.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warpcc_action::Digest;

use crate::encoded::whole;

const MOST_GRAPHS: usize = 4;
/// Larger outputs take much longer than the round trip that enclosing them would save.
pub const MOST_ENCLOSED: usize = 4 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pack {
    /// Newest first.
    pub graphs: Vec<PackedGraph>,
    /// What the newest gave to the user.
    pub outputs: Vec<(Digest, Bytes)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PackedGraph {
    pub name: Digest,
    /// As in that name's manifest.
    pub record: Bytes,
    /// What the planner needs to arrive at this graph again.
    pub choices: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bytes(#[serde(with = "whole")] OsString);

impl Bytes {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(OsString::from_vec(bytes))
    }

    pub fn into_vec(self) -> Vec<u8> {
        self.0.into_vec()
    }
}

impl Pack {
    pub fn with_newest(&self, graph: PackedGraph, outputs: Vec<(Digest, Bytes)>) -> Self {
        let graphs = [graph].into_iter().chain(self.graphs.iter().cloned());
        Self { graphs: graphs.take(MOST_GRAPHS).collect(), outputs }
    }
}

/// A compile, as far as it is known from its command line.
pub struct Outline {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub sources: Vec<PathBuf>,
}

impl Outline {
    /// Leaves out what may be an absolute path, to be the same in another checkout.
    pub fn pack_name(&self) -> Digest {
        let args: Vec<_> = self.args.iter().map(|arg| before_path(arg)).collect();
        // A pipe can be read only once.
        let sources = self.sources.iter().filter(|path| path.is_file());
        let sources: Vec<_> = sources
            .map(|path| (path.file_name(), File::open(path).and_then(Digest::of_reader).ok()))
            .collect();
        Digest::of(&(self.program.metadata().map(|file| file.len()).ok(), args, sources))
    }
}

fn before_path(arg: &OsStr) -> &[u8] {
    let arg = arg.as_bytes();
    let is_cut = arg.starts_with(b"-") || arg.starts_with(b"/") || arg.contains(&b'=');
    &arg[..memchr::memchr(b'/', arg).filter(|_| is_cut).unwrap_or(arg.len())]
}
