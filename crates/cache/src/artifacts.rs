//! Work files that a cache hit has promised, and how to deliver them when they are needed.
//!
//! A work file that is not listed here is simply on disk, or does not exist.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Bindings, Contents, Digest, Error, Slots, is_work};
use warpcc_exec::WorkFolder;
use warpcc_exec::publish::replace;

use crate::entry::Entry;
use crate::store::{Blob, Store};
use crate::text::Text;

#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<PathBuf, Arc<Artifact>>>);

/// One version of one work file.
pub struct Artifact {
    pub path: PathBuf,
    /// `None` if the action did not write it.
    pub blob: Option<Blob>,
    pub text: Option<Text>,
    /// Its writer's, in this checkout.
    bindings: Arc<Bindings>,
    on_disk: Mutex<bool>,
}

/// An input, as it is kept for a later compile or another work folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    path: OsString,
    pub blob: Option<Blob>,
    text: Option<Text>,
}

impl Input {
    pub fn of(artifact: &Artifact) -> Self {
        Self {
            path: artifact.path.clone().into(),
            blob: artifact.blob,
            text: artifact.text.clone(),
        }
    }

    /// `None` unless it is one of the action's.
    pub fn artifact(&self, action: &Action) -> Option<Artifact> {
        let path = action.inputs.iter().find(|input| **input == self.path)?;
        Some(Artifact::new(path, self.blob.map(|blob| (blob, self.text.as_ref())), action))
    }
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
    pub fn add(&self, action: &Action, entry: &Entry, on_disk: bool) {
        let written = entry.outputs.iter().map(|(path, _)| Path::new(path));
        for path in
            action.outputs.iter().map(PathBuf::as_path).chain(written).filter(|it| is_work(it))
        {
            let artifact = Artifact::new(path, entry.output(path), action);
            self.insert(Artifact { on_disk: on_disk.into(), ..artifact });
        }
    }

    pub fn insert(&self, artifact: Artifact) {
        self.0.lock().unwrap().insert(artifact.path.clone(), Arc::new(artifact));
    }

    /// The slots that an action's inputs hold. `None` if that is not known of one.
    pub fn slots_given(&self, action: &Action) -> Option<Slots> {
        let mut inputs = action.inputs.iter().filter(|input| is_work(input));
        inputs.try_fold(0, |slots, input| {
            Some(slots | self.get(input)?.text.as_ref().map_or(0, |text| text.bound.slots()))
        })
    }

    /// Leaves these paths to what is on disk.
    pub fn forget(&self, paths: &[PathBuf]) {
        let mut artifacts = self.0.lock().unwrap();
        paths.iter().for_each(|path| _ = artifacts.remove(path));
    }
}

impl Artifact {
    /// It is still in the cache, and gets the action's bindings when it comes out.
    pub fn new(path: &Path, output: Option<(Blob, Option<&Text>)>, action: &Action) -> Self {
        let (blob, text) = (output.map(|it| it.0), output.and_then(|it| it.1.cloned()));
        let bindings = action.relocation.bindings.clone();
        Self { path: path.into(), blob, text, bindings, on_disk: false.into() }
    }

    /// What it counts as in the key of an action that reads it.
    pub fn key(&self, reader: &Action) -> Option<Digest> {
        let text =
            self.text.as_ref().map(|text| text.key(&self.bindings, &reader.relocation.bindings));
        text.or(self.blob.map(|blob| blob.digest))
    }

    pub fn is_on_disk(&self) -> bool {
        *self.on_disk.lock().unwrap()
    }

    /// Puts it in the work folder, once.
    pub fn place(&self, store: &Store, work: &WorkFolder) -> Result<(), Error> {
        let mut on_disk = self.on_disk.lock().unwrap();
        if !*on_disk {
            let path = work.make_room(&self.path)?;
            let is_as_stored =
                self.text.as_ref().is_none_or(|it| it.bound.differences(&self.bindings) == 0);
            if !self.blob.is_some_and(|blob| is_as_stored && store.link(&blob, &path)) {
                self.open(store)?.map_or(Ok(()), |contents| replace(contents, &path))?;
            }
            *on_disk = true;
        }
        Ok(())
    }

    pub fn open(&self, store: &Store) -> Result<Option<Contents>, Error> {
        let load = |blob| match (store.load(&blob)?, &self.text) {
            (contents, Some(text)) => text.translate(contents, &self.bindings),
            (contents, None) => Some(contents),
        };
        self.blob.map(|blob| load(blob).ok_or(Error::Lost)).transpose()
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
