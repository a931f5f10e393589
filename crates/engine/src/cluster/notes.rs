//! What this user's compiles tell each other, with the cache off too: the digests of large files,
//! what each tool reads, and who is at work on something that all of them need.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpcc_action::{Stopper, encode};
use warpcc_cache::Stamp;
use warpcc_exec::atomic;
use warpcc_exec::sys::locks::{self, RangeLock};
use warpcc_exec::sys::procfs;
use warpcc_remote::grpc::Digest;

type Name = warpcc_action::Digest;

/// A new note replaces its neighbour, so the folder needs no clearing.
const SLOTS: u64 = 4096;
const LARGE: u64 = 256 << 10;
const POLL: Duration = Duration::from_millis(20);

pub struct Notes {
    parent: Option<PathBuf>,
    folder: OnceLock<Option<PathBuf>>,
    digests: Mutex<HashMap<Stamp, Digest>>,
}

impl Notes {
    pub fn new(parent: Option<PathBuf>) -> Self {
        Self { parent, folder: OnceLock::new(), digests: Mutex::default() }
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        let make = || {
            let folder = self.parent.as_ref()?.join("cluster-1");
            locks::private_folder(&folder).ok().map(|()| folder)
        };
        Some(self.folder.get_or_init(make).as_ref()?.join(name))
    }

    fn slot(&self, name: Name) -> Option<PathBuf> {
        self.path(&(name.short() % SLOTS).to_string())
    }

    pub fn get<T: DeserializeOwned>(&self, name: Name) -> Option<T> {
        let bytes = fs::read(self.slot(name)?).ok()?;
        let (check, value) = bytes.split_first_chunk()?;
        (Name::of(&(name, value)).0 == *check).then(|| postcard::from_bytes(value).ok())?
    }

    pub fn set(&self, name: Name, value: &impl Serialize) {
        let value = encode(value);
        let bytes = [&Name::of(&(name, &value)).0[..], &value].concat();
        self.slot(name).iter().for_each(|path| _ = atomic::write(path, 0o600, &bytes));
    }

    /// Waits until no other compile or thread has this turn, and has it until the result is dropped.
    pub fn turn(&self, name: Name, stopper: &Stopper) -> Option<File> {
        let (file, lock) = (locks::open(&self.path("turns")?).ok()?, RangeLock(name.short()));
        while !lock.take(&file).ok()? {
            if stopper.is_stopped() || lock.holder(&file).is_some_and(procfs::is_stopped) {
                return None;
            }
            std::thread::sleep(POLL);
        }
        Some(file)
    }

    /// Of a file that has had this stamp. The caller sees to it that it still has afterwards.
    pub fn digest(&self, path: &Path, stamp: &Stamp, stopper: &Stopper) -> io::Result<Digest> {
        let hash = || {
            let file = File::open(path)?;
            let digest = Digest::of_reader(&file)?;
            let is_same = Stamp::of(&file) == Some(*stamp);
            is_same.then_some(digest).ok_or_else(|| io::Error::other("it is changing"))
        };
        if !stamp.is_settled() {
            return hash();
        }
        if let Some(&digest) = self.digests.lock().unwrap().get(stamp) {
            return Ok(digest);
        }
        let digest = if stamp.size >= LARGE && stamp.is_lasting() {
            let name = Name::of(stamp);
            let noted = || self.get(name).map(|hash| Ok(Digest { hash, size: stamp.size }));
            noted().unwrap_or_else(|| {
                let _turn = self.turn(name, stopper);
                noted().unwrap_or_else(|| hash().inspect(|digest| self.set(name, &digest.hash)))
            })
        } else {
            hash()
        }?;
        self.digests.lock().unwrap().insert(*stamp, digest);
        Ok(digest)
    }
}
