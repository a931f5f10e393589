//! Runs a program until it replaces itself with one that the caller would rather run itself.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// All that decides what a program does, apart from what it inherits unchanged.
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    pub cwd: PathBuf,
}

pub enum Followed {
    /// It was ended before the new program's first instruction.
    Became(Launch),
    Ended(ExitStatus),
}

/// The program runs to its end if it cannot be traced, or if it has changed what a [`Launch`] does
/// not describe, such as its limits or where its output goes.
pub fn follow(mut command: Command, is_wanted: &dyn Fn(&Launch) -> bool) -> io::Result<Followed> {
    // SAFETY: the hook makes one system call.
    unsafe {
        command.pre_exec(|| {
            ptrace(libc::PTRACE_TRACEME as _, 0, 0);
            Ok(())
        })
    };
    let child = Pid::from_child(&command.spawn()?);
    let (pid, process) =
        (child.as_raw_pid(), PathBuf::from(format!("/proc/{}", child.as_raw_pid())));
    let wait = || rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    let mut at_start = None;
    while let Some((_, status)) = wait()? {
        let Some(mut signal) = status.stopping_signal() else {
            return Ok(Followed::Ended(ExitStatus::from_raw(status.as_raw())));
        };
        if at_start.is_none() && signal == libc::SIGTRAP {
            let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL;
            ptrace(libc::PTRACE_SETOPTIONS as _, pid, options);
            (at_start, signal) = (Some(inheritance(&process)), 0);
        } else if status.as_raw() >> 16 == libc::PTRACE_EVENT_EXEC {
            if let Some(launch) = launch(&process).filter(is_wanted)
                && at_start == Some(inheritance(&process))
            {
                kill_process(child, Signal::KILL)?;
                wait()?;
                return Ok(Followed::Became(launch));
            }
            signal = 0;
        }
        ptrace(libc::PTRACE_CONT as _, pid, signal);
    }
    Err(io::ErrorKind::NotFound.into())
}

fn ptrace(request: u32, pid: i32, data: i32) {
    // SAFETY: none of the requests that are made takes a pointer.
    unsafe { libc::ptrace(request as _, pid, 0usize, data as usize) };
}

pub(super) fn launch(process: &Path) -> Option<Launch> {
    let strings = |name| -> Option<Vec<Vec<u8>>> {
        let text = fs::read(process.join(name)).ok()?;
        let strings = text.split_inclusive(|&byte| byte == 0);
        Some(strings.map(|string| string[..string.len() - 1].to_vec()).collect())
    };
    let text = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let variable = |both: &Vec<u8>| {
        let (name, value) = both.split_at(memchr::memchr(b'=', both)?);
        Some((text(name), text(&value[1..])))
    };
    let cwd = fs::read_link(process.join("cwd")).ok()?;
    let args: Vec<OsString> = strings("cmdline")?.iter().map(|arg| text(arg)).collect();
    let (name, args) = args.split_first()?;
    let program = cwd.join(called_path(process)?);
    // A compiler goes by its first argument, which `exec -a` can set apart from its path.
    (Path::new(name).file_name() == program.file_name()).then_some(Launch {
        program,
        args: args.to_vec(),
        variables: strings("environ")?.iter().filter_map(variable).collect(),
        cwd,
    })
}

/// The path that was given to `execve`, with its links unresolved.
fn called_path(process: &Path) -> Option<PathBuf> {
    let vector = fs::read(process.join("auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let address = words.chunks_exact(2).find(|pair| pair[0] == libc::AT_EXECFN)?[1];
    let mut path = [0; libc::PATH_MAX as usize];
    fs::File::open(process.join("mem")).ok()?.read_at(&mut path, address).ok()?;
    Some(OsStr::from_bytes(path.split(|&byte| byte == 0).next()?).into())
}

/// Open files, namespaces, limits, the umask, identity, cores and priority.
fn inheritance(process: &Path) -> Vec<String> {
    const LASTING: [&str; 5] = ["Umask", "Uid", "Gid", "Cpus_allowed", "Seccomp"];
    let read = |name| fs::read_to_string(process.join(name)).unwrap_or_default();
    let folders = ["fd", "ns"].map(|name| fs::read_dir(process.join(name)));
    let links = folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path());
    let links = links.chain([process.join("root")]);
    let mut state: Vec<String> =
        links.map(|link| format!("{link:?} {:?}", fs::read_link(&link).ok())).collect();
    let is_lasting = |line: &&str| LASTING.iter().any(|name| line.starts_with(name));
    state.extend(read("status").lines().filter(is_lasting).map(String::from));
    let niceness =
        read("stat").rsplit(") ").next().and_then(|it| Some(it.split(' ').nth(16)?.into()));
    state.extend([read("limits"), read("cgroup")].into_iter().chain(niceness));
    state
}
