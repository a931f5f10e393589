//! Names a process for others to read, which may be on other nodes or in other containers.

use std::fs;
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use warpcc_action::Digest;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// Stands for the process table: a boot and a pid namespace. Zero if it is unknown.
    pub table: u64,
    pub pid: i32,
}

impl Owner {
    pub fn this_process() -> Self {
        static TABLE: OnceLock<Option<u64>> = OnceLock::new();
        let table = TABLE.get_or_init(|| {
            let boot = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
            let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
            Some(Digest::of(&(boot, namespace.as_os_str())).short())
        });
        Self { table: table.unwrap_or_default(), pid: std::process::id() as i32 }
    }

    /// `None` if this process cannot see it.
    pub fn is_alive(self) -> Option<bool> {
        let is_visible = self.table != 0 && self.table == Self::this_process().table;
        let pid = Pid::from_raw(self.pid.max(0)).filter(|_| is_visible)?;
        Some(test_kill_process(pid) != Err(Errno::SRCH))
    }

    pub fn name(self) -> String {
        format!("{:016x}-{:06x}", self.table, self.pid)
    }

    /// Reads a text that starts with a [name](Self::name).
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let table = u64::from_str_radix(parts.next()?, 16).ok()?;
        Some(Self { table, pid: i32::from_str_radix(parts.next()?, 16).ok()? })
    }
}
