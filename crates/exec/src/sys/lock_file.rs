//! A lock that is a file's existence. It holds between nodes, and where `flock` is refused.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::owner::Owner;

pub struct LockFile {
    path: PathBuf,
    file: File,
}

impl LockFile {
    /// `None` while another has it. A holder that is dead, or has not renewed it for the length of
    /// `lease`, loses it.
    pub fn try_take(path: &Path, lease: Duration) -> io::Result<Option<Self>> {
        if is_abandoned(path, lease) == Some(true) {
            clear(path, lease);
        }
        let mut file = match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        let name = Owner::this_process().name();
        let written = file.write_all(name.as_bytes());
        written.inspect_err(|_| _ = fs::remove_file(path))?;
        Ok(Some(Self { path: path.to_owned(), file }))
    }

    pub fn renew(&self) {
        let _ = self.file.set_modified(SystemTime::now());
    }

    /// False if another has taken it over.
    pub fn is_held(&self) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|name| name == Owner::this_process().name())
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if self.is_held() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// One at a time, or the second to see an abandoned lock would remove the first one's new lock.
fn clear(path: &Path, lease: Duration) {
    let guard = path.with_extension("clearing");
    if File::create_new(&guard).is_ok() {
        if is_abandoned(path, lease) == Some(true) {
            let _ = fs::remove_file(path);
        }
    } else if is_abandoned(&guard, lease) != Some(true) {
        return;
    }
    let _ = fs::remove_file(guard);
}

fn is_abandoned(path: &Path, lease: Duration) -> Option<bool> {
    // Only opening it makes NFS ask the server.
    let (mut file, mut name) = (File::open(path).ok()?, String::new());
    let _ = file.read_to_string(&mut name);
    let is_dead = Owner::parse(&name).and_then(Owner::is_alive) == Some(false);
    let renewed = file.metadata().ok()?.modified().ok()?;
    let is_silent = renewed.elapsed().unwrap_or_else(|ahead| ahead.duration()) > lease;
    // The holder may have let go and ended since the file was opened.
    Some((is_dead || is_silent) && fs::read_to_string(path).ok()? == name)
}
