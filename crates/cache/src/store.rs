//! Values and outputs in the cache, checked when read. Any fault is a miss, so errors are dropped.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpcc_action::{Body, Contents, Digest};

use crate::backend::Kind;
pub use crate::blob::Blob;
use crate::blob::OUTPUT_LEVEL;
use crate::disk::Disk;
use crate::record::{records, seal, unseal};
use crate::team::Team;

/// Everything is read from the disk and written to it. Only a missing output is asked of the team.
#[derive(Clone)]
pub struct Store {
    pub disk: Arc<Disk>,
    pub team: Option<Arc<Team>>,
}

impl Store {
    pub fn read_bytes(&self, kind: Kind, name: Digest) -> Option<Vec<u8>> {
        self.disk.read(kind, name)
    }

    pub fn read<T: DeserializeOwned>(&self, kind: Kind, name: Digest) -> Option<T> {
        unseal(records(&self.read_bytes(kind, name)?).next()?, name)
    }

    pub fn write(&self, kind: Kind, name: Digest, value: &impl Serialize) {
        self.write_bytes(kind, name, &seal(value, name));
    }

    pub fn write_bytes(&self, kind: Kind, name: Digest, bytes: &[u8]) {
        let _ = self.disk.put(kind, name, &|file| file.write_all(bytes));
    }

    pub fn remove(&self, kind: Kind, name: Digest) {
        self.disk.remove(kind, name);
    }

    /// `bytes` are those of an output that is not raw. `may_share` lets the store keep the file itself,
    /// which then must not be changed in place.
    pub fn save(
        &self,
        blob: &Blob,
        (source, bytes): (&Path, Option<&[u8]>),
        may_share: bool,
    ) -> io::Result<()> {
        if self.disk.get(Kind::Output, blob.digest).is_some()
            || (blob.raw && may_share && self.disk.link_from(blob.digest, source))
        {
            return Ok(());
        }
        self.disk.put(Kind::Output, blob.digest, &|file| match bytes {
            None => io::copy(&mut File::open(source)?, file).map(drop),
            Some(bytes) => file.write_all(&zstd::bulk::compress(bytes, OUTPUT_LEVEL)?),
        })
    }

    /// `None` if the output is gone. A damaged one is removed, so that it can be stored again.
    pub fn load(&self, blob: &Blob) -> Option<Contents> {
        let from_team = || self.team.as_ref()?.outputs.fetch(blob).then(|| self.load_here(blob))?;
        Some(Contents {
            body: self.load_here(blob).or_else(from_team)?,
            executable: blob.executable,
        })
    }

    fn load_here(&self, blob: &Blob) -> Option<Body> {
        let body = if blob.raw {
            let mut file = self.disk.get(Kind::Output, blob.digest)?;
            let intact =
                Digest::of_reader(&file).ok() == Some(blob.digest) && file.rewind().is_ok();
            intact.then_some(Body::File(file))
        } else {
            blob.unpack(&self.read_bytes(Kind::Output, blob.digest)?).map(Body::Bytes)
        };
        if body.is_none() {
            self.remove(Kind::Output, blob.digest);
        }
        body
    }

    /// Gets the outputs that only the team has, all at once, where `load` would get one at a time.
    pub fn prefetch(&self, blobs: impl IntoIterator<Item = Blob>) {
        self.team.as_ref().inspect(|team| team.outputs.fetch_missing(blobs));
    }

    /// Gives a large output a second name, which eviction cannot take away. False if it must be copied.
    pub fn link(&self, blob: &Blob, path: &Path) -> bool {
        if !blob.raw || blob.executable || !self.disk.link_to(blob.digest, path) {
            return false;
        }
        let intact = File::open(path).and_then(Digest::of_reader).ok() == Some(blob.digest);
        if !intact {
            let _ = fs::remove_file(path);
        }
        intact
    }
}
