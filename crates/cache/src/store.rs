//! Values and outputs in the back ends, checked when read. Any fault is a miss, so errors are dropped.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Body, Contents, Digest};

use crate::backend::{Backend, Fill, Kind};
use crate::record::{decompress, records, seal, unseal};

/// An output this large is stored as it is, since it would otherwise be held in memory.
const RAW: u64 = 16 << 20;
/// So is one this large that is read often. Actions are given a hard link to such an output.
const RAW_IF_READ_OFTEN: u64 = 1 << 20;
const CHUNK: u64 = 256 << 10;
/// Storing is part of every cold build, and most outputs are never read again.
const OUTPUT_LEVEL: i32 = -3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    size: u64,
    executable: bool,
    raw: bool,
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
}

/// Reads from the first back end that has a file, and writes to all.
#[derive(Clone)]
pub struct Store(pub Vec<Arc<dyn Backend>>);

impl Store {
    fn open(&self, kind: Kind, name: Digest) -> Option<File> {
        self.0.iter().find_map(|backend| backend.get(kind, name))
    }

    pub fn read_bytes(&self, kind: Kind, name: Digest) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(kind, name)?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn read<T: DeserializeOwned>(&self, kind: Kind, name: Digest) -> Option<T> {
        unseal(records(&self.read_bytes(kind, name)?).next()?, name)
    }

    pub fn write(&self, kind: Kind, name: Digest, value: &impl Serialize) {
        self.write_bytes(kind, name, &seal(value, name));
    }

    pub fn write_bytes(&self, kind: Kind, name: Digest, bytes: &[u8]) {
        self.0
            .iter()
            .for_each(|backend| _ = backend.put(kind, name, &|file| file.write_all(bytes)));
    }

    pub fn remove(&self, kind: Kind, name: Digest) {
        self.0.iter().for_each(|backend| backend.remove(kind, name));
    }

    /// `may_share` lets the store keep the file itself, which then must not be changed in place.
    pub fn save(&self, blob: &Blob, source: &Path, may_share: bool) -> io::Result<()> {
        let fill: Fill = &|file| match blob.raw {
            true => io::copy(&mut File::open(source)?, file).map(drop),
            false => zstd::stream::copy_encode(File::open(source)?, file, OUTPUT_LEVEL),
        };
        let mut lacking = self.0.iter().filter(|backend| {
            backend.get(Kind::Output, blob.digest).is_none()
                && !(blob.raw && may_share && backend.link_from(blob.digest, source))
        });
        lacking.try_for_each(|backend| backend.put(Kind::Output, blob.digest, fill))
    }

    /// `None` if the output is gone. A damaged one is removed, so that it can be stored again.
    pub fn load(&self, blob: &Blob) -> Option<Contents> {
        let body = if blob.raw {
            let mut file = self.open(Kind::Output, blob.digest)?;
            let intact =
                Digest::of_reader(&file).ok() == Some(blob.digest) && file.rewind().is_ok();
            intact.then_some(Body::File(file))
        } else {
            let bytes =
                decompress(&self.read_bytes(Kind::Output, blob.digest)?, blob.size as usize);
            bytes.filter(|bytes| Digest::of_bytes(bytes) == blob.digest).map(Body::Bytes)
        };
        if body.is_none() {
            self.remove(Kind::Output, blob.digest);
        }
        Some(Contents { body: body?, executable: blob.executable })
    }

    /// Gives a large output a second name, which eviction cannot take away. False if it must be copied.
    pub fn link(&self, blob: &Blob, path: &Path) -> bool {
        let link = |backend: &Arc<dyn Backend>| backend.link_to(blob.digest, path);
        if !blob.raw || blob.executable || !self.0.iter().any(link) {
            return false;
        }
        let intact = File::open(path).and_then(Digest::of_reader).ok() == Some(blob.digest);
        if !intact {
            let _ = fs::remove_file(path);
        }
        intact
    }
}
