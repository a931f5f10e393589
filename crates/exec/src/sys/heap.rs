//! The C library's allocator.

/// glibc gives each thread a heap of its own, and hands large blocks back to the kernel, so what one
/// action's thread frees, the next cannot use.
pub fn share_between_threads() {
    // SAFETY: the calls only set limits.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}
