//! Write, then rename: a file appears whole or not at all, and a link there is replaced.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempPath;

use crate::sys::files;

pub fn write(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    Ok(stage(path, mode, |file| file.write_all(bytes))?.persist(path)?)
}

/// Writes a temporary file in the folder of `path`, ready to be renamed to it.
pub fn stage(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".warpcc-").permissions(Permissions::from_mode(mode));
    // The library's own message would name the temporary file, which the user never asked for.
    let folder = path.parent().unwrap_or(path);
    let file = builder
        .tempfile_in(folder)
        .map_err(|error| folder.metadata().err().unwrap_or(error.kind().into()))?;
    let (mut file, staged) = file.into_parts();
    fill(&mut file).and_then(|()| files::close(file)).map(|()| staged)
}
