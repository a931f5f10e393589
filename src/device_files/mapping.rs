//! Maps files, so that only the pages which are read cost anything.

use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use warpcc_driver::{Error, Result};

pub fn map(path: &Path) -> Result<Mmap> {
    let unreadable = |error| Error::io("read", path, error);
    // Opening a FIFO would wait for a writer.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(Error::io("read", path, "it is not a regular file"));
    }
    File::open(path).and_then(|file| map_file(&file)).map_err(unreadable)
}

pub fn map_file(file: &File) -> std::io::Result<Mmap> {
    // SAFETY: the mapping is only read. As with a linker, the file must not change meanwhile.
    unsafe { Mmap::map(file) }
}
