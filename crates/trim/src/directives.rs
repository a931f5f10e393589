//! The two directives that survive preprocessing: line markers and pragmas.

use std::path::PathBuf;

/// `# 12 "file" 1 3 4`
pub(crate) struct Marker<'a> {
    pub line: u32,
    /// As written, between the quotes.
    pub file: &'a [u8],
    pub system: bool,
    pub extern_c: bool,
}

impl<'a> Marker<'a> {
    /// Reads what follows the `#`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let open = memchr::memchr(b'"', text)?;
        let close = memchr::memrchr(b'"', text).filter(|&close| close > open)?;
        let flags = &text[close + 1..];
        Some(Self {
            line: str::from_utf8(text[..open].trim_ascii()).ok()?.parse().ok()?,
            file: &text[open + 1..close],
            system: flags.contains(&b'3'),
            extern_c: flags.contains(&b'4'),
        })
    }
}

/// Undoes the escapes in a line marker's file name, which is a C string.
pub fn unescape(mut file: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(file.len());
    loop {
        let (byte, rest) = match file {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return path,
        };
        path.push(byte);
        file = rest;
    }
}

pub(crate) fn is_inside(path: &[u8], folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| {
        let folder = folder.as_os_str().as_encoded_bytes();
        path.strip_prefix(folder)
            .is_some_and(|rest| rest.starts_with(b"/") || folder.ends_with(b"/"))
    })
}

pub(crate) enum Pragma {
    /// Changes a setting from here on, so it stays whatever happens to the code around it.
    Setting,
    /// Belongs to the next declaration or statement, and shares its fate.
    Bound,
    /// Keeps the declaration that holds or follows it.
    Unknown,
    /// Can make the compiler emit any declaration of a whole region.
    Offload,
}

impl Pragma {
    /// Classifies what follows `#pragma`.
    pub fn classify(text: &[u8]) -> Self {
        let mut words = text
            .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
            .filter(|w| !w.is_empty());
        match (words.next().unwrap_or_default(), words.next().unwrap_or_default()) {
            (b"GCC" | b"clang", b"diagnostic" | b"visibility" | b"system_header")
            | (b"GCC", b"push_options" | b"pop_options" | b"target" | b"optimize")
            | (b"pack", _) => Self::Setting,
            (first, _) if first.starts_with(b"nv_diag") || first.starts_with(b"diag_") => {
                Self::Setting
            }
            (b"nv_exec_check_disable" | b"hd_warning_disable" | b"unroll" | b"nounroll", _)
            | (b"GCC", b"unroll" | b"ivdep") => Self::Bound,
            (b"omp", b"declare" | b"begin") | (b"acc", _) => Self::Offload,
            _ => Self::Unknown,
        }
    }
}
