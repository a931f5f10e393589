//! PTX text: its header, its kernels, and the shortened form that a fatbin stores.

use std::ops::Range;

use memchr::{memchr_iter, memchr2, memmem};

use crate::{Arch, Error, Kernel, PtxVersion, Result};

/// The two directives that open every PTX file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub version: PtxVersion,
    pub target: Arch,
    /// Whether `.target` also lists `debug`.
    pub debug: bool,
}

impl Header {
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut tokens = Tokens::new(text);
        let (version, _) = read_version(&mut tokens)?;
        let missing = Error::at(tokens.position, "the PTX names no arch in a .target directive");
        if tokens.next_text() != Some(".target") {
            return Err(missing);
        }
        let (mut target, mut debug) = (None, false);
        while let Some(word) = tokens.next_text() {
            target = target.or(Arch::parse(word));
            debug |= word == "debug";
            if tokens.next_text() != Some(",") {
                break;
            }
        }
        Ok(Self { version, target: target.ok_or(missing)?, debug })
    }
}

/// `text` with another number in its `.version` directive, and nothing else changed.
pub fn with_version(text: &[u8], version: PtxVersion) -> Result<Vec<u8>> {
    let (_, number) = read_version(&mut Tokens::new(text))?;
    Ok([&text[..number.start], version.to_string().as_bytes(), &text[number.end..]].concat())
}

fn read_version(tokens: &mut Tokens<'_>) -> Result<(PtxVersion, Range<usize>)> {
    if tokens.next_text() != Some(".version") {
        return Err(Error::at(0, "the text does not start with PTX's .version directive"));
    }
    let invalid = Error::at(tokens.position, "PTX's .version directive has no number such as 8.0");
    let number = tokens.next().ok_or(invalid.clone())?;
    let version = str::from_utf8(&tokens.text[number.clone()]).ok().and_then(PtxVersion::parse);
    Ok((version.ok_or(invalid)?, number))
}

/// The kernels that `text` defines. Each one's code runs from `.entry` to its closing brace.
pub fn kernels(text: &[u8]) -> Vec<Kernel<'_>> {
    let mut tokens = Tokens::new(text);
    let mut kernels = Vec::new();
    while let Some(token) = tokens.next() {
        if &text[token.clone()] == b".entry"
            && let Some(name) = tokens.next_text()
            && tokens.skip_body()
        {
            kernels.push(Kernel { name, code: &text[token.start..tokens.position] });
        }
    }
    kernels
}

/// The directives that end with their line, and not with a semicolon or a brace.
const LINE_DIRECTIVES: [&[u8]; 5] = [b".version", b".target", b".address_size", b".file", b".loc"];

/// False if the text stops within its header, a body or a statement.
pub(crate) fn is_whole(text: &[u8]) -> bool {
    let (mut depth, mut is_open) = (0_isize, false);
    for token in Tokens::new(text) {
        match &text[token] {
            b"{" => depth += 1,
            b"}" => (depth, is_open) = (depth - 1, false),
            b";" => is_open = false,
            word => is_open |= word.starts_with(b".") && !LINE_DIRECTIVES.contains(&word),
        }
    }
    depth == 0 && !is_open && Header::parse(text).is_ok()
}

/// Whether the text is whole, and declares no code and no data.
pub(crate) fn is_blank(text: &[u8]) -> bool {
    let declares =
        |word: &[u8]| matches!(word, b".entry" | b".func" | b".global" | b".const" | b".tex");
    !Tokens::new(text).any(|token| declares(&text[token])) && is_whole(text)
}

/// Drops comments and indentation and shortens runs of blanks, as `fatbinary` 13.0 does.
pub(crate) fn minify(text: &[u8]) -> Vec<u8> {
    let mut short = Vec::with_capacity(text.len() + 1);
    let mut rest = text;
    while let [byte, ..] = *rest {
        let length = if let Some(length) = comment_length(rest) {
            length
        } else if byte == b'"' {
            let length = string_length(rest);
            short.extend_from_slice(&rest[..length]);
            length
        } else {
            let follows_blank = matches!(
                text[..text.len() - rest.len()].last(),
                None | Some(b' ' | b'\t' | b'\n' | b'\r')
            );
            if !(matches!(byte, b' ' | b'\t') && follows_blank) {
                short.push(byte);
            }
            1
        };
        rest = &rest[length..];
    }
    short
}

/// The length of the comment that `text` starts with. A line comment leaves its newline.
fn comment_length(text: &[u8]) -> Option<usize> {
    let end = match text {
        [b'/', b'/', ..] => memchr2(b'\n', b'\r', text),
        [b'/', b'*', body @ ..] => memmem::find(body, b"*/").map(|end| end + 4),
        _ => return None,
    };
    Some(end.unwrap_or(text.len()))
}

/// As in `fatbinary`, any quote after a backslash is part of the string, even after two.
fn string_length(text: &[u8]) -> usize {
    let closing = memchr_iter(b'"', text).skip(1).find(|at| text[at - 1] != b'\\');
    closing.map_or(text.len(), |at| at + 1)
}

/// Words, strings and single marks, as ranges of the text.
struct Tokens<'a> {
    text: &'a [u8],
    position: usize,
}

impl<'a> Tokens<'a> {
    fn new(text: &'a [u8]) -> Self {
        let mark = "\u{feff}".as_bytes();
        Self { text, position: if text.starts_with(mark) { mark.len() } else { 0 } }
    }

    fn next_text(&mut self) -> Option<&'a str> {
        str::from_utf8(&self.text[self.next()?]).ok()
    }

    /// Moves past a function's body. False for a declaration, which has none.
    fn skip_body(&mut self) -> bool {
        let mut depth = 0_usize;
        while let Some(token) = self.next() {
            match (&self.text[token], depth) {
                (b"{", _) => depth += 1,
                (b"}", 1) => return true,
                (b"}" | b";", 0) => return false,
                (b"}", _) => depth -= 1,
                _ => {}
            }
        }
        false
    }
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._$%".contains(byte);
        loop {
            let rest = self.text[self.position..].trim_ascii_start();
            let start = self.text.len() - rest.len();
            if let Some(length) = comment_length(rest) {
                self.position = start + length;
                continue;
            }
            let length = match rest.first()? {
                b'"' => string_length(rest),
                _ => rest.iter().take_while(in_word).count().max(1),
            };
            self.position = start + length;
            return Some(start..self.position);
        }
    }
}
