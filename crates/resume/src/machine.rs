//! What a process can learn of the machine without naming a file.

use std::fs;

use crate::process;
use crate::task::{Refusal, Result};

/// Whether this machine can resume processes, given that it lets them be traced.
pub fn check_support() -> Result<()> {
    if !cfg!(target_arch = "x86_64") {
        Refusal::passing("processes are resumed only on x86-64")
    } else if !process::can_restore_layout() {
        Refusal::passing("this kernel does not let a process's heap be put back")
    } else {
        Ok(())
    }
}

/// The boot, kernel and CPU, and what a child inherits of this process. An image does not outlive
/// the boot: reading one from a cold disk saves little.
pub fn identity() -> Result<Vec<u8>> {
    const INHERITED: [&str; 7] =
        ["Umask:", "Uid:", "Gid:", "Groups:", "SigIgn:", "Cpus_allowed:", "x86_Thread_features:"];
    let mut identity = fs::read("/proc/sys/kernel/random/boot_id")?;
    identity.extend(rustix::system::uname().release().to_bytes());
    identity.extend(process::cpu_features().iter().flat_map(|word| word.to_le_bytes()));
    identity.extend(fs::read("/proc/self/limits")?);
    let status = fs::read("/proc/self/status")?;
    let lines = status.split_inclusive(|&byte| byte == b'\n');
    let is_inherited = |line: &&[u8]| INHERITED.iter().any(|it| line.starts_with(it.as_bytes()));
    identity.extend(lines.filter(is_inherited).flatten());
    Ok(identity)
}
