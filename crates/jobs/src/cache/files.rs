//! What is at a path, and what a file holds, as cheaply as that can be known for sure.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, fstat, open, readlinkat, statat};
use serde::{Deserialize, Serialize};

use super::store::{Kind, Store};
use crate::digest::{Digest, Encoded};
use crate::sys::procfs;

/// The digests of files this large are kept on disk.
const LARGE: u64 = 256 << 10;
const MOST_OPEN_FOLDERS: usize = 56;
const NANOS: i64 = 1_000_000_000;

/// Changes whenever the file does, once it [is settled](Self::is_settled). No call can set `changed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: (u64, u64),
    pub size: u64,
    modified: i64,
    changed: i64,
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types depend on the architecture")]
    pub fn of(file: &Stat) -> Self {
        let nanos = |seconds: i64, nanos| seconds.wrapping_mul(NANOS).wrapping_add(nanos);
        Self {
            inode: (file.st_dev as u64, file.st_ino as u64),
            size: file.st_size as u64,
            modified: nanos(file.st_mtime as i64, file.st_mtime_nsec as i64),
            changed: nanos(file.st_ctime as i64, file.st_ctime_nsec as i64),
        }
    }

    /// False while the file system's clock may not have moved since the last write, so that another
    /// write would leave the same stamp. Some file systems count in steps of two seconds.
    pub fn is_settled(&self) -> bool {
        let step = Duration::from_millis(if self.changed % NANOS == 0 { 3000 } else { 100 });
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.changed as u64) + step
            < SystemTime::now()
    }

    pub fn second(&self) -> i64 {
        self.modified / NANOS
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Absent,
    Folder(Stamp),
    Link(OsString),
    File { executable: bool, stamp: Stamp },
    Special,
}

impl Found {
    /// Does not follow a link at the end of the path.
    pub fn at(path: &Path) -> Self {
        Self::within(CWD, path)
    }

    fn within(folder: BorrowedFd, path: &Path) -> Self {
        let Ok(file) = statat(folder, path, AtFlags::SYMLINK_NOFOLLOW) else { return Self::Absent };
        match FileType::from_raw_mode(file.st_mode) {
            FileType::RegularFile => {
                Self::File { executable: file.st_mode & 0o111 != 0, stamp: Stamp::of(&file) }
            }
            FileType::Directory => Self::Folder(Stamp::of(&file)),
            FileType::Symlink => readlinkat(folder, path, Vec::new())
                .map_or(Self::Absent, |target| Self::Link(OsString::from_vec(target.into_bytes()))),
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

/// Remembers what was found while nothing has had time to change it. Jobs share most of their paths.
#[derive(Default)]
pub struct Survey {
    found: HashMap<OsString, Found>,
    /// Most of a hit's time goes on walking the same long paths, so each is walked once.
    folders: HashMap<Vec<u8>, OwnedFd>,
    /// Lists of facts that hold.
    pub confirmed: Vec<Encoded>,
}

impl Survey {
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
    digests: Mutex<HashMap<Stamp, Digest>>,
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
        if let Some(&digest) = self.digests.lock().unwrap().get(stamp) {
            return Some(digest);
        }
        let note = (stamp.size >= LARGE).then(|| Digest::of(stamp));
        let digest = note.and_then(|note| self.store.read(Kind::Digest, note)).or_else(|| {
            let digest = hash(path, stamp)?;
            note.inspect(|&note| self.store.write(Kind::Digest, note, &digest));
            Some(digest)
        })?;
        self.digests.lock().unwrap().insert(*stamp, digest);
        Some(digest)
    }
}

fn hash(path: &Path, stamp: &Stamp) -> Option<Digest> {
    let file = File::open(path).ok()?;
    let digest = Digest::of_reader(&file).ok()?;
    (Stamp::of(&fstat(&file).ok()?) == *stamp).then_some(digest)
}

/// A folder's stamp, if it is sure to change when a name is added.
pub fn telling_stamp(folder: &Path) -> Option<Stamp> {
    let Found::Folder(stamp) = Found::at(folder) else { return None };
    (stamp.is_settled() && procfs::stamps_folders(folder)).then_some(stamp)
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
