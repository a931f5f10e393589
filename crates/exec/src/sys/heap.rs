//! The C library's allocator.

/// glibc gives each thread a heap of its own, so what one action's thread frees, the next cannot use.
pub fn share_between_threads() {
    // SAFETY: the call only sets a limit.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
