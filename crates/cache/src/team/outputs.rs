//! Moves outputs between the disk and the team. On the server, each is one zstd frame.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use warpcc_action::Digest;

use super::link::{Link, Object};
use super::threads::{Memo, side_by_side};
use crate::backend::Kind;
use crate::blob::{Blob, OUTPUT_LEVEL};
use crate::disk::Disk;

/// An output passes through memory, and its size is only the word of whoever wrote the entry.
pub const LARGEST_OUTPUT: u64 = 512 << 20;

pub struct Outputs {
    link: Arc<Link>,
    disk: Arc<Disk>,
    /// Those that came with a pack, unchecked.
    enclosed: Mutex<HashMap<Digest, Vec<u8>>>,
    fetched: Memo<bool>,
    /// Whether the server has it.
    shared: Memo<bool>,
}

impl Outputs {
    pub fn new(link: Arc<Link>, disk: Arc<Disk>) -> Self {
        let (enclosed, fetched, shared) = Default::default();
        Self { link, disk, enclosed, fetched, shared }
    }

    pub fn enclose(&self, outputs: impl Iterator<Item = (Digest, Vec<u8>)>) {
        self.enclosed.lock().unwrap().extend(outputs);
    }

    /// Puts it on the disk. A process asks for each only once, so one that is lost is made again.
    pub fn fetch(&self, blob: &Blob) -> bool {
        blob.size <= LARGEST_OUTPUT
            && *self.fetched.cell(blob.digest).get_or_init(|| self.download(blob).is_some())
    }

    pub fn is_here(&self, blob: &Blob) -> bool {
        self.disk.get(Kind::Output, blob.digest).is_some()
    }

    pub fn fetch_missing(&self, blobs: impl IntoIterator<Item = Blob>) {
        let missing: Vec<Blob> = blobs.into_iter().filter(|blob| !self.is_here(blob)).collect();
        side_by_side(&missing, |blob| self.fetch(blob));
    }

    fn download(&self, blob: &Blob) -> Option<()> {
        let check = |packed: Vec<u8>| {
            blob.unpack(&packed).map(|plain| if blob.raw { plain } else { packed })
        };
        let enclosed = self.enclosed.lock().unwrap().remove(&blob.digest);
        let stored = enclosed.and_then(check).or_else(|| {
            let limit = zstd::zstd_safe::compress_bound(blob.size as usize) as u64;
            let stored = self.link.get(Object::Output, blob.digest, limit, check)?;
            let _ = self.shared.cell(blob.digest).set(true);
            Some(stored)
        })?;
        self.disk.put(Kind::Output, blob.digest, &|file| file.write_all(&stored)).ok()
    }

    /// As the server keeps it.
    pub fn packed(&self, blob: &Blob) -> Option<Vec<u8>> {
        if blob.raw {
            zstd::encode_all(self.disk.get(Kind::Output, blob.digest)?, OUTPUT_LEVEL).ok()
        } else {
            self.disk.read(Kind::Output, blob.digest)
        }
    }

    /// Whether the server now has them all.
    pub fn upload(&self, blobs: &[Blob]) -> bool {
        side_by_side(blobs, |blob| {
            let put = |packed| self.link.put(Object::Output, blob.digest, packed);
            *self.shared.cell(blob.digest).get_or_init(|| self.packed(blob).is_some_and(put))
        })
    }
}
