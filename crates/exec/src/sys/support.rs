//! How far this system lets actions be watched.

use std::ptr;
use std::sync::OnceLock;

use super::calls;
use super::tracee::Tracee;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watching {
    /// Compilers stop only at the calls that name files.
    Filtered,
    /// The same, through `prctl`, which cannot ask the kernel to leave speculation on.
    FilteredByPrctl,
    /// Every program stops at every call.
    Unfiltered,
    Refused,
}

impl Watching {
    /// A sandbox may kill for a call that it refuses. Outside one, it does no harm to try.
    pub(super) fn to_try() -> Self {
        // SAFETY: the call takes no argument.
        if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0 {
            Self::Filtered
        } else {
            Self::here()
        }
    }

    /// Found by trying it on a forked process.
    pub fn here() -> Self {
        static FOUND: OnceLock<Watching> = OnceLock::new();
        *FOUND.get_or_init(|| {
            let mut allow = [libc::sock_filter {
                code: libc::BPF_RET as u16,
                jt: 0,
                jf: 0,
                k: libc::SECCOMP_RET_ALLOW,
            }];
            let program = libc::sock_fprog { len: 1, filter: allow.as_mut_ptr() };
            let (mode, flags) =
                (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
            let old_mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
            // SAFETY: each trial makes only system calls, and `program` outlives them.
            unsafe {
                if calls::ARCH.is_none() || !can_trace() {
                    Self::Refused
                } else if succeeds(|| libc::syscall(libc::SYS_seccomp, mode, flags, &program) == 0)
                {
                    Self::Filtered
                } else if succeeds(|| libc::prctl(libc::PR_SET_SECCOMP, old_mode, &program) == 0) {
                    Self::FilteredByPrctl
                } else {
                    Self::Unfiltered
                }
            }
        })
    }
}

fn can_trace() -> bool {
    // SAFETY: the children make only system calls, and are killed before they are reaped.
    unsafe {
        let survives = || {
            Tracee(0).request(libc::PTRACE_SEIZE, 0);
            libc::process_vm_readv(0, ptr::null(), 0, ptr::null(), 0, 0);
            true
        };
        let child = if succeeds(survives) { libc::fork() } else { -1 };
        if child == 0 {
            libc::sleep(10);
            libc::_exit(0);
        }
        if child < 0 {
            return false;
        }
        let tracee = Tracee(child);
        let is_able = tracee.request(libc::PTRACE_SEIZE, 0)
            && tracee.read(&raw const child as u64, &mut [0]).is_ok();
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, ptr::null_mut(), 0);
        is_able
    }
}

/// # Safety
/// `trial` runs in a forked process, so it may make only system calls.
unsafe fn succeeds(trial: impl FnOnce() -> bool) -> bool {
    // SAFETY: the caller vouches for the child, and the parent only waits for it.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let _ = rustix::thread::set_no_new_privs(true);
            libc::_exit(i32::from(!trial()));
        }
        let mut status = 1;
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}
