//! The cache's folder: files named by digest, written atomically and checked when read.
//!
//! Any fault here is a miss, so errors are dropped. A file's time of last use is its mtime.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Job;
use crate::digest::{Digest, encode};
use crate::publish::{Body, Contents};

/// A new format takes a new name.
pub const FOLDER: &str = "jobs-4";
/// An output this large is stored as it is, since it would otherwise be held in memory.
const RAW: u64 = 16 << 20;
/// So is one this large that is read often. Jobs are given a hard link to such an output.
const RAW_IF_READ_OFTEN: u64 = 1 << 20;
const CHUNK: u64 = 256 << 10;
const LEVEL: i32 = 1;
/// Storing is part of every cold build, and most outputs are never read again.
const OUTPUT_LEVEL: i32 = -3;

#[derive(Clone, Copy)]
pub enum Kind {
    /// The results of one key.
    Manifest,
    Output,
    /// The keys that a source's jobs had last time.
    History,
    /// A large file's digest, by its stamp.
    Digest,
    /// What a planner wants to know next time.
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    size: u64,
    executable: bool,
    raw: bool,
}

impl Blob {
    /// Shows the contents to `inspect`, in pieces that overlap by the length of the longest path.
    pub fn of(path: &Path, job: &Job, inspect: &mut dyn FnMut(&[u8])) -> io::Result<Self> {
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
            raw: hasher.count() >= if job.is_read_often { RAW_IF_READ_OFTEN } else { RAW },
        })
    }
}

#[derive(Clone)]
pub struct Store {
    pub root: PathBuf,
    /// Bytes written and not yet entered in the ledger.
    added: Arc<AtomicU64>,
}

impl Store {
    pub fn new(cache_dir: &Path) -> Self {
        Self { root: cache_dir.join(FOLDER), added: Arc::default() }
    }

    pub fn take_added(&self) -> u64 {
        self.added.swap(0, Relaxed)
    }

    fn path(&self, kind: Kind, name: Digest) -> PathBuf {
        let suffix = match kind {
            Kind::Manifest => "manifest",
            Kind::Output => "output",
            Kind::History => "history",
            Kind::Digest => "digest",
            Kind::Note => "note",
        };
        let name = name.hex();
        self.root.join(format!("{}/{}.{suffix}", &name[..2], &name[2..40]))
    }

    fn open(&self, kind: Kind, name: Digest) -> Option<File> {
        let file = File::open(self.path(kind, name)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        Some(file)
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
        let _ = self.put(kind, name, |file| file.write_all(bytes));
    }

    pub fn remove(&self, kind: Kind, name: Digest) {
        let _ = fs::remove_file(self.path(kind, name));
    }

    fn put(
        &self,
        kind: Kind,
        name: Digest,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.path(kind, name);
        let folder = path.parent().unwrap_or(&self.root);
        let _ = fs::create_dir(folder);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        fill(file.as_file_mut())?;
        // The kernel's own stamps are coarser, and would put this file before one just read.
        let _ = file.as_file().set_modified(SystemTime::now());
        let replaced = path.metadata().map_or(0, |old| disk_size(&old));
        let size = disk_size(&file.persist(path)?.metadata()?);
        self.added.fetch_add(size.saturating_sub(replaced), Relaxed);
        Ok(())
    }

    /// `may_share` lets the store keep the file itself, which then must not be changed in place.
    pub fn save(&self, blob: &Blob, source: &Path, may_share: bool) -> io::Result<()> {
        if self.open(Kind::Output, blob.digest).is_some() {
            return Ok(());
        }
        let path = self.path(Kind::Output, blob.digest);
        let _ = fs::create_dir(path.parent().unwrap_or(&self.root));
        if blob.raw && may_share && fs::hard_link(source, &path).is_ok() {
            self.added.fetch_add(disk_size(&path.metadata()?), Relaxed);
            return Ok(());
        }
        self.put(Kind::Output, blob.digest, |file| match blob.raw {
            true => io::copy(&mut File::open(source)?, file).map(drop),
            false => zstd::stream::copy_encode(File::open(source)?, file, OUTPUT_LEVEL),
        })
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
        let source = self.path(Kind::Output, blob.digest);
        if !blob.raw || blob.executable || fs::hard_link(source, path).is_err() {
            return false;
        }
        self.open(Kind::Output, blob.digest);
        let intact = File::open(path).and_then(Digest::of_reader).ok() == Some(blob.digest);
        if !intact {
            let _ = fs::remove_file(path);
        }
        intact
    }
}

pub fn disk_size(file: &fs::Metadata) -> u64 {
    file.len().next_multiple_of(4096)
}

/// A record is its length, a checksum, the length of its value, and the compressed value. The
/// checksum covers the file's name, so a record that strays into another file is refused.
pub fn seal(value: &impl Serialize, name: Digest) -> Vec<u8> {
    let plain = encode(value);
    let packed = zstd::bulk::compress(&plain, LEVEL).unwrap_or_default();
    let body = [&(plain.len() as u64).to_le_bytes(), &packed[..]].concat();
    let length = (8 + 32 + body.len() as u64).to_le_bytes();
    [&length, &blake3::keyed_hash(&name.0, &body).as_bytes()[..], &body].concat()
}

pub fn unseal<T: DeserializeOwned>(record: &[u8], name: Digest) -> Option<T> {
    let (checksum, body) = record.get(8..)?.split_first_chunk::<32>()?;
    let (size, packed) =
        body.split_first_chunk().filter(|_| blake3::keyed_hash(&name.0, body) == *checksum)?;
    postcard::from_bytes(&decompress(packed, u64::from_le_bytes(*size) as usize)?).ok()
}

/// The records in a file, unchecked.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u64::from_le_bytes(*bytes.first_chunk()?).max(8);
        bytes.split_off(..usize::try_from(length).ok()?)
    })
}

fn decompress(packed: &[u8], size: usize) -> Option<Vec<u8>> {
    thread_local! {
        static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    }
    ZSTD.with_borrow_mut(|zstd| zstd.decompress(packed, size).ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn damage_never_yields_another_value(value: Vec<u8>, at: Index, flip in 1..=255u8, cut: bool) {
            let name = Digest::of(&"name");
            let mut bytes = seal(&value, name);
            prop_assert_eq!(unseal(&bytes, name), Some(value));
            prop_assert_eq!(unseal::<Vec<u8>>(&bytes, Digest::of(&"other")), None);
            let at = at.index(bytes.len());
            if cut { bytes.truncate(at) } else { bytes[at] ^= flip }
            prop_assert!(records(&bytes).all(|record| unseal::<Vec<u8>>(record, name).is_none()));
        }
    }
}
