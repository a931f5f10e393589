//! What a file system's stat data is worth.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::{OnceLock, RwLock};

use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags, fstatfs, openat, statx};
use warpcc_action::Digest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The kernel sets a file's ctime with every change, and a folder's with every name.
    Local,
    /// As `Local` for files, but a folder's times are those of one layer.
    Overlay,
    /// A server sets the ctime, and `stat` may answer from a cache.
    Network,
    /// Nothing in it changes, but its maker chose the times.
    Image,
    /// FUSE and the rest, where times may be made up and a listing may leave names out.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Volume {
    pub kind: Kind,
    pub is_read_only: bool,
    /// Linux 6.8 is the first to give each mount a number that it never uses again.
    mount: Option<u64>,
}

impl Volume {
    /// The volume of `path`, which is on `device`. An empty path stands for `folder` itself.
    pub fn of(device: u64, folder: BorrowedFd, path: &Path) -> Self {
        static KNOWN: RwLock<Vec<(u64, Volume)>> = RwLock::new(Vec::new());
        if let Some(known) = KNOWN.read().unwrap().iter().find(|known| known.0 == device) {
            return known.1;
        }
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let found = match openat(folder, path, flags, Mode::empty()) {
            _ if path.as_os_str().is_empty() => Self::examine(folder),
            opened => opened.ok().and_then(|file| Self::examine(file.as_fd())),
        };
        KNOWN.write().unwrap().extend(found.map(|volume| (device, volume)));
        found.unwrap_or(Self { kind: Kind::Unknown, is_read_only: false, mount: None })
    }

    fn examine(file: BorrowedFd) -> Option<Self> {
        const UNIQUE_MOUNT: u32 = 0x4000;
        let system = fstatfs(file).ok()?;
        let asked = StatxFlags::from_bits_retain(UNIQUE_MOUNT);
        let found = statx(file, "", AtFlags::EMPTY_PATH, asked).ok();
        Some(Self {
            kind: kind(system.f_type as u32),
            is_read_only: system.f_flags as u64 & libc::ST_RDONLY != 0,
            mount: found.filter(|found| found.stx_mask & UNIQUE_MOUNT != 0).map(|at| at.stx_mnt_id),
        })
    }

    /// Differs for every mount, on any machine.
    pub fn mount(&self) -> Option<u64> {
        static BOOT: OnceLock<Option<u64>> = OnceLock::new();
        let read =
            || Some(Digest::of_bytes(&fs::read("/proc/sys/kernel/random/boot_id").ok()?).short());
        Some(self.mount? ^ (*BOOT.get_or_init(read))?)
    }
}

fn kind(magic: u32) -> Kind {
    match magic {
        // ext4, XFS, Btrfs, tmpfs, ZFS, F2FS, bcachefs
        0xef53 | 0x5846_5342 | 0x9123_683e | 0x0102_1994 | 0x2fc1_2fc1 | 0xf2f5_2010
        | 0xca45_1a4e => Kind::Local,
        0x794c_7630 => Kind::Overlay,
        // NFS, Lustre, GPFS, BeeGFS, Ceph
        0x6969 | 0x0bd0_0bd0 | 0x4750_4653 | 0x1983_0326 | 0x00c3_6400 => Kind::Network,
        // squashfs, EROFS, ISO 9660
        0x7371_7368 | 0xe0f5_e1e2 | 0x9660 => Kind::Image,
        _ => Kind::Unknown,
    }
}
