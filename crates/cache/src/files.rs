//! What is at a path, and what a file holds, as cheaply as that can be known for sure.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::fs::{CWD, FileType, Mode, OFlags, open, readlinkat};
use warpcc_action::Digest;

use crate::backend::Kind;
use crate::encoded::Encoded;
use crate::stamp::Stamp;
use crate::store::Store;

/// The digests of files this large are kept on disk.
const LARGE: u64 = 256 << 10;
const MOST_OPEN_FOLDERS: usize = 56;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Absent,
    Folder(Stamp),
    Link(OsString, Stamp),
    File { executable: bool, stamp: Stamp },
    Special,
}

impl Found {
    /// Does not follow a link at the end of the path.
    pub fn at(path: &Path) -> Self {
        Self::within(CWD, path)
    }

    fn within(folder: BorrowedFd, path: &Path) -> Self {
        let Some((mode, stamp)) = Stamp::take(folder, path) else { return Self::Absent };
        match FileType::from_raw_mode(mode) {
            FileType::RegularFile => Self::File { executable: mode & 0o111 != 0, stamp },
            FileType::Directory => Self::Folder(stamp),
            FileType::Symlink => readlinkat(folder, path, Vec::new())
                .map_or(Self::Absent, |target| {
                    Self::Link(OsString::from_vec(target.into_bytes()), stamp)
                }),
            _ => Self::Special,
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::File { stamp, .. } => Some(*stamp),
            _ => None,
        }
    }
}

/// Remembers what was found while nothing has had time to change it. Actions share most of their paths.
#[derive(Default)]
pub struct StatCache {
    found: HashMap<OsString, Found>,
    /// Most of a hit's time goes on walking the same long paths, so each is walked once.
    folders: HashMap<Vec<u8>, OwnedFd>,
    /// Lists of dependencies that hold.
    pub confirmed: Vec<Encoded>,
}

impl StatCache {
    /// Makes room for this many paths in all.
    pub fn expect(&mut self, paths: usize) {
        self.found.reserve(paths.saturating_sub(self.found.len()));
    }

    pub fn look(&mut self, path: &OsStr, cwd: &Path) -> Found {
        if let Some(found) = self.found.get(path) {
            return found.clone();
        }
        let found =
            self.look_in_folder(path.as_bytes(), cwd).unwrap_or_else(|| Found::at(&cwd.join(path)));
        self.found.entry(path.into()).or_insert(found).clone()
    }

    fn look_in_folder(&mut self, path: &[u8], cwd: &Path) -> Option<Found> {
        let (folder, name) = path.split_at(memchr::memrchr(b'/', path)? + 1);
        let name = Path::new(OsStr::from_bytes(Some(name).filter(|name| !name.is_empty())?));
        if self.folders.len() < MOST_OPEN_FOLDERS && !self.folders.contains_key(folder) {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let opened = open(cwd.join(OsStr::from_bytes(folder)), flags, Mode::empty()).ok()?;
            self.folders.insert(folder.into(), opened);
        }
        Some(Found::within(self.folders.get(folder)?.as_fd(), name))
    }

    pub fn forget(&mut self) {
        self.found.clear();
        self.folders.clear();
        self.confirmed.clear();
    }
}

pub struct Files {
    store: Store,
    /// Steps that start together need the same tool's, and one of them works it out.
    digests: Mutex<HashMap<Stamp, Arc<Mutex<Option<Digest>>>>>,
}

impl Files {
    pub fn new(store: Store) -> Self {
        Self { store, digests: Mutex::default() }
    }

    /// `None` if the file cannot be read, or no longer has this stamp.
    pub fn digest(&self, path: &Path, stamp: &Stamp) -> Option<Digest> {
        if !stamp.is_settled() {
            return hash(path, stamp);
        }
        let known = self.digests.lock().unwrap().entry(*stamp).or_default().clone();
        let mut known = known.lock().unwrap();
        let note = || (stamp.size >= LARGE && stamp.is_lasting()).then(|| Digest::of(stamp));
        *known = known.or_else(|| self.store.read(Kind::Digest, note()?)).or_else(|| {
            let digest = hash(path, stamp)?;
            note().inspect(|&note| self.store.write(Kind::Digest, note, &digest));
            Some(digest)
        });
        *known
    }
}

fn hash(path: &Path, stamp: &Stamp) -> Option<Digest> {
    let file = File::open(path).ok()?;
    let digest = Digest::of_reader(&file).ok()?;
    (Stamp::of(&file)? == *stamp).then_some(digest)
}

/// A digest of the names in a folder, and of their kinds.
pub fn listing(folder: &Path) -> Option<Digest> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).ok()? {
        let entry = entry.ok()?;
        names.push((entry.file_name(), entry.file_type().ok()?.is_dir()));
    }
    names.sort();
    Some(Digest::of(&names))
}

pub fn short(path: &OsStr) -> impl Display {
    let unnamed = if path.is_empty() { OsStr::new(".") } else { path };
    Path::new(path).file_name().unwrap_or(unnamed).display()
}
