//! Arguments that come from files and environment variables, split as each compiler splits them.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use warpcc_base::words::{contains, word};
use warpcc_base::{Error, Result};

use super::table::{Flag, Row};
use crate::request::Dialect;
use crate::tokens::tokenize;

/// For all the response files of one command together.
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_DEPTH: usize = 64;

pub struct Expander<'a> {
    dialect: Dialect,
    rows: &'a [Row<'a>],
    cwd: &'a Path,
    open: Vec<PathBuf>,
    bytes_read: u64,
    files_read: usize,
    /// Whether a file was read that the compiler could not read again.
    pub drained_pipe: bool,
}

impl<'a> Expander<'a> {
    pub fn new(dialect: Dialect, rows: &'a [Row<'a>], cwd: &'a Path) -> Self {
        Self {
            dialect,
            rows,
            cwd,
            open: Vec::new(),
            bytes_read: 0,
            files_read: 0,
            drained_pipe: false,
        }
    }

    pub fn expand(&mut self, args: &[OsString], expanded: &mut Vec<OsString>) -> Result<()> {
        for token in tokenize(args, self.rows) {
            match (token.flag, self.dialect) {
                // For nvcc a comma separates files, unless it is part of a real file's name.
                (Flag::ResponseFile, _) if self.cwd.join(token.value).exists() => {
                    self.include(token.value, expanded)?;
                }
                (Flag::ResponseFile, Dialect::Nvcc) => {
                    for file in split_list(token.value) {
                        self.include(&file, expanded)?;
                    }
                }
                _ => expanded.extend_from_slice(token.words),
            }
        }
        Ok(())
    }

    fn include(&mut self, file: &OsStr, expanded: &mut Vec<OsString>) -> Result<()> {
        let name = Path::new(file);
        let path = self.cwd.join(name);
        let identity = path.canonicalize().unwrap_or(path);
        let refuse = |why: &str| Error::new(format!("response file {} {why}", name.display()));
        if self.open.contains(&identity) {
            return Err(refuse("includes itself"));
        }
        let mut text = Vec::new();
        std::fs::File::open(self.cwd.join(name))
            .and_then(|file| file.take(MAX_BYTES + 1 - self.bytes_read).read_to_end(&mut text))
            .map_err(|error| Error::io("read response file", name, error))?;
        self.bytes_read += text.len() as u64;
        self.files_read += 1;
        self.drained_pipe |= !identity.is_file();
        if self.bytes_read > MAX_BYTES
            || self.files_read > MAX_FILES
            || self.open.len() >= MAX_DEPTH
        {
            return Err(refuse(&format!(
                "goes past the limit of {} MB, {MAX_FILES} files or {MAX_DEPTH} levels",
                MAX_BYTES >> 20
            )));
        }
        if let Some(decoded) = from_utf16(&text).filter(|_| self.dialect == Dialect::Clang) {
            text = decoded.ok_or_else(|| refuse("is not valid UTF-16"))?.into_bytes();
        }
        if contains(&text, "\0") {
            return Err(refuse("holds NUL bytes").hint("if it is UTF-16, save it as UTF-8"));
        }
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let args = match self.dialect {
            Dialect::Clang => split_gnu(text),
            Dialect::Nvcc => split_options_file(text),
        };
        self.open.push(identity);
        self.expand(&args, expanded)?;
        self.open.pop();
        Ok(())
    }
}

/// None without a byte-order mark.
fn from_utf16(text: &[u8]) -> Option<Option<String>> {
    let unit = match text {
        [0xFF, 0xFE, ..] => u16::from_le_bytes,
        [0xFE, 0xFF, ..] => u16::from_be_bytes,
        _ => return None,
    };
    let units: Option<Vec<u16>> =
        text.chunks(2).map(|pair| pair.try_into().ok().map(unit)).collect();
    Some(units.and_then(|units| String::from_utf16(&units).ok()))
}

#[derive(Default)]
struct Splitter {
    words: Vec<OsString>,
    current: Vec<u8>,
}

impl Splitter {
    fn end_word(&mut self) {
        if !self.current.is_empty() {
            self.words.push(word(&self.current).to_owned());
            self.current.clear();
        }
    }

    fn finish(mut self) -> Vec<OsString> {
        self.end_word();
        self.words
    }
}

/// clang's rules, and the linkers': either quote groups, and a backslash protects any byte.
pub fn split_gnu(text: &[u8]) -> Vec<OsString> {
    let mut splitter = Splitter::default();
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => splitter.current.push(bytes.next().unwrap_or(byte)),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote.is_none() && byte.is_ascii_whitespace() => splitter.end_word(),
            _ => splitter.current.push(byte),
        }
    }
    splitter.finish()
}

/// nvcc's rules: one level of backslashes goes, and then each double quote that none protects.
fn split_options_file(text: &[u8]) -> Vec<OsString> {
    let mut splitter = Splitter::default();
    let mut quoted = false;
    let mut bytes = text.iter().copied();
    while let Some(first) = bytes.next() {
        let escaped = first == b'\\';
        let byte = if escaped { bytes.next().unwrap_or(first) } else { first };
        match byte {
            b'"' => {
                quoted ^= !escaped;
                if splitter.current.last() == Some(&b'\\') {
                    splitter.current.push(byte);
                }
            }
            _ if byte.is_ascii_whitespace() && !quoted && !escaped => splitter.end_word(),
            _ => splitter.current.push(byte),
        }
    }
    splitter.finish()
}

/// `NVCC_PREPEND_FLAGS` and `NVCC_APPEND_FLAGS`: double quotes group, and stay in the word.
pub fn split_variable(text: &OsStr) -> Vec<OsString> {
    split_outside_quotes(text, |byte| byte.is_ascii_whitespace(), true)
}

/// One of nvcc's comma-separated lists.
pub fn split_list(text: &OsStr) -> Vec<OsString> {
    split_outside_quotes(text, |byte| byte == b',', false)
}

fn split_outside_quotes(
    text: &OsStr,
    separates: fn(u8) -> bool,
    keep_marks: bool,
) -> Vec<OsString> {
    let mut splitter = Splitter::default();
    let mut quoted = false;
    let mut bytes = text.as_encoded_bytes().iter().copied();
    while let Some(byte) = bytes.next() {
        if separates(byte) && !quoted {
            splitter.end_word();
            continue;
        }
        if keep_marks || !matches!(byte, b'"' | b'\\') {
            splitter.current.push(byte);
        }
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => splitter.current.extend(bytes.next()),
            _ => {}
        }
    }
    splitter.finish()
}
