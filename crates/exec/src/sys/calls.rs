//! The system calls that name files, and what each one means.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::c_long;
use warpcc_action::{Access, Use};

use super::tracee::{Registers, Tracee};

/// `AUDIT_ARCH_*` of the programs whose calls are in the table.
pub const ARCH: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};

/// x32 programs share x86-64's architecture but number their calls from here.
pub const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// In the upper half of the first argument, it marks the calls that `preload.c` answers for.
pub const PASS: u32 = 0x7761_7270;

/// Which arguments hold a path: `(folder descriptor, path)`.
type Name = (Option<usize>, usize);
const PLAIN: Name = (None, 0);
const AT: Name = (Some(0), 1);
#[cfg(target_arch = "x86_64")]
const SECOND: Name = (None, 1);
const SECOND_AT: Name = (Some(2), 3);

#[derive(Clone, Copy)]
pub enum Call {
    One(Name, Use),
    /// Reads or moves the first name, and replaces the second.
    Two(Name, Use, Name),
    /// The flags follow the path.
    Open(Name),
    /// The flags are behind a pointer.
    OpenHow,
    /// This argument holds flags. With `AT_EMPTY_PATH` it is `fstat`, which is of no interest.
    StatAt(u32),
    List,
    ChangeFolder(Option<Name>),
    Connect,
    Detach,
    Signal,
    Trace,
    Opaque(&'static str),
}

const LINKS: Call = Call::Opaque("it makes a symbolic link");
/// The libc crate lacks this number for arm64.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

const CALLS: &[(c_long, Call)] = &[
    (libc::SYS_openat, Call::Open(AT)),
    (libc::SYS_openat2, Call::OpenHow),
    (libc::SYS_newfstatat, Call::StatAt(3)),
    (libc::SYS_statx, Call::StatAt(2)),
    (libc::SYS_readlinkat, Call::One(AT, Use::Look)),
    (libc::SYS_faccessat, Call::One(AT, Use::Look)),
    (libc::SYS_faccessat2, Call::One(AT, Use::Look)),
    (libc::SYS_execve, Call::One(PLAIN, Use::Run)),
    (libc::SYS_execveat, Call::One(AT, Use::Run)),
    (libc::SYS_getdents64, Call::List),
    (libc::SYS_chdir, Call::ChangeFolder(Some(PLAIN))),
    (libc::SYS_fchdir, Call::ChangeFolder(None)),
    (libc::SYS_mkdirat, Call::One(AT, Use::MakeFolder)),
    (libc::SYS_mknodat, Call::One(AT, Use::Replace)),
    (libc::SYS_unlinkat, Call::One(AT, Use::Replace)),
    (libc::SYS_truncate, Call::One(PLAIN, Use::Change)),
    (libc::SYS_fchmodat, Call::One(AT, Use::Change)),
    (libc::SYS_utimensat, Call::One(AT, Use::Change)),
    (RENAMEAT, Call::Two(AT, Use::Change, SECOND_AT)),
    (libc::SYS_renameat2, Call::Two(AT, Use::Change, SECOND_AT)),
    (libc::SYS_linkat, Call::Two(AT, Use::Read, SECOND_AT)),
    (libc::SYS_symlinkat, LINKS),
    (libc::SYS_connect, Call::Connect),
    (libc::SYS_setsid, Call::Detach),
    (libc::SYS_kill, Call::Signal),
    (libc::SYS_ptrace, Call::Trace),
    (libc::SYS_io_uring_setup, Call::Opaque("it uses io_uring")),
    (libc::SYS_chroot, Call::Opaque("it changes its root folder")),
    (libc::SYS_mount, Call::Opaque("it mounts a file system")),
    (libc::SYS_setns, Call::Opaque("it enters a container")),
];

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[(c_long, Call)] = &[
    (libc::SYS_readlink, Call::One(PLAIN, Use::Look)),
    (libc::SYS_open, Call::Open(PLAIN)),
    (libc::SYS_creat, Call::One(PLAIN, Use::Replace)),
    (libc::SYS_stat, Call::One(PLAIN, Use::Measure)),
    (libc::SYS_lstat, Call::One(PLAIN, Use::Look)),
    (libc::SYS_access, Call::One(PLAIN, Use::Look)),
    (libc::SYS_getdents, Call::List),
    (libc::SYS_mkdir, Call::One(PLAIN, Use::MakeFolder)),
    (libc::SYS_mknod, Call::One(PLAIN, Use::Replace)),
    (libc::SYS_unlink, Call::One(PLAIN, Use::Replace)),
    (libc::SYS_rmdir, Call::One(PLAIN, Use::Replace)),
    (libc::SYS_chmod, Call::One(PLAIN, Use::Change)),
    (libc::SYS_rename, Call::Two(PLAIN, Use::Change, SECOND)),
    (libc::SYS_link, Call::Two(PLAIN, Use::Read, SECOND)),
    (libc::SYS_symlink, LINKS),
];

#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[(c_long, Call)] = &[];

pub fn table() -> impl Iterator<Item = &'static (c_long, Call)> {
    OLDER_CALLS.iter().chain(CALLS)
}

pub fn may_pass(number: c_long) -> bool {
    number == libc::SYS_newfstatat || number == libc::SYS_readlinkat
}

/// `None` for a call that the watch has no use for.
pub fn identify(registers: &Registers) -> Option<Call> {
    let (number, args) = (registers.number(), registers.args());
    if !registers.is_native || number >= FOREIGN_NUMBERS.into() {
        return Some(Call::Opaque("it runs a program for another architecture"));
    }
    match table().find(|(known, _)| *known == number)?.1 {
        _ if may_pass(number) && args[0] >> 32 == u64::from(PASS) => None,
        Call::StatAt(flags) if args[flags as usize] as i32 & libc::AT_EMPTY_PATH != 0 => None,
        call => Some(call),
    }
}

/// A thread that is held in a system call.
pub struct Caller<'a> {
    pub tracee: Tracee,
    pub args: [u64; 6],
    /// Some process of the action has changed its working folder.
    pub moved: bool,
    pub observer: &'a mut dyn FnMut(Access),
}

impl Caller<'_> {
    pub fn report(&mut self, call: Call) {
        let Err(error) = self.decode(call) else { return };
        // With a bad pointer or descriptor, or a dead caller, the call itself does nothing.
        if !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH | libc::ENOENT)) {
            (self.observer)(Access::Hidden);
        }
    }

    fn decode(&mut self, call: Call) -> io::Result<()> {
        match call {
            Call::One(name, how) => self.name(name, how),
            Call::Two(from, how, to) => self.name(from, how).and(self.name(to, Use::Replace)),
            Call::Open(name) => self.name(name, opening(self.args[name.1 + 1] as i32)),
            Call::OpenHow => {
                let mut flags = [0; 8];
                self.tracee.read(self.args[2], &mut flags)?;
                self.name(AT, opening(u64::from_ne_bytes(flags) as i32))
            }
            Call::StatAt(flags) => {
                let of_link = self.args[flags as usize] as i32 & libc::AT_SYMLINK_NOFOLLOW != 0;
                self.name(AT, if of_link { Use::Look } else { Use::Measure })
            }
            Call::List => self.path(Some(0), Path::new(""), Use::List),
            Call::ChangeFolder(Some(name)) => self.name(name, Use::Look),
            Call::ChangeFolder(None) | Call::Detach | Call::Signal => Ok(()),
            Call::Trace => self.decode(Call::Opaque("it traces a process")),
            Call::Connect => self.connect(),
            Call::Opaque(why) => {
                (self.observer)(Access::Opaque(why));
                Ok(())
            }
        }
    }

    fn name(&mut self, (folder, path): Name, how: Use) -> io::Result<()> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        // Most paths are short, and a short read is quicker.
        for size in [256, buffer.len()] {
            let length = self.tracee.read(self.args[path], &mut buffer[..size])?;
            if let Some(end) = memchr::memchr(0, &buffer[..length]) {
                return self.path(folder, OsStr::from_bytes(&buffer[..end]).as_ref(), how);
            }
        }
        Ok(())
    }

    fn path(&mut self, folder: Option<usize>, path: &Path, how: Use) -> io::Result<()> {
        let mut folder = folder.map(|at| self.args[at] as i32).filter(|&fd| fd != libc::AT_FDCWD);
        let mut path = path;
        if path.as_os_str().as_bytes().starts_with(b"/proc/")
            && let Ok(relative) = path.strip_prefix("/proc/self/cwd")
        {
            (folder, path) = (None, relative);
        }
        let base = match folder {
            _ if path.is_absolute() => None,
            Some(fd) => Some(self.tracee.link(&format!("fd/{fd}"))?),
            None if self.moved => Some(self.tracee.link("cwd")?),
            None => None,
        };
        (self.observer)(Access::Path { base: base.as_deref(), path, how });
        Ok(())
    }

    fn connect(&mut self) -> io::Result<()> {
        let mut address = [0; size_of::<libc::sockaddr_un>() + 1];
        let length = (self.args[2] as usize).min(address.len() - 1);
        self.tracee.read(self.args[1], &mut address[..length])?;
        let is_local = address[..2] == (libc::AF_UNIX as u16).to_ne_bytes();
        match address[2..].split(|&byte| byte == 0).next() {
            Some(path) if is_local && !path.is_empty() => {
                self.path(None, OsStr::from_bytes(path).as_ref(), Use::Connect)
            }
            _ => self.decode(Call::Opaque("it talks to a server")),
        }
    }
}

fn opening(flags: i32) -> Use {
    let has = |bits| flags & bits == bits;
    if has(libc::O_PATH) || has(libc::O_TMPFILE) {
        Use::Measure
    } else if has(libc::O_TRUNC) || has(libc::O_CREAT | libc::O_EXCL) {
        Use::Replace
    } else if has(libc::O_CREAT) || flags & libc::O_ACCMODE != libc::O_RDONLY {
        Use::Change
    } else {
        Use::Read
    }
}
