//! A file's stat data, and how much equal data proves.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Stat, StatxFlags, statat, statx};
use serde::{Deserialize, Serialize};
use warpcc_exec::sys::volume::{Kind, Volume};

const NANOS: i64 = 1_000_000_000;

/// Changes whenever the file does, once it [is settled](Self::is_settled). No call can set `changed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: (u64, u64),
    pub size: u64,
    modified: i64,
    changed: i64,
    validity: Validity,
}

/// For how long equal stamps prove equal contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Validity {
    Never,
    Process,
    Mount(u64),
    Always,
}

impl Stamp {
    /// The mode and stamp of `path`, or of `folder` if that is empty. A last link is not followed.
    #[allow(clippy::unnecessary_cast, reason = "the fields' types depend on the architecture")]
    pub fn take(folder: BorrowedFd, path: &Path) -> Option<(u32, Self)> {
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH;
        let mut file: Stat = statat(folder, path, flags).ok()?;
        let volume = Volume::of(file.st_dev as u64, folder, path);
        let mut is_fresh = true;
        if volume.kind == Kind::Network {
            let asked = flags | AtFlags::STATX_FORCE_SYNC;
            is_fresh = statx(folder, path, asked, StatxFlags::BASIC_STATS).is_ok();
            file = statat(folder, path, flags).ok()?;
        }
        let is_folder = file.st_mode & libc::S_IFMT == libc::S_IFDIR;
        let validity = match volume.kind {
            Kind::Overlay | Kind::Network | Kind::Unknown if is_folder => Validity::Never,
            Kind::Network if is_fresh => Validity::Always,
            // A ctime in whole seconds may be an image maker's choice, not the kernel's clock.
            Kind::Local | Kind::Overlay if file.st_ctime_nsec != 0 => Validity::Always,
            Kind::Local | Kind::Overlay | Kind::Image => match volume.mount() {
                Some(mount) => Validity::Mount(mount),
                None if volume.kind == Kind::Local && !volume.is_read_only => Validity::Always,
                None => Validity::Process,
            },
            Kind::Unknown if volume.is_read_only => Validity::Process,
            Kind::Network | Kind::Unknown => Validity::Never,
        };
        let nanos = |seconds: i64, nanos| seconds.wrapping_mul(NANOS).wrapping_add(nanos);
        let stamp = Self {
            inode: (file.st_dev as u64, file.st_ino as u64),
            size: file.st_size as u64,
            modified: nanos(file.st_mtime as i64, file.st_mtime_nsec as i64),
            changed: nanos(file.st_ctime as i64, file.st_ctime_nsec as i64),
            validity,
        };
        Some((file.st_mode as u32, stamp))
    }

    pub fn of(file: impl AsFd) -> Option<Self> {
        Self::take(file.as_fd(), Path::new("")).map(|(_, stamp)| stamp)
    }

    /// False while the file system's clock may not have moved since the last write, so that another
    /// write would leave the same stamp. Some file systems count in steps of two seconds.
    pub fn is_settled(&self) -> bool {
        let step = Duration::from_millis(if self.changed % NANOS == 0 { 3000 } else { 100 });
        let changed = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.changed as u64);
        self.validity != Validity::Never && changed + step < SystemTime::now()
    }

    /// Settled, and good for a later compile too.
    pub fn is_lasting(&self) -> bool {
        self.validity != Validity::Process && self.is_settled()
    }

    /// A folder's ctime changes with its mtime when names come and go, and alone when it is renamed.
    pub fn was_moved_since(&self, old: &Self) -> bool {
        self.inode != old.inode || (self.changed != old.changed && self.modified == old.modified)
    }

    pub fn second(&self) -> i64 {
        self.modified / NANOS
    }
}
