//! The files in the cache's folder. A file's time of last use is its mtime.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use warpcc_action::Digest;
use warpcc_exec::{CacheSettings, atomic};

use crate::backend::Kind;

/// The name of the folder, and part of each name in a team cache. A new format takes a new one.
pub const FORMAT: &str = "jobs-5";

/// Writes a file's contents.
type Fill<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

pub struct Disk {
    pub dir: PathBuf,
    pub max_size: u64,
    /// Any file in a folder directly under this counts against the limit, and may be evicted.
    pub root: PathBuf,
    /// Bytes written and not yet added to the cache's size.
    added: AtomicU64,
}

impl Disk {
    pub fn new(settings: &CacheSettings) -> Self {
        let CacheSettings { dir, max_size } = settings.clone();
        Self { root: dir.join(FORMAT), dir, max_size, added: AtomicU64::new(0) }
    }

    /// For process images, which give way to results and are not added to the cache's size.
    pub fn images(&self) -> PathBuf {
        self.root.join("images")
    }

    /// Counts bytes that were written under the root.
    pub fn add_size(&self, bytes: u64) {
        self.added.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn take_added(&self) -> u64 {
        self.added.swap(0, Relaxed)
    }

    fn path(&self, kind: Kind, name: Digest) -> PathBuf {
        let suffix = match kind {
            Kind::Manifest => "manifest",
            Kind::Output => "output",
            Kind::History => "history",
            Kind::Digest => "digest",
            Kind::Note => "note",
        };
        let name = name.hex();
        self.root.join(format!("{}/{}.{suffix}", &name[..2], &name[2..40]))
    }

    fn make_room(&self, kind: Kind, name: Digest) -> PathBuf {
        let path = self.path(kind, name);
        let _ = fs::create_dir(path.parent().unwrap_or(&self.root));
        path
    }

    pub(crate) fn get(&self, kind: Kind, name: Digest) -> Option<File> {
        let file = File::open(self.path(kind, name)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    pub(crate) fn read(&self, kind: Kind, name: Digest) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.get(kind, name)?.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub(crate) fn put(&self, kind: Kind, name: Digest, fill: Fill) -> io::Result<()> {
        let path = self.make_room(kind, name);
        let staged = atomic::stage(&path, 0o600, |file| {
            // The kernel's own stamps are coarser, and would put this file before one just read.
            fill(file).map(|()| _ = file.set_modified(SystemTime::now()))
        })?;
        let (size, replaced) = (size_at(&staged), size_at(&path));
        staged.persist(path)?;
        self.add_size(size.saturating_sub(replaced));
        Ok(())
    }

    pub(crate) fn remove(&self, kind: Kind, name: Digest) {
        let _ = fs::remove_file(self.path(kind, name));
    }

    /// Keeps `source` itself as an output. False if it must be copied.
    pub(crate) fn link_from(&self, name: Digest, source: &Path) -> bool {
        let linked = fs::hard_link(source, self.make_room(Kind::Output, name));
        linked.map(|()| self.add_size(size_at(source))).is_ok()
    }

    /// Gives an output a second name. False if it must be copied.
    pub(crate) fn link_to(&self, name: Digest, path: &Path) -> bool {
        let linked = fs::hard_link(self.path(Kind::Output, name), path);
        linked.map(|()| self.get(Kind::Output, name)).is_ok()
    }
}

fn size_at(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| disk_size(&file))
}

pub fn disk_size(file: &fs::Metadata) -> u64 {
    file.len().next_multiple_of(4096)
}
