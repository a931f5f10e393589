//! Small operations on command-line words, which are bytes and need not be UTF-8.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;

pub fn word(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub fn join(prefix: &str, rest: impl AsRef<OsStr>) -> OsString {
    let mut joined = OsString::from(prefix);
    joined.push(rest);
    joined
}

pub trait Word {
    fn begins(&self, prefix: &str) -> bool;
    fn after(&self, prefix: &str) -> Option<&OsStr>;
    fn has(&self, part: &str) -> bool;
}

impl Word for OsStr {
    fn begins(&self, prefix: &str) -> bool {
        self.as_bytes().starts_with(prefix.as_bytes())
    }

    fn after(&self, prefix: &str) -> Option<&OsStr> {
        self.as_bytes().strip_prefix(prefix.as_bytes()).map(word)
    }

    fn has(&self, part: &str) -> bool {
        contains(self.as_bytes(), part)
    }
}

/// For reading the options of warpcc's own programs.
pub trait Words {
    fn has(&self, flag: &str) -> bool;
    /// The last value of a flag, written as `flag value` or `flag=value`.
    fn value(&self, flag: &str) -> Option<&OsStr>;
}

impl Words for [OsString] {
    fn has(&self, flag: &str) -> bool {
        self.iter().any(|arg| arg == flag)
    }

    fn value(&self, flag: &str) -> Option<&OsStr> {
        self.iter().enumerate().rev().find_map(|(index, arg)| match arg.after(flag)? {
            rest if rest.is_empty() => self.get(index + 1).map(OsString::as_os_str),
            rest => rest.after("="),
        })
    }
}

pub fn contains(text: &[u8], part: &str) -> bool {
    memmem::find(text, part.as_bytes()).is_some()
}

pub fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    let mut done = 0;
    for start in memmem::find_iter(text, old) {
        replaced.extend_from_slice(&text[done..start]);
        replaced.extend_from_slice(new);
        done = start + old.len();
    }
    replaced.extend_from_slice(&text[done..]);
    replaced
}

/// Lines with their endings.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

pub fn file_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or(path.as_os_str())
}

/// A short name for a list of words, the same on every machine.
pub fn fingerprint<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> String {
    let mut hasher = blake3::Hasher::new();
    for word in words {
        hasher.update(word.as_bytes()).update(&[0]);
    }
    hasher.finalize().to_hex()[..16].to_owned()
}
