//! Locks between processes. The kernel lets go of a dead process's locks.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use super::lock_file::LockFile;

/// Makes a folder for this user alone, and refuses one that someone else put there.
pub fn private_folder(path: &Path) -> io::Result<()> {
    let folder = path.symlink_metadata().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        path.symlink_metadata()
    })?;
    if folder.is_dir() && folder.uid() == rustix::process::geteuid().as_raw() {
        Ok(())
    } else {
        Err(io::Error::other("it is not a folder of this user's"))
    }
}

/// Opens or makes a file that processes meet at.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// A file with no name, for a process that meets nobody.
pub fn anonymous() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("warpcc", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// A lock on a file that everyone holds only for a moment.
pub struct FileLock<'a> {
    file: &'a File,
    _instead_of_flock: Option<LockFile>,
}

impl<'a> FileLock<'a> {
    const PATIENCE: Duration = Duration::from_secs(3);

    /// Goes ahead after a while regardless, because the holder may have been suspended.
    pub fn take(file: &'a File) -> Self {
        let start = Instant::now();
        loop {
            let taken = match file.try_lock() {
                Ok(()) => Some(None),
                Err(TryLockError::WouldBlock) => None,
                Err(_) => Self::lock_beside(file).map_or(Some(None), |lock| lock.map(Some)),
            };
            if taken.is_some() || start.elapsed() >= Self::PATIENCE {
                return Self { file, _instead_of_flock: taken.flatten() };
            }
            std::thread::sleep(start.elapsed().min(Duration::from_millis(10)));
        }
    }

    fn lock_beside(file: &File) -> io::Result<Option<LockFile>> {
        let path = std::fs::canonicalize(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let mut path = path.into_os_string();
        path.push(".lock");
        LockFile::try_take(path.as_ref(), Self::PATIENCE)
    }
}

impl Drop for FileLock<'_> {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// One of a file's 2^39 independent locks. The length of the locked range names its holder.
#[derive(Clone, Copy)]
pub struct RangeLock(pub u64);

const PID_BITS: u32 = 23;

impl RangeLock {
    pub fn exists_in(file: &File) -> bool {
        Self(0).control(file, libc::F_OFD_GETLK, libc::F_WRLCK).is_ok()
    }

    /// False if another opening of the file has the lock.
    pub fn take(self, file: &File) -> io::Result<bool> {
        match self.control(file, libc::F_OFD_SETLK, libc::F_WRLCK) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            result => result.map(|_| true),
        }
    }

    pub fn leave(self, file: &File) {
        let _ = self.control(file, libc::F_OFD_SETLK, libc::F_UNLCK);
    }

    /// The process that has the lock through another opening of the file.
    pub fn holder(self, file: &File) -> Option<i32> {
        let lock = self.control(file, libc::F_OFD_GETLK, libc::F_WRLCK).ok()?;
        (i32::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_len as i32)
    }

    fn control(self, file: &File, command: i32, kind: i32) -> io::Result<libc::flock> {
        let mut lock = libc::flock {
            l_type: kind as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: ((self.0 % (1 << 39)) << PID_BITS) as i64,
            l_len: std::process::id().into(),
            l_pid: 0,
        };
        // SAFETY: both commands take a pointer to a `flock`.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
            0 => Ok(lock),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
