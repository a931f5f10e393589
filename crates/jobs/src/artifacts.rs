//! Work files that a cache hit has promised, and how to deliver them when they are needed.
//!
//! A work file that is not listed here is simply on disk, or does not exist.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use crate::cache::Cache;
use crate::cache::store::{Blob, Kind};
use crate::digest::Digest;
use crate::execute::Execution;
use crate::publish::Contents;
use crate::sys::child::Stopper;
use crate::sys::signals;
use crate::work::{WorkFolder, is_work};
use crate::{Error, Job, Settings};

#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<PathBuf, Arc<Artifact>>>);

/// One version of one work file.
pub struct Artifact {
    path: PathBuf,
    /// `None` if the job did not write it.
    blob: Mutex<Option<Blob>>,
    on_disk: Mutex<bool>,
    recipe: Arc<Recipe>,
}

/// How to make a job's outputs again, should the cache have lost one.
pub struct Recipe {
    job: Job,
    key: Digest,
    /// The time that the statistics have been told was saved.
    saved: Option<Duration>,
    /// Those that are listed, in the versions that the job had.
    inputs: Vec<Arc<Artifact>>,
    /// A folder of its own, since later jobs may have replaced its inputs in the real one.
    rerun: Mutex<Option<WorkFolder>>,
}

impl Artifacts {
    pub fn get(&self, path: &Path) -> Option<Arc<Artifact>> {
        self.0.lock().unwrap().get(path).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Artifact>> {
        self.0.lock().unwrap().values().cloned().collect()
    }

    /// `None` if an input exists only on disk, where a later job could replace it.
    pub fn recipe(&self, job: &Job, key: Digest, saved: Option<Duration>) -> Option<Recipe> {
        let inputs = job.inputs.iter().filter(|input| is_work(input));
        let inputs = inputs.map(|input| self.get(input)).collect::<Option<_>>()?;
        Some(Recipe { job: job.clone(), key, saved, inputs, rerun: Mutex::default() })
    }

    /// Lists a job's outputs: the written ones, and the declared ones as absent.
    pub fn add(&self, recipe: Recipe, written: &[(OsString, Blob)], on_disk: bool) {
        let recipe = Arc::new(recipe);
        let declared = recipe.job.outputs.iter().map(|path| (path.clone(), None));
        let written = written.iter().map(|(path, blob)| (path.into(), Some(*blob)));
        let mut artifacts = self.0.lock().unwrap();
        for (path, blob) in declared.chain(written).filter(|(path, _)| is_work(path)) {
            let (blob, on_disk, recipe) = (blob.into(), on_disk.into(), recipe.clone());
            artifacts.insert(path.clone(), Arc::new(Artifact { path, blob, on_disk, recipe }));
        }
    }

    /// Leaves these paths to what is on disk.
    pub fn forget(&self, paths: &[PathBuf]) {
        let mut artifacts = self.0.lock().unwrap();
        paths.iter().for_each(|path| _ = artifacts.remove(path));
    }
}

impl Artifact {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn blob(&self) -> Option<Blob> {
        *self.blob.lock().unwrap()
    }

    pub fn is_on_disk(&self) -> bool {
        *self.on_disk.lock().unwrap()
    }
}

pub struct Delivery<'a> {
    pub cache: &'a Cache,
    pub settings: &'a Settings,
    /// Of the job that is waiting for the file.
    pub stopper: &'a Stopper,
}

impl Delivery<'_> {
    /// Puts an artifact in the work folder, once.
    pub fn place(&self, artifact: &Artifact, work: &WorkFolder) -> Result<(), Error> {
        let mut on_disk = artifact.on_disk.lock().unwrap();
        if !*on_disk {
            self.write(artifact, work, true)?;
            *on_disk = true;
        }
        Ok(())
    }

    fn write(&self, artifact: &Artifact, work: &WorkFolder, may_link: bool) -> Result<(), Error> {
        let path = work.make_room(&artifact.path)?;
        if may_link && artifact.blob().is_some_and(|blob| self.cache.store.link(&blob, &path)) {
            return Ok(());
        }
        self.open(artifact)?.map_or(Ok(()), |contents| contents.replace(&path))
    }

    /// An artifact's contents from the cache, or else from running its job again.
    pub fn open(&self, artifact: &Artifact) -> Result<Option<Contents>, Error> {
        let Some(promised) = artifact.blob() else { return Ok(None) };
        let mut rerun = artifact.recipe.rerun.lock().unwrap();
        let folder = match &mut *rerun {
            Some(folder) => folder,
            none => match self.cache.store.load(&promised) {
                Some(contents) => return Ok(Some(contents)),
                None => none.insert(self.rerun(&artifact.recipe)?),
            },
        };
        let path = folder.locate(&artifact.path, &self.settings.cwd);
        let made = Blob::of(&path, &artifact.recipe.job, &mut |_| {}).ok();
        if made == Some(promised) {
            let _ = self.cache.store.save(&promised, &path, false);
        } else {
            // The job does not repeat itself, so its entry can never be whole again.
            self.cache.store.remove(Kind::Manifest, artifact.recipe.key);
            *artifact.blob.lock().unwrap() = made;
        }
        Contents::open(&path).map_err(Error::io("read", &path))
    }

    fn rerun(&self, recipe: &Recipe) -> Result<WorkFolder, Error> {
        let (job, settings) = (&recipe.job, self.settings);
        let work = WorkFolder::create(&settings.temp_dir)?;
        recipe.inputs.iter().try_for_each(|input| self.write(input, &work, false))?;
        let stopper = Stopper::default();
        let report = thread::scope(|scope| {
            let (_running, done) = mpsc::channel::<()>();
            let stopper = &stopper;
            scope.spawn(move || {
                while done.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
                {
                    if self.stopper.is_stopped() || signals::check().is_err() {
                        stopper.stop();
                    }
                }
            });
            Execution { job, settings, work: &work, stopper }.run(None)
        })?;
        signals::check()?;
        if !report.is_result_of(job) {
            self.cache.store.remove(Kind::Manifest, recipe.key);
            let doing = format!("{} failed when it ran again for {}", job.stage, job.subject);
            let said = String::from_utf8_lossy(&report.printed.stderr);
            return Err(Error::Io { doing, source: io::Error::other(said.trim_end()) });
        }
        recipe.saved.inspect(|&saved| self.cache.retract(job, saved));
        Ok(work)
    }
}

/// Gives a file that is linked to the cache its own copy, before a job that may change it in place.
pub fn unshare(path: &Path) -> Result<(), Error> {
    if path.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1)
        && let Some(contents) = Contents::open(path).map_err(Error::io("read", path))?
    {
        let _ = fs::remove_file(path);
        contents.replace(path)?;
    }
    Ok(())
}
