//! What a process can learn of the machine without naming a file.

use std::fs;

use crate::process;
use crate::task::{Refusal, Result};

/// Signals 32 and 33, which it hides from programs. make's children ignore them, and a shell's do not.
const GLIBCS_SIGNALS: u128 = 3 << 31;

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
    const INHERITED: [&str; 6] =
        ["Umask:", "Uid:", "Gid:", "Groups:", "Cpus_allowed:", "x86_Thread_features:"];
    let mut identity = fs::read("/proc/sys/kernel/random/boot_id")?;
    identity.extend(rustix::system::uname().release().to_bytes());
    identity.extend(process::cpu_features().iter().flat_map(|word| word.to_le_bytes()));
    identity.extend(fs::read("/proc/self/limits")?);
    let status = fs::read("/proc/self/status")?;
    let lines = status.split_inclusive(|&byte| byte == b'\n');
    let is_inherited = |line: &&[u8]| INHERITED.iter().any(|it| line.starts_with(it.as_bytes()));
    identity.extend(lines.clone().filter(is_inherited).flatten());
    let mask = |line: &[u8]| {
        u128::from_str_radix(str::from_utf8(line).ok()?.strip_prefix("SigIgn:")?.trim(), 16).ok()
    };
    identity.extend(lines.filter_map(mask).flat_map(|it| (it & !GLIBCS_SIGNALS).to_le_bytes()));
    Ok(identity)
}
