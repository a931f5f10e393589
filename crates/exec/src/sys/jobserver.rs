//! Opens the pipe that make keeps its tokens in.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::procfs;

/// The opening is this process's own, so that it can be non-blocking without changing make's.
pub fn open(path: impl AsRef<Path>) -> Option<File> {
    path.as_ref().metadata().ok().filter(|file| file.file_type().is_fifo())?;
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
}

/// The pipe with these two descriptors. make closes them for a recipe that it does not take for
/// recursive, and then only make itself has them.
pub fn open_inherited(ends: [u32; 2]) -> Option<File> {
    let of_process = |pid: i32| {
        let ends = ends.map(|end| format!("/proc/{pid}/fd/{end}"));
        let [read, write] =
            ends.each_ref().map(|end| fs::metadata(end).ok().map(|it| (it.dev(), it.ino())));
        (read == write).then(|| open(&ends[0]))?
    };
    let is_make = |pid: &i32| {
        fs::read(format!("/proc/{pid}/comm"))
            .is_ok_and(|name| matches!(&*name, b"make\n" | b"gmake\n"))
    };
    of_process(std::process::id() as i32)
        .or_else(|| of_process(procfs::ancestors().into_iter().find(is_make)?))
}
