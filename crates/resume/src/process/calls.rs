//! The system calls that a process may make. Any other ends the attempt before it takes effect.

use std::ffi::OsString;
use std::ops::Range;

use super::maps::HUGE_PAGE;
use super::numbers::*;
use super::script::Script;
use crate::image::Extent;
use crate::task::Access;

/// These change only memory, which is read when the process is saved, and so need not stop it.
const OF_MEMORY: [u64; 3] = [BRK, MPROTECT, FUTEX];

const ARCH_SET_FS: u64 = 0x1002;
/// Asked by some builds of glibc, and unknown to kernels.
const ARCH_CET_STATUS: u64 = 0x3001;
const TCGETS: u64 = 0x5401;
const AUDIT_ARCH: u32 = 0xc000_003e;

pub enum Call {
    /// Its answer is in the image's name, or is one that any run might get.
    Harmless,
    /// Only for a process that will not be saved again.
    Late,
    /// Changes what the kernel keeps for the process, from a structure of this size at this argument.
    /// The argument after it, if any, asks for the old value.
    Setting(Option<(usize, usize)>),
    Open {
        path: u64,
        flags: u64,
    },
    Ask {
        path: u64,
        access: fn(OsString) -> Access,
        status: Option<u64>,
    },
    Remove {
        path: u64,
    },
    Status {
        descriptor: u64,
        status: u64,
        empty_path: Option<u64>,
    },
    /// Reaches a file's bytes other than by `read`.
    Reach {
        descriptor: u64,
    },
    /// Frees, moves or empties memory.
    Discard {
        extent: Extent,
        unmaps: bool,
    },
    /// Maps anonymous memory that could have huge pages.
    Allocate {
        length: u64,
    },
    RealPath,
    Read,
    Seek,
    Print,
    Close,
    WorkingFolder,
}

pub fn identify(number: u64, args: [u64; 6]) -> Option<Call> {
    let [first, second, third, fourth, fifth, _] = args;
    let is_here = first as i32 == libc::AT_FDCWD;
    let measure = |path, status| Call::Ask { path, access: Access::Measure, status: Some(status) };
    Some(match number {
        MUNMAP | MREMAP | MADVISE => {
            Call::Discard { extent: (first, second), unmaps: number == MUNMAP }
        }
        READ => Call::Read,
        LSEEK => Call::Seek,
        WRITE => Call::Print,
        CLOSE => Call::Close,
        GETCWD => Call::WorkingFolder,
        PREAD64 => Call::Reach { descriptor: first },
        MMAP if fourth & libc::MAP_ANONYMOUS as u64 != 0 => Call::Allocate { length: second },
        REALPATH => Call::RealPath,
        MMAP => Call::Reach { descriptor: fifth },
        OPEN => Call::Open { path: first, flags: second },
        OPENAT if is_here => Call::Open { path: second, flags: third },
        ACCESS | READLINK => Call::Ask { path: first, access: Access::Look, status: None },
        STAT | LSTAT => measure(first, second),
        NEWFSTATAT if is_here => measure(second, third),
        NEWFSTATAT if fourth & libc::AT_EMPTY_PATH as u64 != 0 => {
            Call::Status { descriptor: first, status: third, empty_path: Some(second) }
        }
        FSTAT => Call::Status { descriptor: first, status: second, empty_path: None },
        UNLINK => Call::Remove { path: first },
        RT_SIGACTION => Call::Setting(Some((1, 32))),
        RT_SIGPROCMASK => Call::Setting(Some((1, 8))),
        SIGALTSTACK => Call::Setting(Some((0, 24))),
        PRLIMIT64 if first == 0 => Call::Setting(Some((2, 16))),
        SET_TID_ADDRESS | SET_ROBUST_LIST | RSEQ => Call::Setting(None),
        ARCH_PRCTL if first == ARCH_SET_FS || first == ARCH_CET_STATUS => Call::Harmless,
        IOCTL if second == TCGETS => Call::Harmless,
        GETRANDOM
        | CLOCK_GETTIME
        | GETRUSAGE
        | TIMES
        | SYSINFO
        | GETUID
        | GETEUID
        | UNAME
        | SCHED_GETAFFINITY
        | SCHED_GET_PRIORITY_MAX
        | SCHED_GET_PRIORITY_MIN
        | SCHED_YIELD => Call::Harmless,
        GETPID | GETTID | KILL | TGKILL | RT_SIGRETURN | EXIT_GROUP => Call::Late,
        _ => return None,
    })
}

/// Makes every call stop the process, except most of those of memory, writes to files that it has opened, and reading
/// and closing the `free` descriptors. A process that `is_late` will not be saved.
pub fn hold(script: &mut Script, free: Range<u64>, is_late: bool) {
    let op = |code: u32, if_so: u64, if_not: u64, value: u64| {
        u64::from(code) | if_so << 16 | if_not << 24 | value << 32
    };
    let load = |offset| op(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, offset);
    let jump = |test, value, if_so, if_not| op(libc::BPF_JMP | test, if_so, if_not, value);
    let [allow, stop] = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_TRACE]
        .map(|it| op(libc::BPF_RET, 0, 0, it.into()));
    let kill = op(libc::BPF_RET, 0, 0, libc::SECCOMP_RET_KILL_PROCESS.into());
    let mut program = vec![load(4), jump(libc::BPF_JEQ, AUDIT_ARCH.into(), 1, 0), kill, load(0)];
    for number in OF_MEMORY.into_iter().chain(is_late.then_some(GETTID)) {
        program.extend([jump(libc::BPF_JEQ, number, 0, 1), allow]);
    }
    let argument = |index: u64| load(16 + 8 * index);
    program.extend([
        jump(libc::BPF_JEQ, MMAP, 0, 6),
        argument(3),
        jump(libc::BPF_JSET, libc::MAP_ANONYMOUS as u64, 0, 3),
        argument(1),
        jump(libc::BPF_JGE, HUGE_PAGE, 1, 0),
        allow,
        stop,
    ]);
    let if_free = [
        argument(0),
        jump(libc::BPF_JGE, free.start, 0, 2),
        jump(libc::BPF_JGE, free.end, 1, 0),
        allow,
        stop,
    ];
    for number in [READ, LSEEK, FSTAT, CLOSE] {
        program.extend([jump(libc::BPF_JEQ, number, 0, 5)].into_iter().chain(if_free));
    }
    let is_fstat = jump(libc::BPF_JSET, libc::AT_EMPTY_PATH as u64, 0, 4);
    program.extend(
        [jump(libc::BPF_JEQ, NEWFSTATAT, 0, 7), argument(3), is_fstat].into_iter().chain(if_free),
    );
    let by_argument =
        [(MADVISE, 2, libc::BPF_JEQ, libc::MADV_HUGEPAGE as u64), (WRITE, 0, libc::BPF_JGT, 2)];
    for (number, index, test, value) in by_argument {
        let is_call = jump(libc::BPF_JEQ, number, 0, 4);
        program.extend([is_call, argument(index), jump(test, value, 0, 1), allow, stop]);
    }
    program.push(stop);
    let address = script.words(&program);
    let program = script.words(&[program.len() as u64, address]);
    script.call(PRCTL, &[libc::PR_SET_NO_NEW_PRIVS as u64, 1]);
    // Without this flag some kernels slow the process down with speculation barriers.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    script.call(SECCOMP, &[libc::SECCOMP_SET_MODE_FILTER.into(), flags, program]);
}
