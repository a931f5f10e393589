//! Watches an action's system calls with ptrace, whose stops no signal can interrupt.
//!
//! Any program stops at every call, and can be let go at any time with nothing left on it. Only
//! compilers get a [filter](super::seccomp), which is far quicker but cannot be taken off.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::mem;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use warpcc_action::{Access, matches_any};

use super::calls::{self, Call, Caller};
use super::follow::{self, Launch};
use super::preload::Preload;
use super::seccomp;
use super::support::Watching;
use super::tracee::Tracee;

const OPTIONS: i32 = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACESECCOMP;
const AT_CALL: i32 = libc::SIGTRAP | 0x80;
const EVENT_STOP: i32 = 128;
const OWN_TRACEES: i32 = libc::__WALL | libc::__WNOTHREAD;

pub struct Watch<'a> {
    /// Hears of what the child and its descendants do, and nothing where ptrace is refused.
    pub observer: &'a mut (dyn FnMut(Access) + Send),
    /// The programs that are asked which variables they read.
    pub known_programs: &'a [&'a str],
    /// Those of them that get the filter.
    pub compilers: &'a [&'a str],
    pub work: &'a Path,
    pub substitute: Option<Substitute<'a>>,
}

/// Is offered the work of each compiler that a driver starts, with the observer. If it has done that
/// work, the compiler ends well before its first instruction.
pub type Substitute<'a> = &'a (dyn Fn(&Launch, &mut (dyn FnMut(Access) + Send)) -> bool + Sync);

/// A wait status, and the resources used.
pub type Ending = (i32, libc::rusage);

/// Who traces a child from its `exec` on.
pub enum Follow<'a> {
    Watch(Watch<'a>),
    /// Is given its pid, and reaps it.
    Other(&'a mut (dyn FnMut(i32) -> Ending + Send)),
}

impl<'a> Follow<'a> {
    /// Returns the work of a thread of its own, whose end lets go of whatever is still traced. The
    /// child waits for that thread. If it gives no ending, it has not reaped the child.
    pub fn prepare(
        self,
        command: &mut Command,
    ) -> io::Result<impl FnOnce() -> Option<Ending> + Send + use<'a>> {
        let (mut ours, mut theirs) = UnixStream::pair()?;
        let cwd = command.get_current_dir().map(Path::to_owned);
        // SAFETY: the hook makes only system calls.
        unsafe {
            command.pre_exec(move || {
                theirs.write_all(&libc::getpid().to_ne_bytes())?;
                theirs.read_exact(&mut [0])
            })
        };
        Ok(move || {
            let mut pid = [0; 4];
            ours.read_exact(&mut pid).ok()?;
            let root = Tracee(i32::from_ne_bytes(pid));
            let is_traced = calls::ARCH.is_some()
                && Watching::to_try() != Watching::Refused
                && root.request(libc::PTRACE_SEIZE, OPTIONS);
            ours.write_all(&[0]).ok()?;
            match (is_traced && runs_its_program(root)).then_some(self)? {
                Self::Watch(watch) => {
                    let starts_in_work = cwd.is_some_and(|cwd| cwd.starts_with(watch.work));
                    Tracer::new(watch, starts_in_work).run(root)
                }
                Self::Other(follow) => wait(0).map(|_| follow(root.0)),
            }
        })
    }
}

/// Waits for the child's `exec`. If that fails, the thread that spawned it must get to reap it.
fn runs_its_program(root: Tracee) -> bool {
    loop {
        let peek = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | OWN_TRACEES;
        // SAFETY: zeroes are a valid `siginfo_t`, and a wait fills in the status.
        let (code, status) = unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            if libc::waitid(libc::P_PID, root.0 as u32, &mut info, peek) != 0 && was_interrupted() {
                continue;
            }
            (info.si_code, info.si_status())
        };
        match (code, status >> 8) {
            (libc::CLD_TRAPPED, libc::PTRACE_EVENT_EXEC) => return true,
            (libc::CLD_TRAPPED, 0) => root.request(libc::PTRACE_CONT, status),
            (libc::CLD_TRAPPED | libc::CLD_STOPPED, _) => root.request(libc::PTRACE_CONT, 0),
            _ => return false,
        };
    }
}

fn was_interrupted() -> bool {
    io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
}

/// `None` if nothing is traced. With `WNOHANG`, thread 0 if all are running.
fn wait(flags: i32) -> Option<(Tracee, Ending)> {
    // SAFETY: zeroes are a valid `rusage`, and both pointers are to live locals.
    unsafe {
        let (mut status, mut usage) = (0, mem::zeroed());
        loop {
            match libc::wait4(-1, &mut status, flags | OWN_TRACEES, &mut usage) {
                -1 if was_interrupted() => {}
                -1 => return None,
                pid => return Some((Tracee(pid), (status, usage))),
            }
        }
    }
}

struct Tracer<'a> {
    watch: Watch<'a>,
    preload: Option<Preload>,
    /// Off once the action has a daemon, whose compilers may outlive it, or a view of its own on /proc.
    may_preload: bool,
    known_programs: u32,
    /// Programs that were told to take the filter, and threads that have shown to have it.
    compilers: HashSet<Tracee>,
    filtered: HashSet<Tracee>,
    moved: bool,
    sends_signals: bool,
    wants_to_trace: bool,
}

impl<'a> Tracer<'a> {
    fn new(watch: Watch<'a>, starts_in_work: bool) -> Self {
        let preload = Preload::new(watch.work);
        preload.iter().filter(|_| starts_in_work).for_each(Preload::stop_logging_paths);
        Self {
            watch,
            preload,
            may_preload: true,
            known_programs: 0,
            compilers: HashSet::new(),
            filtered: HashSet::new(),
            moved: false,
            sends_signals: false,
            wants_to_trace: false,
        }
    }

    fn run(mut self, root: Tracee) -> Option<Ending> {
        (self.watch.observer)(Access::Start);
        let ending = loop {
            if self.wants_to_trace && self.compilers.is_empty() {
                return None;
            }
            let Some((tracee, ending)) = wait(0) else {
                (self.watch.observer)(Access::Hidden);
                return None;
            };
            if libc::WIFSTOPPED(ending.0) {
                self.attend(tracee, ending.0);
            } else if tracee == root {
                break ending;
            } else {
                self.bury(tracee, ending.0);
            }
        };
        while let Some((tracee, (status, _))) = wait(libc::WNOHANG) {
            if tracee.0 == 0 || libc::WIFSTOPPED(status) {
                (self.watch.observer)(Access::Opaque("it leaves a process running"));
                break;
            }
            self.bury(tracee, status);
        }
        self.drain(true);
        let knows = |preload: &Preload| preload.knows_variables_of(self.known_programs);
        if !self.preload.as_ref().is_some_and(knows) {
            (self.watch.observer)(Access::AnyVariable);
        }
        Some(ending)
    }

    /// An action may end well although the machine took away one of its parts.
    fn bury(&mut self, tracee: Tracee, status: i32) {
        self.compilers.remove(&tracee);
        self.filtered.remove(&tracee);
        let is_own_doing =
            |signal| signal == libc::SIGPIPE || (signal == libc::SIGTERM && self.sends_signals);
        if libc::WIFSIGNALED(status) && !is_own_doing(libc::WTERMSIG(status)) {
            (self.watch.observer)(Access::Opaque("one of its processes was killed"));
        }
    }

    fn drain(&mut self, is_over: bool) {
        if let Some(preload) = &self.preload {
            preload.drain(is_over, self.watch.observer);
        }
    }

    fn attend(&mut self, tracee: Tracee, status: i32) {
        self.drain(false);
        let mut deliver = 0;
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, AT_CALL) if self.note_call(tracee, false) => {}
            // It stays stopped until this thread ends.
            (0, AT_CALL) => return,
            (0, signal) => deliver = signal,
            (libc::PTRACE_EVENT_SECCOMP, _) => {
                if !self.filtered.contains(&tracee)
                    && tracee.event_message() == u64::from(seccomp::MARK)
                {
                    self.filtered.insert(tracee);
                }
                self.note_call(tracee, true);
            }
            (libc::PTRACE_EVENT_EXEC, _) => self.note_program(tracee),
            (EVENT_STOP, signal) if signal != libc::SIGTRAP => {
                tracee.request(libc::PTRACE_LISTEN, 0);
                return;
            }
            _ => {}
        }
        let is_filtered = self.filtered.contains(&tracee);
        tracee.request(if is_filtered { libc::PTRACE_CONT } else { libc::PTRACE_SYSCALL }, deliver);
    }

    fn note_program(&mut self, tracee: Tracee) {
        let Ok(program) = tracee.link("exe") else { return (self.watch.observer)(Access::Hidden) };
        let name = program.file_name().unwrap_or_default();
        if !matches_any(self.watch.known_programs, name) {
            return;
        }
        let is_compiler = matches_any(self.watch.compilers, name);
        if let Some(substitute) = self.watch.substitute.filter(|_| is_compiler)
            && let Some(launch) = follow::launch(format!("/proc/{}", tracee.0).as_ref())
            && substitute(&launch, self.watch.observer)
            && tracee.end_well().is_some()
        {
            return;
        }
        self.known_programs += 1;
        let preload = self.preload.as_ref().filter(|_| self.may_preload);
        if preload.and_then(|preload| preload.inject(tracee, is_compiler)).is_some() && is_compiler
        {
            self.compilers.insert(tracee);
        }
    }

    /// False if the call has to wait until the action has been let go.
    fn note_call(&mut self, tracee: Tracee, by_filter: bool) -> bool {
        let Some(registers) = tracee.registers() else { return true };
        let is_due = by_filter || !registers.is_native || registers.is_before_call();
        let Some(call) = is_due.then(|| calls::identify(&registers)).flatten() else { return true };
        let library = self.preload.as_ref().map(|preload| preload.path.as_os_str());
        let observer = &mut |access: Access| match access {
            Access::Path { path, .. } if Some(path.as_os_str()) == library => {}
            access => (self.watch.observer)(access),
        };
        Caller { tracee, args: registers.args(), moved: self.moved, observer }.report(call);
        match call {
            Call::ChangeFolder(_) => {
                self.moved = true;
                self.preload.iter().for_each(Preload::stop_logging_paths);
            }
            Call::Signal => self.sends_signals = true,
            Call::Detach | Call::Opaque(_) => self.may_preload = false,
            Call::Trace if !by_filter => {
                (self.wants_to_trace, self.may_preload) = (true, false);
                return false;
            }
            _ => {}
        }
        true
    }
}
