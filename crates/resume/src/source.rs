//! Finds where a file can be parted into a head, which includes headers, and the rest.
//!
//! The preprocessor gets it with more spaces on the blank line between the two. Spaces on a blank line
//! mean nothing, outside a raw string and unless a backslash joins it to another.

use std::fs;
use std::ops::Range;
use std::path::Path;

use memchr::memmem;

use crate::packing::PAGE;
use crate::task::{Refusal, Result};

/// Each stretch of spaces is longer than this. gcc stops counting columns there, so its line table
/// stays as it would be.
pub const LEAST_SPACES: usize = 4097;
/// Nor does a line within this width change the table. gcc can misnumber the lines after a long one.
const SHORT_LINE: usize = 76;
const INCLUDE: &[u8] = b"#include \"";
const LEAST_SIZE: usize = 128 << 10;

/// A header beside the source that is this small is the source's own, and often edited with it.
const SMALL_HEADER: u64 = 32 << 10;
const MOST_CUTS: usize = 200;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Source {
    /// As it is on disk.
    pub text: Vec<u8>,
    /// In order. There is at least one.
    pub cuts: Vec<Cut>,
}

pub struct Cut {
    pub offset: usize,
    /// Where the head's last include names its header, if that line has nothing else.
    pub header: Option<Range<usize>>,
}

impl Source {
    pub fn new(text: Vec<u8>, folder: &Path) -> Result<Self> {
        let is_leaf = |text: Vec<u8>| memmem::find(&text, b"include").is_none();
        let cuts = cuts(&text, &|name| read_small(&folder.join(name)).is_some_and(is_leaf));
        if cuts.is_empty() {
            Refusal::passing("no blank line follows its includes")
        } else if is_continued(&text) {
            Refusal::passing("its source ends with a backslash")
        } else if may_end_with_include(&text) {
            Refusal::passing("its last line may be an include")
        } else {
            Ok(Self { text, cuts })
        }
    }

    /// With the spaces. It is the same for sources of about the same size.
    pub fn size(&self) -> usize {
        (self.text.len() + 2 * LEAST_SPACES + 4 * PAGE).next_power_of_two().max(LEAST_SIZE)
    }
}

pub fn read_small(header: &Path) -> Option<Vec<u8>> {
    header.metadata().ok().filter(|file| file.is_file() && file.len() < SMALL_HEADER)?;
    fs::read(header).ok()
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

/// The first blank line after each include that is ahead of the code. Any short one would be right, so
/// this need not know what is in a comment.
fn cuts(text: &[u8], is_leaf: &dyn Fn(&str) -> bool) -> Vec<Cut> {
    let (mut cuts, mut last_include) = (Vec::new(), None);
    let mut offset = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    for line in text[offset..].split_inclusive(|&byte| byte == b'\n') {
        let directive = line.trim_ascii().strip_prefix(b"#").map(<[u8]>::trim_ascii);
        let may_open_raw_string =
            ["R\"", "R\\", "R??/"].iter().any(|it| memmem::find(line, it.as_bytes()).is_some());
        let is_code = directive.is_none() && line.contains(&b'{');
        if may_open_raw_string || is_code || cuts.len() == MOST_CUTS {
            break;
        } else if let Some(rest) = directive.and_then(|it| it.strip_prefix(b"include")) {
            let quoted = str::from_utf8(rest).ok().and_then(|rest| rest.split('"').nth(1));
            if !quoted.is_some_and(is_leaf) {
                let start = offset + INCLUDE.len();
                let name = plain_name(line).filter(|_| !is_continued(&text[..offset]));
                last_include = Some(name.map(|name| start..start + name.len()));
            }
        } else if last_include.is_some()
            && line.len() < SHORT_LINE
            && line.trim_ascii().is_empty()
            && !is_continued(&text[..offset])
        {
            cuts.extend(last_include.take().map(|header| Cut { offset, header }));
        }
        offset += line.len();
    }
    cuts
}

/// Of a line that is `#include "NAME"` and no more, if gcc can only read that as a relative path.
fn plain_name(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))?;
    let name = line.strip_prefix(INCLUDE)?.strip_suffix(b"\"")?;
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+./ ".contains(byte);
    (!name.starts_with(b"/") && name.iter().all(is_plain)).then_some(name)
}

/// Whether the line that includes a header is short, with its name and with a stand-in for it.
pub fn stays_short(name: &[u8], stand_in: &[u8]) -> bool {
    INCLUDE.len() + name.len().max(stand_in.len()) + 1 < SHORT_LINE
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn heads(text: &str) -> Vec<&str> {
        let cuts = cuts(text.as_bytes(), &|name| name == "small.h");
        cuts.iter().map(|cut| &text[..cut.offset]).collect()
    }

    #[test]
    fn a_head_can_end_after_each_large_header() {
        let first = "\u{feff}#include \"a.h\"\r\n";
        let second = format!("{first}\r\n # include \"b.h\"\r\nusing b::c;\r\n");
        let text = format!("{second}\r\n#include \"small.h\"\n\nint f() {{}}\n#include <late>\n\n");
        assert_eq!(heads(&text), [first, &second]);
        let names = cuts(text.as_bytes(), &|_| false).into_iter();
        let names: Vec<_> = names.map(|cut| cut.header.map(|name| &text[name])).collect();
        assert_eq!(names, [Some("a.h"), None, Some("small.h")]);
        assert!(heads("#include <a>\nint f() {}\n\n").is_empty());
    }

    #[test]
    fn no_space_goes_where_it_would_count() {
        let long = format!("{:600}\n", "");
        for rest in ["auto s = R\"(\n\n)\";\n\n", "#define A \\ \n\n", "#include <b>\n", &long] {
            assert!(heads(&format!("#include <a>\n{rest}")).is_empty(), "{rest}");
        }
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
        fn the_rest_begins_with_a_blank_line(
            text in "(#include <a>|#include \"a\"|\n|\n|\r| |\\\\|R|\"|é|\\{){0,30}"
        ) {
            for head in heads(&text) {
                prop_assert!(head.ends_with('\n') && !head.trim_end().ends_with('\\'));
                prop_assert!(!head.replace("\\\n", "").contains("R\""));
                let line = text[head.len()..].split('\n').next().unwrap_or_default().trim();
                prop_assert!(line.is_empty());
            }
        }
    }
}
