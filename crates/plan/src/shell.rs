//! Reads and writes commands as the compilers print them, for a POSIX shell.

use std::ffi::OsString;

use warpcc_base::words::word;

/// Starts text that stands in for something else, and that no backslash can be meant to precede.
pub const PLACEHOLDER: u8 = 1;

/// Outside quotes, these end a command, redirect it, or make a word a pattern.
const SPECIAL: &[u8] = b";|&<>()\n*?[{";

/// Splits text at the newlines that are outside double quotes. Only lines that `is_command` can
/// hold such quotes: a warning may have a lone one.
pub fn logical_lines(mut text: &[u8], is_command: fn(&[u8]) -> bool) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let first_newline = memchr::memchr(b'\n', text).unwrap_or(text.len());
        let end = if is_command(text) { end_of_command(text) } else { None };
        let end = end.unwrap_or(first_newline);
        lines.push(&text[..end]);
        text = text.get(end + 1..).unwrap_or_default();
    }
    lines
}

fn end_of_command(text: &[u8]) -> Option<usize> {
    let (mut quoted, mut escaped) = (false, false);
    text.iter().position(|&byte| {
        let ends = byte == b'\n' && !quoted && !escaped;
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    })
}

/// The words of a simple command, or `None` if only a shell can tell what it means.
pub fn split(line: &[u8], variable: &dyn Fn(&str) -> Vec<u8>) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    let mut current: Option<Vec<u8>> = None;
    let mut quoted = false;
    let mut rest = line;
    while let Some((&byte, tail)) = rest.split_first() {
        rest = tail;
        match byte {
            b'`' => return None,
            b'"' => {
                quoted = !quoted;
                current.get_or_insert_default();
            }
            b'\\' => {
                let (&next, tail) = rest.split_first()?;
                rest = tail;
                let current = current.get_or_insert_default();
                if quoted && !b"\"\\$`\n".contains(&next) && next != PLACEHOLDER {
                    current.push(byte);
                }
                current.extend(Some(next).filter(|next| *next != b'\n'));
            }
            b'$' => {
                let value = match take_variable(&mut rest)? {
                    "" => b"$".to_vec(),
                    name => variable(name),
                };
                if !quoted && value.iter().any(|byte| b" \t\n*?[".contains(byte)) {
                    return None;
                }
                if !value.is_empty() {
                    current.get_or_insert_default().extend(value);
                }
            }
            _ if quoted => current.get_or_insert_default().push(byte),
            b'\'' => {
                let end = memchr::memchr(b'\'', rest)?;
                current.get_or_insert_default().extend(&rest[..end]);
                rest = &rest[end + 1..];
            }
            b' ' | b'\t' => words.extend(current.take().map(|bytes| word(&bytes).to_owned())),
            _ if SPECIAL.contains(&byte) => return None,
            b'~' | b'#' if current.is_none() => return None,
            _ => current.get_or_insert_default().push(byte),
        }
    }
    words.extend(current.map(|bytes| word(&bytes).to_owned()));
    (!quoted && !words.is_empty()).then_some(words)
}

/// The name after a `$`, which is empty where the `$` is plain text.
fn take_variable<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let braced = rest.starts_with(b"{");
    let start = usize::from(braced);
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let end = start + rest[start..].iter().take_while(is_name).count();
    let is_special = rest.get(start).is_some_and(|byte| b"($?!#*@-0123456789".contains(byte));
    if is_special || (braced && rest.get(end) != Some(&b'}')) {
        return None;
    }
    let name = str::from_utf8(&rest[start..end]).ok()?;
    *rest = &rest[end + start..];
    Some(name)
}

pub fn quote(word: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in word {
        if b"\"\\$`".contains(&byte) {
            quoted.push(b'\\');
        }
        quoted.push(byte);
    }
    quoted.push(b'"');
    quoted
}

/// Like nvcc, quotes paths always and other words only where a shell needs it.
pub fn quote_if_needed(word: &[u8]) -> Vec<u8> {
    if is_plain(word) && !word.contains(&b'/') { word.to_vec() } else { quote(word) }
}

pub fn is_plain(word: &[u8]) -> bool {
    let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"._+-=,:@%/".contains(byte);
    !word.is_empty() && word.iter().all(is_safe)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn words(line: &str) -> Option<Vec<OsString>> {
        split(line.as_bytes(), &|name| if name == "TOP" { b"/top".to_vec() } else { Vec::new() })
    }

    #[test]
    fn reads_quotes_and_variables_as_a_shell_does() {
        let line = r#""$TOP/cicc" -D "A=\"x y\"" '-fPIC' a\ b "" ${TOP}x $UNSET "\$ORIGIN\n" 5$"#;
        let expected =
            ["/top/cicc", "-D", "A=\"x y\"", "-fPIC", "a b", "", "/topx", "$ORIGIN\\n", "5$"];
        assert_eq!(words(line).unwrap(), expected);
    }

    #[test]
    fn leaves_the_rest_to_a_shell() {
        for line in [
            "\"`gcc -print-prog-name=ar`\" cr",
            "a > b",
            "a $(b)",
            "a ~/b",
            "a \"b",
            "${A:-b}",
            "a *.o",
        ] {
            assert_eq!(words(line), None, "{line}");
        }
    }

    #[test]
    fn a_quoted_newline_does_not_end_a_command() {
        let text = b"a \" warning\n \"cc\" \"x\ny\"\n \"ld\"\n";
        let lines = logical_lines(text, |line| line.starts_with(b" \""));
        assert_eq!(lines, [b"a \" warning".as_slice(), b" \"cc\" \"x\ny\"", b" \"ld\""]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn printed_words_read_back(args in prop::collection::vec(prop::collection::vec(2..=255u8, 0..12), 1..6)) {
            let quoted: Vec<Vec<u8>> = args.iter().map(|arg| quote_if_needed(arg)).collect();
            let read = split(&quoted.join(&b' '), &|_| Vec::new()).unwrap();
            prop_assert_eq!(read, args.iter().map(|arg| word(arg).to_owned()).collect::<Vec<_>>());
        }

        #[test]
        fn any_text_is_read_without_panic(text in "[a\"'\\\\$`{} \n]{0,24}") {
            for line in logical_lines(text.as_bytes(), |_| true) {
                prop_assert!(split(line, &|_| Vec::new()).is_none_or(|words| !words.is_empty()));
            }
        }
    }
}
