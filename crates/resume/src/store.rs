//! The folder of images. They hold code that is run and the environment that it was run in, so only
//! their owner can reach them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::history::History;
use crate::image::{Image, Name};
use crate::task::{Refusal, Result};

/// An image that was used more recently does not make way for another, or a large build would write
/// each one only to lose it.
const IN_USE: Duration = Duration::from_secs(10 * 60);

/// Images leave this much of the disk free.
const RESERVE: u64 = 2 << 30;

pub struct Store {
    folder: PathBuf,
    limit: u64,
}

/// The right to write an image, which one process has at a time.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

struct Entry {
    path: PathBuf,
    size: u64,
    idle: Duration,
}

impl Store {
    /// No image is saved that would take the folder past `limit` bytes.
    pub fn open(folder: &Path, limit: u64) -> Result<Self> {
        let _ = DirBuilder::new().mode(0o700).create(folder);
        let found = folder.symlink_metadata()?;
        let is_own = found.uid() == rustix::process::geteuid().as_raw();
        if !found.is_dir() || !is_own || found.mode() & 0o077 != 0 {
            return Refusal::passing(format!("{} is not private", folder.display()));
        }
        Ok(Self { folder: folder.into(), limit })
    }

    fn path(&self, name: &Name, extension: &str) -> PathBuf {
        self.folder.join(file_name(name, extension))
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        File::options().read(true).write(true).create(true).truncate(false).open(path)
    }

    pub(crate) fn history<T>(
        &self,
        name: &Name,
        change: impl FnOnce(&mut History) -> T,
    ) -> io::Result<T> {
        History::update(self.create(&self.path(name, "history"))?, change)
    }

    /// A test for whether an image is there.
    pub(crate) fn listing(&self) -> io::Result<impl Fn(&Name) -> bool + use<>> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        let names: HashSet<OsString> = entries.map(|entry| entry.file_name()).collect();
        Ok(move |name: &Name| names.contains(&file_name(name, "image")))
    }

    /// One that is damaged is removed.
    pub(crate) fn take(&self, name: &Name) -> Option<(Image, File)> {
        let file = File::open(self.path(name, "image")).ok()?;
        let _ = file.set_modified(SystemTime::now());
        Some((Image::read(&file, *name).inspect_err(|_| self.remove(name)).ok()?, file))
    }

    pub(crate) fn remove(&self, name: &Name) {
        let _ = fs::remove_file(self.path(name, "image"));
    }

    /// `size` is a guess.
    pub(crate) fn draft(&self, name: &Name, size: u64) -> Result<Draft> {
        match self.claim(name) {
            Some(draft) if self.reserve(&draft, size) => Ok(draft),
            Some(_) => Refusal::passing("the cache has no room for an image"),
            None => Refusal::passing("another compile is saving its image"),
        }
    }

    /// `None` if another process is writing it, or has just done so.
    fn claim(&self, name: &Name) -> Option<Draft> {
        let path = self.path(name, "draft");
        let file = self.create(&path).ok()?;
        file.try_lock().ok()?;
        (path.metadata().ok()?.ino() == file.metadata().ok()?.ino()).then_some(())?;
        let draft = Draft { file, path };
        (!self.path(name, "image").exists()).then_some(draft)
    }

    pub(crate) fn publish(&self, mut draft: Draft, name: &Name) -> io::Result<()> {
        fs::rename(&draft.path, self.path(name, "image"))?;
        draft.path.clear();
        Ok(())
    }

    /// Gives the draft this length, so that other processes count it, if room can be made. What is
    /// left from an earlier boot goes in any case.
    pub(crate) fn reserve(&self, draft: &Draft, size: u64) -> bool {
        let Ok(disk) = rustix::fs::statvfs(&self.folder) else { return false };
        let free = (disk.f_bavail * disk.f_frsize).saturating_sub(RESERVE);
        let mut entries = entries(&self.folder);
        let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or(Duration::MAX);
        let is_gone = |entry: &Entry| entry.idle > uptime && fs::remove_file(&entry.path).is_ok();
        entries.retain(|entry| entry.path != draft.path && !is_gone(entry));
        let total: u64 = entries.iter().map(|entry| entry.size).sum();
        let mut excess = (total + size).saturating_sub(self.limit.min(total + free));
        entries.retain(|entry| entry.idle > IN_USE);
        if entries.iter().map(|entry| entry.size).sum::<u64>() < excess {
            return false;
        }
        for entry in entries {
            if excess > 0 && fs::remove_file(entry.path).is_ok() {
                excess = excess.saturating_sub(entry.size);
            }
        }
        draft.file.set_len(size).is_ok()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn file_name(name: &Name, extension: &str) -> OsString {
    format!("{}.{extension}", &blake3::Hash::from_bytes(*name).to_hex()[..32]).into()
}

/// The longest idle first.
fn entries(folder: &Path) -> Vec<Entry> {
    let entry = |entry: fs::DirEntry| {
        let file = entry.metadata().ok()?;
        let idle = file.modified().ok()?.elapsed().unwrap_or_default();
        Some(Entry { path: entry.path(), size: file.len(), idle })
    };
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<Entry> = listing.filter_map(entry).collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.idle));
    entries
}
