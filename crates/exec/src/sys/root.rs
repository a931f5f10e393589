//! Makes a folder this process's root, on a machine that has been lent for one action.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::{fs, io, ptr};

use rustix::process::{chroot, getegid, geteuid};

/// These stay the machine's own.
pub const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];

/// `folder` is in the working folder. The process must have only one thread.
pub fn enter(folder: &Path) -> io::Result<()> {
    let works = |&namespaces: &i32| succeeds_in_child(|| isolate(folder, namespaces).is_ok());
    let inode = |path: &str| fs::metadata(path).map(|it| (it.dev(), it.ino()));
    match [libc::CLONE_NEWUSER | libc::CLONE_NEWNS, libc::CLONE_NEWNS].into_iter().find(works) {
        Some(namespaces) => isolate(folder, namespaces),
        // The root is the action's own, and goes when it ends.
        None if inode(".")? == inode("/")? => {
            make_way(folder)?;
            graft(folder, "/".as_ref())
        }
        None => Err(io::Error::other(
            "a worker must allow user namespaces, or make an action's input root its root",
        )),
    }
}

/// There is no way back from a namespace that turns out to be of no use.
fn succeeds_in_child(trial: impl FnOnce() -> bool) -> bool {
    // SAFETY: the process has one thread, so the child may do anything, and it never returns.
    unsafe {
        let (child, mut status) = (libc::fork(), 1);
        if child == 0 {
            libc::_exit(i32::from(!trial()));
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

fn isolate(folder: &Path, namespaces: i32) -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // SAFETY: neither kind of namespace changes the descriptors or the memory of the process.
    check(unsafe { libc::unshare(namespaces) })?;
    if namespaces & libc::CLONE_NEWUSER != 0 {
        // As root, a child keeps the same capabilities, without which it cannot be watched.
        fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
        let _ = fs::write("/proc/self/setgroups", "deny");
        fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
    }
    mount("none", "/".as_ref(), libc::MS_PRIVATE)?;
    for own in KERNEL_FOLDERS.into_iter().filter(|own| Path::new(own).exists()) {
        let target = folder.join(&own[1..]);
        fs::create_dir_all(&target)?;
        mount(own, &target, libc::MS_BIND)?;
    }
    chroot(folder)?;
    std::env::set_current_dir("/")
}

fn mount(source: &str, target: &Path, flags: libc::c_ulong) -> io::Result<()> {
    let (source, target) = (CString::new(source)?, CString::new(target.as_os_str().as_bytes())?);
    let flags = flags | libc::MS_REC;
    // SAFETY: both strings outlive the call, and these kinds of mount take no type or data.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), ptr::null(), flags, ptr::null()) })
}

fn check(result: i32) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A worker may mount its C library into the root. A mount cannot be moved, but a folder above it can.
fn make_way(folder: &Path) -> io::Result<()> {
    let aside = folder.with_extension("aside");
    fs::create_dir(&aside)?;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        let own = Path::new("/").join(&name);
        // A trial of a namespace may have left folders for the kernel's.
        if own.is_dir() && !KERNEL_FOLDERS.iter().any(|it| own == Path::new(it)) {
            let _ = fs::rename(own, aside.join(name));
        }
    }
    Ok(())
}

/// Moves what is in `from` into `to`, which may have some of the same folders, or be another mount.
fn graft(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let (from, to, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        match to.symlink_metadata() {
            Ok(there) if there.is_dir() && kind.is_dir() => graft(&from, &to)?,
            Ok(_) => {
                return Err(io::Error::other(format!("a worker has its own {}", to.display())));
            }
            Err(_) if fs::rename(&from, &to).is_ok() => {}
            Err(_) if kind.is_dir() => fs::create_dir(&to).and_then(|()| graft(&from, &to))?,
            Err(_) if kind.is_symlink() => symlink(fs::read_link(from)?, to)?,
            Err(_) => {
                fs::copy(from, &to)?;
                fs::File::open(to)?.set_modified(entry.metadata()?.modified()?)?;
            }
        }
    }
    Ok(())
}
