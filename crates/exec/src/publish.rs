//! Puts files where the user wants them, whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tempfile::TempPath;
use warpcc_action::{Body, Contents, Error, Placement};

use crate::atomic;
use crate::sys::files;
use crate::sys::signals::{self, Hold};

/// The most links that Linux follows in one path.
pub const MAX_LINKS: usize = 40;

fn copy(contents: &mut Contents, target: &mut File) -> io::Result<()> {
    match &mut contents.body {
        Body::File(file) => io::copy(file, target).map(drop),
        Body::Bytes(bytes) => target.write_all(bytes),
    }
}

fn write_to(contents: &mut Contents, mut target: File) -> io::Result<()> {
    copy(contents, &mut target).and_then(|()| files::close(target))
}

fn write_beside(contents: &mut Contents, path: &Path) -> io::Result<TempPath> {
    let mode = if contents.executable { 0o777 } else { 0o666 };
    atomic::stage(path, mode, |file| copy(contents, file))
}

pub fn replace(mut contents: Contents, path: &Path) -> Result<(), Error> {
    let written = write_beside(&mut contents, path).and_then(|staged| Ok(staged.persist(path)?));
    written.map_err(Error::io("write", path))
}

/// Destinations are relative to `cwd`.
pub fn publish(files: Vec<(Contents, &Path, Placement)>, cwd: &Path) -> Result<(), Error> {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    let _signals = (!files.is_empty()).then(Hold::new);
    let mut renames = Vec::new();
    let mut in_place = Vec::new();
    for (mut contents, name, placement) in files {
        let Some(path) = replaceable(cwd.join(name), placement) else {
            in_place.push((contents, name));
            continue;
        };
        match write_beside(&mut contents, &path) {
            // A file may be writable although its folder is not.
            Err(error)
                if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem)
                    && path.exists() =>
            {
                in_place.push((contents, name));
            }
            staged => renames.push((staged.map_err(Error::io("write", name))?, path, name)),
        }
    }
    for (contents, name) in in_place {
        write_through(contents, cwd.join(name))?.map_err(Error::io("write", name))?;
    }
    signals::check()?;
    renames.into_iter().try_for_each(|(staged, path, name)| {
        rename(staged, &path).map_err(Error::io("write", name))
    })
}

/// A mount point, or another user's file in a sticky folder, can be written but not replaced.
fn rename(staged: TempPath, path: &Path) -> io::Result<()> {
    let Err(failure) = staged.persist(path) else { return Ok(()) };
    match Contents::open(&failure.path)? {
        Some(contents) if path.is_file() => overwrite(contents, path),
        _ => Err(failure.error),
    }
}

/// True for a free name, and for a regular file that has no other.
pub fn is_sole_name(path: &Path) -> bool {
    path.symlink_metadata().map_or(true, |file| file.is_file() && file.nlink() == 1)
}

/// The name that a new file can take. `None` where the contents must go into what is there.
fn replaceable(name: PathBuf, placement: Placement) -> Option<PathBuf> {
    let (path, old) = follow(name.clone())?;
    let takes_name = match placement {
        _ if old.as_ref().is_some_and(|old| !old.is_file()) => return None,
        Placement::Overwrite => false,
        Placement::Replace => true,
        Placement::ReplaceUnlessEmpty => old.as_ref().is_some_and(|old| old.len() > 0),
    };
    if takes_name { Some(name) } else { old.is_none_or(|old| old.nlink() == 1).then_some(path) }
}

/// Where links lead, and what is there. `None` for /dev/stdout, which is a stream even when the shell
/// has sent it to a file.
fn follow(mut path: PathBuf) -> Option<(PathBuf, Option<fs::Metadata>)> {
    for _ in 0..MAX_LINKS {
        let file = path.symlink_metadata().ok();
        if !file.as_ref().is_some_and(fs::Metadata::is_symlink) {
            return Some((path, file));
        }
        let folder = path.parent()?.canonicalize().ok()?;
        if folder.starts_with("/proc") {
            return None;
        }
        path = folder.join(fs::read_link(&path).ok()?);
    }
    None
}

fn overwrite(mut contents: Contents, path: &Path) -> io::Result<()> {
    write_to(&mut contents, File::create(path)?).inspect_err(|_| {
        // A part must not pass for the whole, under this name or another.
        let _ = File::create(path);
        let _ = fs::remove_file(path);
    })
}

/// A pipe can block for ever, so the writing is left to a thread while this one minds the signals.
fn write_through(mut contents: Contents, path: PathBuf) -> Result<io::Result<()>, Error> {
    if follow(path.clone()).and_then(|(_, file)| file).is_some_and(|file| file.is_file()) {
        return Ok(overwrite(contents, &path));
    }
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let stream = File::options().append(true).open(path);
        sender.send(stream.and_then(|stream| write_to(&mut contents, stream)))
    });
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Ok(result) => return Ok(result),
            Err(_) => signals::check()?,
        }
    }
}
