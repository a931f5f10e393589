//! One child process, from start to end.
//!
//! Children stay in this process's group, so the terminal's Ctrl-Z and Ctrl-C reach them.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{mem, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use warpcc_action::{Printed, Stopper};

use super::procfs;
use super::tracer::{Ending, Follow};

pub struct Exit {
    pub status: ExitStatus,
    pub printed: Printed,
    pub cpu_time: Duration,
    pub peak_memory: u64,
}

/// Give the child's number only while it is unreaped, so that it cannot be another process's.
pub fn aim(stopper: &Stopper, pid: Option<i32>) {
    stopper.on_stop(pid.map(|pid| Box::new(move || kill_tree(pid)) as _));
}

/// Freezes each generation before looking for the next, so that none slips away by forking.
fn kill_tree(root: i32) {
    let send = |pids: &[i32], signal| {
        for pid in pids.iter().copied().filter_map(Pid::from_raw) {
            let _ = process::kill_process(pid, signal);
        }
    };
    let mut tree = Vec::new();
    let mut found = vec![root];
    while !found.is_empty() {
        send(&found, Signal::STOP);
        tree.append(&mut found);
        let processes = procfs::processes().into_iter();
        let new = processes.filter(|(pid, parent)| tree.contains(parent) && !tree.contains(pid));
        found.extend(new.map(|(pid, _)| pid));
    }
    send(&tree, Signal::KILL);
}

pub fn run(mut command: Command, stopper: &Stopper, follow: Option<Follow>) -> io::Result<Exit> {
    let (stdout, stdout_end) = io::pipe()?;
    let (stderr, stderr_end) = io::pipe()?;
    let (ended, ended_end) = io::pipe()?;
    command.stdout(Stdio::from(stdout_end)).stderr(Stdio::from(stderr_end));
    die_with_this_process(&mut command);
    let tracer = follow.map(|follow| follow.prepare(&mut command)).transpose()?;
    thread::scope(|scope| {
        let tracer =
            tracer.map(|run| thread::Builder::new().spawn_scoped(scope, run)).transpose()?;
        let waiter = thread::Builder::new().spawn_scoped(scope, move || {
            let _closes_at_the_end = ended_end;
            let pid = Pid::from_child(&command.spawn()?);
            drop(command);
            aim(stopper, Some(pid.as_raw_pid()));
            let traced = tracer.and_then(|tracer| tracer.join().expect("tracing does not panic"));
            traced.inspect(|_| aim(stopper, None)).map_or_else(|| reap(pid, stopper), Ok)
        })?;
        let printed = attend([stdout, stderr], ended.as_fd()).inspect_err(|_| stopper.stop());
        let (status, usage) = waiter.join().expect("waiting does not panic")?;
        let peak_memory = usage.ru_maxrss as u64 * 1024;
        Ok(Exit {
            status: ExitStatus::from_raw(status),
            printed: printed?,
            cpu_time: cpu_time(&usage),
            peak_memory,
        })
    })
}

fn cpu_time(usage: &libc::rusage) -> Duration {
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    time(usage.ru_utime) + time(usage.ru_stime)
}

/// Of this process, and of the children that it has waited for.
pub fn cpu_time_so_far() -> Duration {
    // SAFETY: zeroes are a valid `rusage`, and the pointer is to a live local.
    let of = |who| unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(who, &mut usage);
        cpu_time(&usage)
    };
    of(libc::RUSAGE_SELF) + of(libc::RUSAGE_CHILDREN)
}

/// How many children this process has the descriptors to run at once.
pub fn most_at_once() -> usize {
    const SPARE: u64 = 32;
    const PER_CHILD: u64 = 14;
    let limit = process::getrlimit(process::Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit.saturating_sub(SPARE) / PER_CHILD).max(1) as usize
}

fn die_with_this_process(command: &mut Command) {
    let parent = process::getpid();
    // SAFETY: the hook makes only system calls.
    unsafe {
        command.pre_exec(move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() == Some(parent) {
                Ok(())
            } else {
                Err(io::Error::from_raw_os_error(libc::ESRCH))
            }
        });
    }
}

fn reap(pid: Pid, stopper: &Stopper) -> io::Result<Ending> {
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let waited = loop {
        match retry_on_intr(|| process::waitid(WaitId::Pid(pid), without_reaping)) {
            // A tracer that has been joined may be a moment from letting go.
            Ok(Some(status)) if status.trapped() => thread::yield_now(),
            waited => break waited,
        }
    };
    aim(stopper, None);
    waited?;
    let mut status = 0;
    // SAFETY: zeroes are a valid `rusage`, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        if libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage) < 0 {
            return Err(io::Error::last_os_error());
        }
        usage
    };
    Ok((status, usage))
}

/// Collects output until the child ends. A daemon may hold the pipes open for much longer.
fn attend(pipes: [io::PipeReader; 2], ended: BorrowedFd) -> io::Result<Printed> {
    let mut texts = [Vec::new(), Vec::new()];
    let mut open = [true, true];
    for pipe in &pipes {
        rustix::io::ioctl_fionbio(pipe, true)?;
    }
    loop {
        let [stdout, stderr] = [0, 1].map(|stream| open[stream].then(|| pipes[stream].as_fd()));
        // What is closed is replaced by `ended`, whose readiness ends the loop anyway.
        let mut fds = [stdout, stderr, None]
            .map(|fd| PollFd::from_borrowed_fd(fd.unwrap_or(ended), PollFlags::IN));
        retry_on_intr(|| poll(&mut fds, None))?;
        let ready = fds.map(|fd| fd.revents());
        let over = !ready[2].is_empty();
        for stream in [0, 1] {
            if over || !ready[stream].is_empty() {
                open[stream] = (&pipes[stream]).read_to_end(&mut texts[stream]).is_err();
            }
        }
        if over {
            let [stdout, stderr] = texts;
            return Ok(Printed { stdout, stderr });
        }
    }
}
