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
/// So is a precompiled header this large, which is read often. Actions are given a hard link to it.
const RAW_HEADER: u64 = 1 << 20;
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
    /// Shows the contents to `inspect`, in pieces that overlap by the length of the longest path. Also
    /// returns them, unless they are to be stored as they are.
    pub fn of(
        path: &Path,
        action: &Action,
        inspect: &mut dyn FnMut(&[u8]),
    ) -> io::Result<(Self, Option<Vec<u8>>)> {
        let source = File::open(path)?;
        let (file, mut hasher) = (source.metadata()?, blake3::Hasher::new());
        let raw = file.len() >= if action.is_precompiled_header { RAW_HEADER } else { RAW };
        let (chunk, overlap) =
            if raw { (CHUNK, libc::PATH_MAX as usize) } else { (RAW, usize::MAX) };
        let mut piece = Vec::with_capacity(file.len().min(2 * chunk) as usize);
        while let new @ 1.. = (&source).take(chunk).read_to_end(&mut piece)? {
            hasher.update(&piece[piece.len() - new..]);
            inspect(&piece);
            piece.drain(..piece.len().saturating_sub(overlap));
        }
        let (digest, executable) = (Digest(hasher.finalize().into()), file.mode() & 0o100 != 0);
        Ok((Self { digest, size: hasher.count(), executable, raw }, (!raw).then_some(piece)))
    }

    /// `None` unless `packed` holds exactly these contents. No more than their size is unpacked.
    pub fn unpack(&self, packed: &[u8]) -> Option<Vec<u8>> {
        let bytes = decompress(packed, self.size as usize)?;
        (Digest::of_bytes(&bytes) == self.digest).then_some(bytes)
    }
}
