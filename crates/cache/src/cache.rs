//! One process's view of the cache: keys, claims, notes and statistics.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rustix::fs::{FileType, Mode, OFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use warpcc_action::{Action, Caching, Claim, Digest, Miss};
use warpcc_exec::Settings;
use warpcc_exec::sys::locks::{self, RangeLock};
use warpcc_exec::sys::procfs;

use crate::backend::{Kind, Remote};
use crate::disk::Disk;
use crate::encoded::Encoded;
use crate::files::Files;
use crate::history::History;
use crate::key::Key;
use crate::search_paths::{Searcher, Variable};
use crate::stamp::Stamp;
use crate::store::Store;
use crate::team::Team;
use crate::usage::{self, Stats};
use crate::variables::Variables;

pub struct Cache {
    pub disk: Arc<Disk>,
    pub(crate) store: Store,
    pub(crate) files: Files,
    pub(crate) variables: Variables,
    pub(crate) cwd: PathBuf,
    /// The working folder as the shell spells it, which compilers prefer to the real path.
    pub(crate) shell_cwd: Option<PathBuf>,
    cpu: OnceLock<Digest>,
    claims: OnceLock<Option<File>>,
    history: Mutex<History>,
    pub(crate) stats: Mutex<Stats>,
}

impl Cache {
    /// `None` if the disk's folder cannot be used.
    pub fn open(
        settings: &Settings,
        disk: Arc<Disk>,
        remote: Option<Box<dyn Remote>>,
    ) -> Option<Self> {
        locks::private_folder(&disk.root).ok()?;
        let team = remote.map(|remote| Arc::new(Team::new(remote, disk.clone())));
        let store = Store { disk: disk.clone(), team };
        let inode = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
        let shell_cwd = settings.env.get(std::ffi::OsStr::new("PWD")).map(PathBuf::from);
        let shell_cwd = shell_cwd.filter(|shell| {
            shell.as_os_str() != settings.cwd.as_os_str() && inode(shell) == inode(&settings.cwd)
        });
        Some(Self {
            files: Files::new(store.clone()),
            store,
            disk,
            variables: Variables::new(settings),
            cwd: settings.cwd.clone(),
            shell_cwd,
            cpu: OnceLock::new(),
            claims: OnceLock::new(),
            history: Mutex::default(),
            stats: Mutex::default(),
        })
    }

    pub(crate) fn key(&self, action: &Action, inputs: Vec<Option<Digest>>) -> Key {
        Key::new(action, inputs, action.located.then(|| self.place(action)))
    }

    /// The working folder, within the checkout.
    pub(crate) fn place(&self, action: &Action) -> Digest {
        let hide = |path: &Path| action.relocation.bindings.hide(path.as_ref());
        Digest::of(&(hide(&self.cwd), self.shell_cwd.as_deref().map(hide)))
    }

    pub(crate) fn searcher<'a>(&'a self, action: &'a Action, variable: Variable) -> Searcher<'a> {
        let value = self.variables.get(action, variable.name());
        Searcher { variable, value, action, cwd: &self.cwd }
    }

    /// An input's digest, or `None` if it does not exist.
    pub fn digest(&self, path: &Path) -> Result<Option<Digest>, Miss> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let digest = match rustix::fs::open(path, flags, Mode::empty()) {
            Err(_) if !path.exists() => return Ok(None),
            file => file.ok().and_then(|file| Stamp::take(file.as_fd(), Path::new(""))),
        };
        let digest = digest
            .filter(|&(mode, _)| FileType::from_raw_mode(mode).is_file())
            .and_then(|(_, stamp)| self.files.digest(path, &stamp));
        let why = || format!("{} is not a steady, readable file", path.display());
        digest.map(Some).ok_or_else(|| Miss::uncacheable(&why()))
    }

    pub(crate) fn cpu(&self) -> Digest {
        *self.cpu.get_or_init(|| Digest::of(&procfs::cpu_description()))
    }

    /// Remembers an action's key for the next time, and returns the one from last time.
    pub(crate) fn swap_history(&self, action: &Action, key: &Key) -> Option<Encoded> {
        if action.caching == Caching::Probe {
            return None;
        }
        self.history.lock().unwrap().swap(&self.store, &self.cwd, action, key)
    }

    fn open_claims(&self) -> Option<File> {
        locks::open(&self.disk.root.join("claims")).ok()
    }

    /// The process that is making this key's result.
    pub(crate) fn claimant(&self, name: Digest) -> Option<i32> {
        RangeLock(name.short()).holder(self.claims.get_or_init(|| self.open_claims()).as_ref()?)
    }

    /// `None` if someone else has the claim.
    pub(crate) fn claim(&self, name: Digest) -> Option<Claim> {
        let file = self.open_claims();
        let taken =
            file.as_ref().is_none_or(|file| RangeLock(name.short()).take(file).unwrap_or(true));
        taken.then_some(Box::new(file))
    }

    /// A value that the cache may lose at any time.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.store.read(Kind::Note, Digest::of(&name))
    }

    pub fn set_note(&self, name: &str, value: &impl Serialize) {
        self.store.write(Kind::Note, Digest::of(&name), value);
    }

    /// Adds one to a named count in the statistics.
    pub fn count(&self, name: &str) {
        *self.stats.lock().unwrap().counts.entry(name.into()).or_default() += 1;
    }

    /// Counts a hit, with the time that it saved, or a miss.
    pub(crate) fn tally(&self, action: &Action, result: Result<Duration, &Miss>) {
        if action.caching == Caching::Probe {
            return;
        }
        let stats = &mut *self.stats.lock().unwrap();
        let stage = stats.stages.entry(action.stage.clone()).or_default();
        match result {
            Ok(saved) => {
                stage.hits += 1;
                stage.time_saved += saved;
            }
            Err(miss) => {
                stage.misses += 1;
                *stats.misses.entry(miss.kind.into()).or_default() += 1;
            }
        }
    }

    /// Takes back this process's hits, which are about to be looked up again.
    pub fn retract_hits(&self) {
        let stats = &mut *self.stats.lock().unwrap();
        for stage in stats.stages.values_mut().chain([&mut stats.team.steps]) {
            (stage.hits, stage.time_saved) = (0, Duration::ZERO);
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.history.get_mut().into_iter().for_each(|history| history.save(&self.store));
        let mut stats = self.stats.get_mut().map(std::mem::take).unwrap_or_default();
        self.store.team.iter().for_each(|team| team.finish(&mut stats.team));
        usage::settle(&self.disk, stats);
    }
}
