//! Failed writes that the standard library does not report.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;

/// NFS tells of a full disk or quota only here, and dropping a file would ignore it.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor was the file's own, and is not used again.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// `ulimit -f`, in bytes.
pub fn size_limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Fsize).current.unwrap_or(u64::MAX)
}
