//! The private work folder, and the name that stands for it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memchr::memmem;
use warpcc_action::{Error, WORK, begins_path, is_plain};

use crate::sys::owner::Owner;
use crate::sys::signals::Hold;

const PREFIX: &str = "warpcc-run-";
/// How long a folder is left alone if its process cannot be seen from here.
const GRACE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// Removed on drop. Its name tells later runs whose it is. A lock would not, since other nodes
/// that share the parent folder may not see it.
pub struct WorkFolder {
    folder: tempfile::TempDir,
    _signals: Hold,
}

impl WorkFolder {
    pub fn create(temp_dir: &Path) -> Result<Self, Error> {
        let error = Error::io("make a work folder in", temp_dir);
        // A resolved path is spelled the same by tools that resolve it again.
        let parent = temp_dir.canonicalize().map_err(&error)?;
        // Tools split lists at commas and spaces, and escape other characters when they print.
        if !parent.as_os_str().as_bytes().iter().all(|&byte| byte == b'/' || is_plain(byte))
            && let Ok(folder) = Self::create_in(Path::new("/tmp"))
        {
            return Ok(folder);
        }
        Self::create_in(&parent).map_err(error)
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let signals = Hold::new();
        sweep(parent);
        let folder = tempfile::Builder::new()
            .prefix(&format!("{PREFIX}{}-", Owner::this_process().name()))
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        Ok(Self { folder, _signals: signals })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where a path of the plan really is.
    pub fn locate(&self, path: &Path, cwd: &Path) -> PathBuf {
        path.strip_prefix(WORK).map_or_else(|_| cwd.join(path), |name| self.path().join(name))
    }

    /// Where a work file goes, with its folder made and any earlier version removed.
    pub fn make_room(&self, file: &Path) -> Result<PathBuf, Error> {
        let path = self.locate(file, self.path());
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(Error::io("make", folder))?;
        }
        let _ = fs::remove_file(&path);
        Ok(path)
    }

    /// Puts the real folder in the place of [`WORK`].
    pub fn expand(&self, text: &OsStr) -> OsString {
        let text = text.as_bytes();
        let places = memmem::find_iter(text, WORK).filter(|&at| names_work(text, at));
        OsString::from_vec(splice(text, places, WORK.len(), self.path().as_os_str().as_bytes()))
    }

    /// Puts [`WORK`] in the place of the real folder.
    pub fn scrub(&self, text: &[u8]) -> Vec<u8> {
        let real = self.path().as_os_str().as_bytes();
        splice(text, memmem::find_iter(text, real), real.len(), WORK.as_bytes())
    }
}

/// False for a user's own `/home/me/warpcc-work/a.cu` or `/warpcc-workshop`.
fn names_work(text: &[u8], at: usize) -> bool {
    begins_path(text, at) && !text.get(at + WORK.len()).copied().is_some_and(is_plain)
}

fn splice(text: &[u8], places: impl Iterator<Item = usize>, length: usize, new: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(text.len());
    let mut done = 0;
    for at in places {
        result.extend_from_slice(&text[done..at]);
        result.extend_from_slice(new);
        done = at + length;
    }
    result.extend_from_slice(&text[done..]);
    result
}

/// Removes the folders of this user's processes that were killed.
fn sweep(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_old = |folder: fs::Metadata| {
            folder.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > GRACE))
        };
        if let Some(owner) = name.to_str().and_then(|name| Owner::parse(name.strip_prefix(PREFIX)?))
            && let Ok(folder) = entry.metadata()
            && folder.is_dir()
            && folder.uid() == user
            && owner.is_alive().map_or_else(|| is_old(folder), |is_alive| !is_alive)
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_work_folder_itself_is_replaced() {
        let parent = tempfile::tempdir().unwrap();
        let work = WorkFolder::create(parent.path()).unwrap();
        for text in ["/warpcc-work", "-I/warpcc-work/a", "a=/warpcc-work/a,b=/warpcc-work/b"] {
            let expanded = work.expand(text.as_ref());
            assert_eq!(expanded, *text.replace(WORK, work.path().to_str().unwrap()));
            assert_eq!(work.scrub(expanded.as_bytes()), text.as_bytes());
        }
        for text in ["/me/warpcc-work/a", "-I/me/warpcc-work", "a/warpcc-work", "/warpcc-works"] {
            assert_eq!(work.expand(text.as_ref()), text);
        }
    }
}
