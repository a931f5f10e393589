//! Work files that a cache hit has promised, and how to deliver them when they are needed.
//!
//! A work file that is not listed here is simply on disk, or does not exist.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use warpcc_action::{Action, Contents, Error, is_work};
use warpcc_exec::WorkFolder;
use warpcc_exec::publish::replace;

use crate::store::{Blob, Store};

#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<PathBuf, Arc<Artifact>>>);

/// One version of one work file.
pub struct Artifact {
    pub path: PathBuf,
    /// `None` if the action did not write it.
    pub blob: Option<Blob>,
    on_disk: Mutex<bool>,
}

impl Artifacts {
    pub fn get(&self, path: &Path) -> Option<Arc<Artifact>> {
        self.0.lock().unwrap().get(path).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Artifact>> {
        self.0.lock().unwrap().values().cloned().collect()
    }

    /// False if an input comes from an action that the cache does not have.
    pub fn lists_inputs_of(&self, action: &Action) -> bool {
        action.inputs.iter().all(|input| !is_work(input) || self.get(input).is_some())
    }

    /// Lists an action's outputs: the written ones, and the declared ones as absent.
    pub fn add(&self, action: &Action, written: &[(OsString, Blob)], on_disk: bool) {
        let declared = action.outputs.iter().map(|path| (path.clone(), None));
        let written = written.iter().map(|(path, blob)| (path.into(), Some(*blob)));
        let mut artifacts = self.0.lock().unwrap();
        for (path, blob) in declared.chain(written).filter(|(path, _)| is_work(path)) {
            let on_disk = on_disk.into();
            artifacts.insert(path.clone(), Arc::new(Artifact { path, blob, on_disk }));
        }
    }

    /// Leaves these paths to what is on disk.
    pub fn forget(&self, paths: &[PathBuf]) {
        let mut artifacts = self.0.lock().unwrap();
        paths.iter().for_each(|path| _ = artifacts.remove(path));
    }
}

impl Artifact {
    pub fn is_on_disk(&self) -> bool {
        *self.on_disk.lock().unwrap()
    }

    /// Puts it in the work folder, once.
    pub fn place(&self, store: &Store, work: &WorkFolder) -> Result<(), Error> {
        let mut on_disk = self.on_disk.lock().unwrap();
        if !*on_disk {
            let path = work.make_room(&self.path)?;
            if !self.blob.is_some_and(|blob| store.link(&blob, &path)) {
                self.open(store)?.map_or(Ok(()), |contents| replace(contents, &path))?;
            }
            *on_disk = true;
        }
        Ok(())
    }

    pub fn open(&self, store: &Store) -> Result<Option<Contents>, Error> {
        self.blob.map(|blob| store.load(&blob).ok_or(Error::Lost)).transpose()
    }
}

/// Gives a file that is linked to the cache its own copy, before an action that may change it in place.
pub fn unshare(path: &Path) -> Result<(), Error> {
    if path.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1)
        && let Some(contents) = Contents::open(path).map_err(Error::io("read", path))?
    {
        let _ = fs::remove_file(path);
        replace(contents, path)?;
    }
    Ok(())
}
