//! What /proc tells about processes and the machine.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Opens the running program even after it has been replaced.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

/// A process's state letter and its parent.
fn status(pid: i32) -> Option<(char, i32)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
}

/// Every process, with its parent.
pub fn processes() -> Vec<(i32, i32)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, status(pid)?.1))).collect()
}

/// True after Ctrl-Z, or under a debugger.
pub fn is_stopped(pid: i32) -> bool {
    status(pid).is_some_and(|(state, _)| state.eq_ignore_ascii_case(&'t'))
}

pub fn ancestors() -> Vec<i32> {
    let own = Some(std::process::id() as i32);
    std::iter::successors(own, |&pid| Some(status(pid)?.1)).skip(1).collect()
}

/// The model and features of the first processor.
pub fn cpu_description() -> Option<String> {
    const LASTING: [&str; 8] =
        ["vendor_id", "cpu family", "model", "stepping", "cache size", "flags", "Features", "CPU "];
    // The kernel describes as many processors as fit the buffer.
    let lines = BufReader::with_capacity(1024, File::open("/proc/cpuinfo").ok()?).lines();
    let first = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    Some(first.filter(|line| LASTING.iter().any(|name| line.starts_with(name))).collect())
}

/// Equal for two processes that may open each other's descriptors.
pub fn credentials(pid: impl Display) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let is_wanted =
        |line: &&str| ["Uid:", "Gid:", "CapPrm:"].iter().any(|name| line.starts_with(name));
    let users = fs::read_link(format!("/proc/{pid}/ns/user")).unwrap_or_default();
    Some(status.lines().filter(is_wanted).chain(users.to_str()).collect())
}

pub fn machine_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram * u64::from(machine.mem_unit)
}

/// This process's control groups' limit, and a number that tells the group that sets it from others.
pub fn group_memory() -> Option<(u64, u64)> {
    group_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// The tightest limit on a group or above it. A container sees its own group as the root.
fn group_limit(groups: &str, mount: &Path) -> Option<(u64, u64)> {
    let mut files = Vec::new();
    for line in groups.lines() {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        for group in Path::new(group).ancestors() {
            if controllers.is_empty() {
                files
                    .extend(["memory.max", "memory.high"].map(|name| mount.join(group).join(name)));
            } else if controllers.split(',').any(|name| name == "memory") {
                files.push(mount.join(controllers).join(group).join("memory.limit_in_bytes"));
            }
        }
    }
    let limit = |file: &Path| fs::read_to_string(file).ok()?.trim().parse().ok();
    files.iter().filter_map(|file| Some((limit(file)?, file.metadata().ok()?.ino()))).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_limit_wins_in_both_versions() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "700\n"),
            ("memory.max", "900\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        let limit = |groups| group_limit(groups, mount.path()).map(|(limit, _)| limit);
        assert_eq!(limit("0::/a/b\n"), Some(700));
        assert_eq!(limit("4:memory:/docker/1\n1:cpu:/\n"), Some(500));
        assert_eq!(limit("1:cpu:/\n"), None);
    }
}
