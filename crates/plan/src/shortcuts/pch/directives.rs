//! Tells a file's directives from its code, without evaluating anything.

use memchr::{memchr, memmem};

const BOM: &[u8] = b"\xef\xbb\xbf";

/// A logical line that is not blank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// The directive's name and what follows it. `None` for code.
    pub directive: Option<(&'a [u8], &'a [u8])>,
    /// The offsets of its first token, and of the next line.
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Include<'a> {
    pub name: &'a [u8],
    pub quoted: bool,
}

/// What keeps a second inclusion of a header from having any effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard<'a> {
    Once,
    Macro(&'a [u8]),
}

pub fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut at = if text.starts_with(BOM) { BOM.len() } else { 0 };
    std::iter::from_fn(move || {
        let start = skip_blanks(text, at);
        let first = *text.get(start)?;
        at = line_end(text, start);
        let directive = (first == b'#').then(|| {
            let (name, rest) = split_word(text[start + 1..at].trim_ascii_start());
            (name, rest.trim_ascii())
        });
        Some(Line { directive, start, end: at })
    })
}

impl<'a> Line<'a> {
    pub fn is(&self, wanted: &str) -> bool {
        self.directive.is_some_and(|(name, _)| name == wanted.as_bytes())
    }

    fn argument(&self, wanted: &str) -> Option<&'a [u8]> {
        self.directive.filter(|_| self.is(wanted)).map(|(_, rest)| rest)
    }

    pub fn is_pragma_once(&self) -> bool {
        self.argument("pragma").and_then(sole_word) == Some(b"once")
    }

    /// Only where the name is written out, and nothing but comments follows.
    pub fn include(&self) -> Option<Include<'a>> {
        let (&open, rest) = self.argument("include")?.split_first()?;
        let quoted = match open {
            b'"' => true,
            b'<' => false,
            _ => return None,
        };
        let (name, after) = rest.split_at(memchr(if quoted { b'"' } else { b'>' }, rest)?);
        (!name.is_empty() && can_be_quoted(name) && is_blank(&after[1..]))
            .then_some(Include { name, quoted })
    }
}

/// Whether a name means the same between quotes, between angle brackets and in a depfile.
pub fn can_be_quoted(name: &[u8]) -> bool {
    !name.iter().any(|byte| b"\"<>\\?".contains(byte) || byte.is_ascii_control())
}

pub fn guard(text: &[u8]) -> Option<Guard<'_>> {
    let mut rest = lines(text);
    let first = rest.next()?;
    if first.is_pragma_once() {
        return Some(Guard::Once);
    }
    let name = sole_word(first.argument("ifndef")?)?;
    if split_word(rest.next()?.argument("define")?).0 != name {
        return None;
    }
    let mut depth = 1;
    while depth > 0 {
        match rest.next()?.directive.unwrap_or_default().0 {
            b"if" | b"ifdef" | b"ifndef" => depth += 1,
            b"endif" => depth -= 1,
            other if depth == 1 && other.starts_with(b"el") => return None,
            _ => {}
        }
    }
    rest.next().is_none().then_some(Guard::Macro(name))
}

/// Whether clang would read this text without a remark, and split it into the same lines.
pub fn is_unremarkable(text: &[u8]) -> bool {
    let count = |part: &str| memmem::find_iter(text, part).count();
    let is_spliced = |line: &[u8]| line.trim_ascii_end().ends_with(b"\\");
    str::from_utf8(text).is_ok()
        && count("\0") + count("??") == 0
        && count("\r") == count("\r\n")
        && count("/*") == count("*/")
        && !text.split(|&byte| byte == b'\n').any(is_spliced)
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|&&byte| is_word(byte)).count())
}

fn sole_word(text: &[u8]) -> Option<&[u8]> {
    let (word, rest) = split_word(text);
    (!word.is_empty() && is_blank(rest)).then_some(word)
}

fn is_blank(text: &[u8]) -> bool {
    skip_blanks(text, 0) == text.len()
}

fn skip_blanks(text: &[u8], mut at: usize) -> usize {
    while let Some(byte) = text.get(at) {
        at = match comment_end(text, at) {
            Some(end) => end,
            None if byte.is_ascii_whitespace() => at + 1,
            None => break,
        };
    }
    at
}

/// A line comment ends before its line feed.
fn comment_end(text: &[u8], at: usize) -> Option<usize> {
    match text[at..] {
        [b'/', b'*', ..] => memmem::find(&text[at + 2..], b"*/").map(|end| at + end + 4),
        [b'/', b'/', ..] => {
            let mut ends = memchr::memchr_iter(b'\n', &text[at..]).map(|end| at + end);
            Some(ends.find(|&end| !is_spliced(text, end)).unwrap_or(text.len()))
        }
        _ => None,
    }
}

fn is_spliced(text: &[u8], line_feed: usize) -> bool {
    matches!(text[..line_feed], [.., b'\\'] | [.., b'\\', b'\r'])
}

fn line_end(text: &[u8], mut at: usize) -> usize {
    while let Some(&byte) = text.get(at) {
        if byte == b'\n' && !is_spliced(text, at) {
            return at + 1;
        }
        at = piece_end(text, at);
    }
    text.len()
}

/// The end of the comment or literal that starts here, or else of the byte.
fn piece_end(text: &[u8], at: usize) -> usize {
    match text[at] {
        b'/' => comment_end(text, at).unwrap_or(at + 1),
        b'"' if text[..at].ends_with(b"R") => raw_string_end(text, at),
        b'\'' if is_digit_separator(text, at) => at + 1,
        b'"' | b'\'' => literal_end(text, at),
        _ => at + 1,
    }
}

fn is_digit_separator(text: &[u8], at: usize) -> bool {
    let before = text[..at].iter().rev().take(80);
    before
        .take_while(|&&byte| is_word(byte) || byte == b'\'')
        .last()
        .is_some_and(u8::is_ascii_digit)
}

/// An unclosed literal ends with its line.
fn literal_end(text: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'\n' if !is_spliced(text, at) => return at,
            b'\\' => at += 2,
            _ if byte == text[start] => return at + 1,
            _ => at += 1,
        }
    }
    text.len()
}

fn raw_string_end(text: &[u8], start: usize) -> usize {
    let body = &text[start + 1..];
    let Some(length) = body.iter().take(17).position(|&byte| byte == b'(') else {
        return literal_end(text, start);
    };
    let close = [b")", &body[..length], b"\""].concat();
    memmem::find(body, &close).map_or(text.len(), |end| start + 1 + end + close.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn includes_are_found_among_comments() {
        let text = b"\xef\xbb\xbf/* a\n#include <no> */ # include <a> // b\r\n#include\"c\"\n#include <d> e";
        let found: Vec<_> = lines(text).map(|line| line.include()).collect();
        let include = |name, quoted| Some(Include { name, quoted });
        assert_eq!(found, [include(b"a", false), include(b"c", true), None]);
    }

    #[test]
    fn a_guard_encloses_the_whole_file() {
        let guarded = |body: &str, after: &str| {
            let text = format!("// c\n#ifndef G\n#define G\n{body}\n#endif /* G */\n{after}");
            guard(text.as_bytes()) == Some(Guard::Macro(b"G"))
        };
        assert!(guarded("#if A\n#else\n#endif\nint n = 1'0; /*\n#endif */", "// c"));
        assert!(guarded("auto s = R\"x(\n#endif\n)x\"; char c = '\"';", ""));
        assert!(!guarded("", "int after;"));
        assert!(!guarded("#else", ""));
        assert!(!guarded("#endif\n#if 1", ""));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lines_advance_through_any_text(text in r#"(#|include|<|>|"|'|R"|\(|/|\*|\\|\n|\r|1| |é){0,40}"#) {
            let mut done = 0;
            for line in lines(text.as_bytes()) {
                prop_assert!(done <= line.start && line.start < line.end && line.end <= text.len());
                done = line.end;
                line.include();
            }
            guard(text.as_bytes());
        }
    }
}
