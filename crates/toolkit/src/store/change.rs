//! One change to the store: alone, prepared out of sight, and visible by a single rename.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;
use warpcc_base::{Environment, Error, Result};
use warpcc_exec::{LockFile, signals};

use crate::Notify;

pub(super) const POLL: Duration = Duration::from_millis(50);
/// How long a holder on another node may be silent. It allows for clocks that differ.
const LEASE: Duration = Duration::from_secs(300);

/// The fields are dropped in order, so a signal takes effect only after the clean-up.
pub(super) struct Change {
    scratch: TempDir,
    home: PathBuf,
    holder: LockFile,
    _lock: File,
    _hold: signals::Hold,
}

impl Change {
    pub fn begin(environment: &Environment, notify: Notify) -> Result<Self> {
        let hint = "point XDG_DATA_HOME at a folder that you can write";
        let home = home(environment).ok_or_else(|| {
            Error::new("HOME is not set, so there is no place for toolkits").hint(hint)
        })?;
        let unwritable = |error| Error::io("write", &home, error).hint(hint);
        fs::create_dir_all(&home).map_err(unwritable)?;
        let lock = File::create(home.join("lock")).map_err(unwritable)?;
        let hold = signals::Hold::new();
        let holder = wait_for(&lock, &home, notify)?;
        let staging = home.join("staging");
        // Whatever is here was left by a process that was killed outright.
        let _ = fs::remove_dir_all(&staging);
        let scratch = fs::create_dir_all(&staging)
            .and_then(|()| tempfile::tempdir_in(&staging))
            .map_err(unwritable)?;
        Ok(Self { scratch, home, holder, _lock: lock, _hold: hold })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A folder on the store's file system that disappears with this change.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Tells other nodes that the change is still under way.
    pub fn renew(&self) {
        self.holder.renew();
    }

    pub fn publish(&self, staged: &Path, path: &Path) -> Result<()> {
        signals::check()?;
        if !self.holder.is_held() {
            let cause = "another warpcc took the store over while this one was suspended";
            return Err(Error::io("write", path, cause).hint("run the command again"));
        }
        // Swapping keeps every path valid for the compiles that are running.
        if renameat_with(CWD, staged, CWD, path, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        // NFS cannot swap.
        if path.exists() {
            self.discard(path)?;
        }
        fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| fs::rename(staged, path))
            .map_err(|error| Error::io("write", path, error))
    }

    pub fn discard(&self, path: &Path) -> Result<()> {
        fs::rename(path, self.scratch().join("discarded"))
            .map_err(|error| Error::io("remove", path, error))
    }
}

/// `flock` may be refused, or hold on this node only. A lock file works everywhere, but cannot tell a
/// suspended holder from a dead one. So both are taken.
pub(super) fn home(environment: &Environment) -> Option<PathBuf> {
    Some(environment.data_home()?.join("store-v1"))
}

fn wait_for(lock: &File, home: &Path, notify: Notify) -> Result<LockFile> {
    let mut is_announced = false;
    loop {
        if !matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
            && let Some(holder) = LockFile::try_take(&home.join("holder"), LEASE)
                .map_err(|error| Error::io("lock", home, error))?
        {
            return Ok(holder);
        }
        signals::check()?;
        if !std::mem::replace(&mut is_announced, true) {
            notify("waiting for another warpcc to finish installing");
        }
        std::thread::sleep(POLL);
    }
}

/// Gives `to` every file of `from` that it lacks.
pub(super) fn link_missing(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir()? {
        let entry = entry?;
        let (old, new) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            link_missing(&old, &new)?;
        } else if new.symlink_metadata().is_err() {
            fs::hard_link(&old, &new).or_else(|_| fs::copy(&old, &new).map(drop))?;
        }
    }
    Ok(())
}
