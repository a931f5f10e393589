//! Wakes other processes at once, through a counter in a file's first four bytes.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr;

/// Only the kernel touches the mapping, so a file that someone cuts short causes no SIGBUS.
pub struct Notifier {
    file: File,
    address: usize,
}

impl Notifier {
    pub const SIZE: usize = 4;

    pub fn new(file: &File) -> io::Result<Self> {
        let (file, access) = (file.try_clone()?, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let address = unsafe {
            libc::mmap(ptr::null_mut(), Self::SIZE, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { file, address: address as usize })
    }

    pub fn count(&self) -> u32 {
        let mut count = [0; Self::SIZE];
        let _ = self.file.read_at(&mut count, 0);
        u32::from_ne_bytes(count)
    }

    pub fn notify(&self) {
        let _ = self.file.write_at(&self.count().wrapping_add(1).to_ne_bytes(), 0);
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32);
    }

    /// Sleeps until the count is no longer `heard`, or for a second. False if the notifier is broken.
    pub fn wait(&self, heard: u32) -> bool {
        self.futex(libc::FUTEX_WAIT, heard)
            || io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
    }

    fn futex(&self, operation: i32, value: u32) -> bool {
        let limit = libc::timespec { tv_sec: 1, tv_nsec: 0 };
        // SAFETY: the address is mapped until `self` is dropped.
        unsafe { libc::syscall(libc::SYS_futex, self.address, operation, value, &limit) >= 0 }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        // SAFETY: undoes the mapping that `new` made.
        unsafe { libc::munmap(self.address as *mut _, Self::SIZE) };
    }
}
