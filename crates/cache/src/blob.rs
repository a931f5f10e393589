//! An output's name in the cache.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Digest};

use crate::record::decompress;

/// An output this large is stored as it is, since it would otherwise be held in memory.
const RAW: u64 = 16 << 20;
/// So is one this large that is read often. Actions are given a hard link to such an output.
const RAW_IF_READ_OFTEN: u64 = 1 << 20;
const CHUNK: u64 = 256 << 10;
/// Storing is part of every cold build, and most outputs are never read again.
pub const OUTPUT_LEVEL: i32 = -3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
    pub executable: bool,
    pub raw: bool,
}

impl Blob {
    /// Shows the contents to `inspect`, in pieces that overlap by the length of the longest path.
    pub fn of(path: &Path, action: &Action, inspect: &mut dyn FnMut(&[u8])) -> io::Result<Self> {
        let source = File::open(path)?;
        let (file, mut hasher) = (source.metadata()?, blake3::Hasher::new());
        let mut piece = Vec::with_capacity(file.len().min(2 * CHUNK) as usize);
        while let new @ 1.. = (&source).take(CHUNK).read_to_end(&mut piece)? {
            hasher.update(&piece[piece.len() - new..]);
            inspect(&piece);
            piece.drain(..piece.len().saturating_sub(libc::PATH_MAX as usize));
        }
        Ok(Self {
            digest: Digest(hasher.finalize().into()),
            size: hasher.count(),
            executable: file.mode() & 0o100 != 0,
            raw: hasher.count() >= if action.is_read_often { RAW_IF_READ_OFTEN } else { RAW },
        })
    }

    /// `None` unless `packed` holds exactly these contents. No more than their size is unpacked.
    pub fn unpack(&self, packed: &[u8]) -> Option<Vec<u8>> {
        let bytes = decompress(packed, self.size as usize)?;
        (Digest::of_bytes(&bytes) == self.digest).then_some(bytes)
    }
}
