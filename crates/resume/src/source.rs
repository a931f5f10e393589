//! Parts a source into its head, which includes the headers, and the rest.
//!
//! The preprocessor gets it with more spaces on the blank line between the two, and on a last line.
//! Spaces on a blank line mean nothing, outside a raw string and unless a backslash joins it to another.

use std::fs;
use std::path::Path;

use memchr::memmem;

use crate::packing::PAGE;
use crate::task::{Refusal, Result};

/// Each stretch of spaces is longer than this. gcc stops counting columns there, so its line table
/// stays as it would be.
pub const LEAST_SPACES: usize = 4097;
const LEAST_SIZE: usize = 128 << 10;

/// A header beside the source that is this small, and includes nothing, is often edited with it.
const SMALL_HEADER: u64 = 32 << 10;

pub struct Source {
    text: Vec<u8>,
    head: usize,
}

impl Source {
    pub fn new(mut text: Vec<u8>, folder: &Path) -> Result<Self> {
        let Some(head) = head(&text, &|name| is_small(&folder.join(name))) else {
            return Refusal::passing("no blank line follows its includes");
        };
        if is_continued(&text) {
            return Refusal::passing("its source ends with a backslash");
        }
        text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
        if may_end_with_include(&text) {
            return Refusal::passing("its last line may be an include");
        }
        Ok(Self { text, head })
    }

    pub fn head(&self) -> &[u8] {
        &self.text[..self.head]
    }

    pub fn rest(&self) -> &[u8] {
        &self.text[self.head..]
    }

    /// With the spaces. It is the same for sources of about the same size.
    pub fn size(&self) -> usize {
        (self.text.len() + 2 * LEAST_SPACES + 3 * PAGE).next_power_of_two().max(LEAST_SIZE)
    }
}

fn is_continued(text: &[u8]) -> bool {
    let end = text.iter().rposition(|byte| *byte > b' ').map_or(0, |last| last + 1);
    text[..end].ends_with(b"\\") || text[..end].ends_with(b"??/")
}

/// gcc 9 numbers the line after an include differently if there is none.
fn may_end_with_include(text: &[u8]) -> bool {
    let start = memchr::memrchr(b'\n', &text[..text.len() - 1]).map_or(0, |end| end + 1);
    let has = |part: &&str| memmem::find(&text[start..], part.as_bytes()).is_some();
    ["include", "import", "*/"].iter().any(has) || is_continued(&text[..start])
}

fn is_small(header: &Path) -> bool {
    header.metadata().is_ok_and(|file| file.is_file() && file.len() < SMALL_HEADER)
        && fs::read(header).is_ok_and(|text| memmem::find(&text, b"include").is_none())
}

/// Where the blank line begins that follows the last include ahead of the code. Any blank line would
/// be right, so this need not know what is in a comment.
fn head(text: &[u8], is_small: &dyn Fn(&str) -> bool) -> Option<usize> {
    let (mut head, mut offset, mut has_include) = (None, 0, false);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let directive = line.trim_ascii().strip_prefix(b"#").map(<[u8]>::trim_ascii);
        let may_open_raw_string =
            ["R\"", "R\\", "R??/"].iter().any(|it| memmem::find(line, it.as_bytes()).is_some());
        if may_open_raw_string || (directive.is_none() && line.contains(&b'{')) {
            break;
        } else if let Some(name) = directive.and_then(|it| it.strip_prefix(b"include")) {
            let quoted = str::from_utf8(name).ok().and_then(|name| name.split('"').nth(1));
            has_include |= !quoted.is_some_and(is_small);
        } else if has_include && line.trim_ascii().is_empty() && !is_continued(&text[..offset]) {
            (head, has_include) = (Some(offset), false);
        }
        offset += line.len();
    }
    head
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn head_of(text: &str) -> Option<&str> {
        head(text.as_bytes(), &|name| name == "small.h").map(|end| &text[..end])
    }

    #[test]
    fn the_head_ends_after_the_last_large_header() {
        let start = "// Notes\r\n\r\n#include <a>\r\n\r\n # include \"b.h\"\r\nusing b::c;\r\n";
        let text = format!("{start}\r\n#include \"small.h\"\n\nint f() {{}}\n#include <late>\n\n");
        assert_eq!(head_of(&text), Some(start));
        assert_eq!(head_of("#include <a>\nint f() {}\n\n"), None);
    }

    #[test]
    fn no_space_goes_where_it_would_count() {
        assert_eq!(head_of("#include <a>\nauto s = R\"(\n\n)\";\n\n"), None);
        assert_eq!(head_of("#include <a>\n#define A \\ \n\n"), None);
        assert!(Source::new("#include <a>\n\nint a; \\\n".into(), ".".as_ref()).is_err());
    }

    #[test]
    fn no_line_is_added_after_an_include() {
        let takes = |end| {
            Source::new(format!("#include <a>\n\nint a{{}};\n{end}").into(), ".".as_ref()).is_ok()
        };
        assert!(["#include <b>\n\n", "#include <b>\n#endif", ""].into_iter().all(takes));
        assert!(
            !["#include <b>", "#include \\\n<b>\n", "#include <b> /*\n*/\n"].into_iter().any(takes)
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_rest_begins_with_a_blank_line(text in "(#include <a>|\n|\n|\r| |\\\\|R|\"|é|\\{){0,30}") {
            let Some(head) = head_of(&text) else { return Ok(()) };
            prop_assert!(head.ends_with('\n') && !head.trim_end().ends_with('\\'));
            prop_assert!(!head.replace("\\\n", "").contains("R\""));
            prop_assert_eq!(text[head.len()..].split('\n').next().map(str::trim), Some(""));
        }
    }
}
