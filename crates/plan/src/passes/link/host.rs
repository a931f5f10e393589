//! Objects of warpcc's own making in clang's host link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use warpcc_base::words::Word;

use warpcc_base::words::{file_name, join, lines, word};

use crate::model::{Arg, Meaning, Step};
use crate::request::Request;

/// What clang needs to compile one that suits the link.
pub fn abi_flags(banner: &[u8], request: &Request) -> Vec<OsString> {
    let target = lines(banner).find_map(|line| line.strip_prefix(b"Target: "));
    let target = target.map(|triple| join("--target=", word(triple.trim_ascii())));
    target.into_iter().chain(request.abi_args.iter().cloned()).collect()
}

/// Gives the link further files, ahead of the user's.
pub fn put_first(linker: &mut Step, files: impl IntoIterator<Item = PathBuf>) {
    let is_start_file = |arg: &Arg| file_name(Path::new(&arg.text())).has("crtbegin");
    let output = || linker.args.iter().position(|arg| arg.meaning == Meaning::Output);
    let at = linker.args.iter().position(is_start_file).or_else(output).map_or(0, |at| at + 1);
    linker.args.splice(at..at, files.into_iter().map(Arg::input));
}
