//! The virtual work folder, and patterns for names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Stands for the private work folder in paths, arguments and environment values.
///
/// An executor puts the real folder in its place when an action runs, and puts this name back into
/// whatever the action prints, so plans, cache keys and diagnostics are the same on every run.
pub const WORK: &str = "/warpcc-work";

pub fn is_work(path: impl AsRef<Path>) -> bool {
    path.as_ref().starts_with(WORK)
}

/// Names in the work folder hold nothing that any tool's option syntax could take for its own.
pub fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+".contains(&byte)
}

/// Whether a path starts here, alone or attached to a flag.
pub fn begins_path(text: &[u8], at: usize) -> bool {
    let mut words = text[..at].rsplit(|byte| b"=,:;@<> \t\n\"'\0".contains(byte));
    let before = words.next().unwrap_or_default();
    before.is_empty() || (before[0] == b'-' && !before.contains(&b'/'))
}

/// A `*` in a pattern matches anything.
pub fn matches_any(patterns: &[&str], name: &OsStr) -> bool {
    patterns.iter().any(|pattern| matches(pattern.as_bytes(), name.as_bytes()))
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match pattern {
        [] => name.is_empty(),
        [b'*', rest @ ..] => (0..=name.len()).any(|skipped| matches(rest, &name[skipped..])),
        [first, rest @ ..] => name.first() == Some(first) && matches(rest, &name[1..]),
    }
}
