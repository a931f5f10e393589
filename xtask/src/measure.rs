//! The time and memory of a command with all its children.

use std::fs;
use std::io;
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const SAMPLE_PERIOD: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Seconds {
    pub cpu: f64,
    pub wall: f64,
}

pub struct Timed {
    pub succeeded: bool,
    pub seconds: Seconds,
    /// The peak of its largest process, in MB.
    pub largest_process: f64,
}

pub fn timed(command: &mut Command) -> io::Result<Timed> {
    let started = Instant::now();
    let pid = command.spawn()?.id() as libc::pid_t;
    let mut status = 0;
    // SAFETY: zeroes are a valid `rusage`, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        if libc::wait4(pid, &mut status, 0, &mut usage) < 0 {
            return Err(io::Error::last_os_error());
        }
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let cpu = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    Ok(Timed {
        succeeded: status == 0,
        seconds: Seconds { cpu, wall: started.elapsed().as_secs_f64() },
        largest_process: usage.ru_maxrss as f64 / 1024.0,
    })
}

/// Peaks of resident memory, in MB.
#[derive(Clone, Copy, Default)]
pub struct Memory {
    /// Of all our descendants together, a peer's server among them.
    pub total: f64,
    /// Of any one warpcc process.
    pub warpcc: f64,
}

/// Samples the memory of this process's descendants while `work` runs.
pub fn with_memory<T>(work: impl FnOnce() -> T) -> (T, Memory) {
    let (done, stop) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let sampler = scope.spawn(move || {
            let mut peak = Memory::default();
            while stop.recv_timeout(SAMPLE_PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
                let statuses: Vec<String> =
                    descendants().iter().map(|pid| proc_file(pid, "status")).collect();
                peak.total =
                    peak.total.max(statuses.iter().map(|status| megabytes(status, "VmRSS:")).sum());
                for status in statuses.iter().filter(|status| status.starts_with("Name:\twarpcc\n"))
                {
                    peak.warpcc = peak.warpcc.max(megabytes(status, "VmHWM:"));
                }
            }
            peak
        });
        let result = work();
        drop(done);
        (result, sampler.join().expect("the sampler does not panic"))
    })
}

/// The CPU time of a running process and of the children that it has waited for.
pub fn cpu_so_far(pid: u32) -> f64 {
    let stat = proc_file(&pid.to_string(), "stat");
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

fn descendants() -> Vec<String> {
    let mut found = vec!["self".to_owned()];
    let mut next = 0;
    while let Some(pid) = found.get(next).cloned() {
        next += 1;
        for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().map(str::to_owned));
        }
    }
    found.split_off(1)
}

/// Empty if the process has ended.
pub fn proc_file(pid: &str, name: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

pub fn megabytes(status: &str, field: &str) -> f64 {
    let kilobytes =
        status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0.0) / 1024.0
}
