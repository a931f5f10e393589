//! Results by content.
//!
//! A job's [key](key::Key) names a manifest. The manifest holds a few results, each with the facts
//! that the job was seen to depend on. The first whose facts still hold is a hit.

pub mod absences;
pub mod facts;
pub mod files;
mod history;
mod key;
mod ledger;
mod manifest;
pub mod miss;
mod recap;
pub mod stamp;
pub mod store;
pub mod variables;

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rustix::fs::{FileType, Mode, OFlags};

pub use key::Key;
pub use ledger::{StageStats, Stats};
pub use manifest::{Candidate, Entry};

use crate::digest::{Digest, Encoded};
use crate::sys::locks::{self, Seat};
use crate::sys::procfs;
use crate::{Action, Caching, Job, Settings};
use files::Files;
use history::History;
use miss::Miss;
use stamp::Stamp;
use store::Store;
use variables::Variables;

pub struct Cache {
    pub store: Store,
    pub files: Files,
    max_size: u64,
    variables: Variables,
    cwd: PathBuf,
    /// The working folder as the shell spells it, which compilers prefer to the real path.
    shell_cwd: Option<PathBuf>,
    place: Digest,
    cpu: OnceLock<Digest>,
    own_program: OnceLock<Option<Digest>>,
    claims: OnceLock<Option<File>>,
    history: Mutex<History>,
    stats: Mutex<Stats>,
}

/// Tells other processes that this one is making a key's result.
pub struct Claim {
    _held: Option<File>,
}

impl Cache {
    pub fn open(settings: &Settings) -> Option<Self> {
        let cache = settings.cache.as_ref()?;
        let store = Store::new(&cache.dir);
        locks::private_folder(&store.root).ok()?;
        let inode = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
        let shell_cwd = settings.env.get(std::ffi::OsStr::new("PWD")).map(PathBuf::from);
        let shell_cwd = shell_cwd.filter(|shell| {
            shell.as_os_str() != settings.cwd.as_os_str() && inode(shell) == inode(&settings.cwd)
        });
        Some(Self {
            files: Files::new(store.clone()),
            store,
            max_size: cache.max_size,
            variables: Variables::new(settings),
            cwd: settings.cwd.clone(),
            place: Digest::of(&(
                settings.cwd.as_os_str(),
                shell_cwd.as_deref().map(Path::as_os_str),
            )),
            shell_cwd,
            cpu: OnceLock::new(),
            own_program: OnceLock::new(),
            claims: OnceLock::new(),
            history: Mutex::default(),
            stats: Mutex::default(),
        })
    }

    pub fn key(&self, job: &Job, inputs: Vec<Option<Digest>>) -> Result<Key, Miss> {
        let own_program = match job.action {
            Action::Command(_) => None,
            Action::Builtin(_) => {
                let read = || self.digest(procfs::OWN_PROGRAM.as_ref()).ok().flatten();
                let digest = self.own_program.get_or_init(read);
                Some(digest.ok_or_else(|| Miss::uncacheable("warpcc cannot read itself"))?)
            }
        };
        Ok(Key::new(job, inputs, own_program, self.place))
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

    fn cpu(&self) -> Digest {
        *self.cpu.get_or_init(|| Digest::of(&procfs::cpu_description()))
    }

    /// Remembers a job's key for the next time, and returns the one from last time.
    pub fn swap_history(&self, job: &Job, key: &Key) -> Option<Encoded> {
        if job.caching == Caching::Probe {
            return None;
        }
        self.history.lock().unwrap().swap(&self.store, &self.cwd, job, key)
    }

    fn open_claims(&self) -> Option<File> {
        locks::open(&self.store.root.join("claims")).ok()
    }

    /// The process that is making this key's result.
    pub fn claimant(&self, name: Digest) -> Option<i32> {
        Seat(name.short()).holder(self.claims.get_or_init(|| self.open_claims()).as_ref()?)
    }

    /// `None` if someone else has the claim.
    pub fn claim(&self, name: Digest) -> Option<Claim> {
        let file = self.open_claims();
        let taken = file.as_ref().is_none_or(|file| Seat(name.short()).take(file).unwrap_or(true));
        taken.then_some(Claim { _held: file })
    }

    pub fn count(&self, name: &str) {
        *self.stats.lock().unwrap().counts.entry(name.into()).or_default() += 1;
    }

    /// Counts a hit, with the time that it saved, or a miss.
    pub fn tally(&self, job: &Job, result: Result<Duration, &Miss>) {
        if job.caching == Caching::Probe {
            return;
        }
        let stats = &mut *self.stats.lock().unwrap();
        let stage = stats.stages.entry(job.stage.clone()).or_default();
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
        for stage in self.stats.lock().unwrap().stages.values_mut() {
            (stage.hits, stage.time_saved) = (0, Duration::ZERO);
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.history.get_mut().into_iter().for_each(|history| history.save(&self.store));
        let stats = self.stats.get_mut().map(std::mem::take).unwrap_or_default();
        if ledger::settle(&self.store, stats, self.max_size) {
            ledger::evict(&self.store, self.max_size);
        }
    }
}
