//! How a builtin gets its inputs and leaves its output. Only running one comes here; planning does not.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use warpcc_action::Printed;
use warpcc_base::Error;
use warpcc_base::words::Words;

pub type Outcome<T = Printed> = std::result::Result<T, String>;

/// The options and the inputs of a step of the usual form.
pub fn split(args: &[OsString]) -> (&[OsString], &[OsString]) {
    let end = args.iter().rposition(|arg| arg == "--").unwrap_or(args.len());
    (&args[..end], args.get(end + 1..).unwrap_or_default())
}

pub fn read(path: impl AsRef<Path>) -> Outcome<Vec<u8>> {
    std::fs::read(&path).map_err(|error| Error::io("read", path.as_ref(), error).message)
}

pub fn write(path: &OsStr, bytes: Vec<u8>) -> Outcome {
    if path == "-" {
        return Ok(Printed { stdout: bytes, stderr: Vec::new() });
    }
    std::fs::write(path, bytes)
        .map_err(|error| Error::io("write", Path::new(path), error).message)?;
    Ok(Printed::default())
}

pub fn write_output(options: &[OsString], bytes: Vec<u8>) -> Outcome {
    write(options.value("-o").ok_or("no output was named")?, bytes)
}
