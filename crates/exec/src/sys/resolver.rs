//! Host names in a program that has its own copy of glibc.

/// Looks names up in /etc/hosts and DNS only. Any other source in nsswitch.conf is a shared library
/// for this machine's glibc, and loading it beside another glibc can crash.
pub fn use_builtin() {
    #[cfg(target_env = "gnu")]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: both are strings that live for ever.
        ONCE.call_once(|| {
            _ = unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) }
        });
    }
}
