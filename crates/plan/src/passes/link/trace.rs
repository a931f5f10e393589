//! Asks the host linker which files and archive members it takes.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use warpcc_base::words::Word;

use warpcc_action::is_work;
use warpcc_base::words::{file_name, lines, word};

use crate::model::{Arg, Meaning, Program, Step};
use crate::request::Request;

/// GNU ld names archive members only when it is told twice.
const FOR_COMPILER: &str = "-Wl,--trace,--trace";

#[derive(Default)]
pub struct Trace {
    /// Each file, with the member if it is one of an archive's.
    pub entries: Vec<(PathBuf, Option<OsString>)>,
    /// The linker printed something else too, which the user should see without the trace.
    pub has_other_text: bool,
    /// It compiled bitcode, whose files gold leaves out.
    pub shows_lto: bool,
    /// mold lists every member that it reads, whether or not it takes it.
    pub lists_unused: bool,
}

/// Makes a link print its trace.
pub fn ask(link: &mut Step, is_linker_itself: bool) {
    let flags: &[&str] = if is_linker_itself { &["--trace"; 2] } else { &[FOR_COMPILER] };
    link.args.splice(..0, flags.iter().map(Arg::other));
}

/// Whether the user would see the flags that ask for a trace, or miss a trace of their own.
pub fn is_noticed(request: &Request) -> bool {
    let is_trace = |part: &[u8]| matches!(part, b"-t" | b"-trace" | b"--trace" | [b'@', ..]);
    let asks =
        |arg: &OsString| arg.as_encoded_bytes().split(|byte| b",= ".contains(byte)).any(is_trace);
    request.verbose || request.args.iter().any(|arg| asks(arg) || arg.has("record-"))
}

/// Leaves only the host linker of a link that goes through clang's wrapper for device code.
pub fn unwrap(link: &mut Step) {
    let at = link.args.iter().position(|arg| arg.meaning == Meaning::HostLinker);
    let is_wrapper = link.tool_path().is_some_and(|tool| file_name(tool).has("linker-wrapper"));
    let Some(at) = at.filter(|_| is_wrapper) else { return };
    link.program = Program::Tool(PathBuf::from(&link.args[at].text()));
    link.args.drain(..=at);
    link.remove(Meaning::ForWrapper);
}

impl Trace {
    pub fn read(text: &[u8], cwd: &Path) -> Self {
        let mut trace = Self::default();
        for line in lines(text).map(|line| line.strip_suffix(b"\n").unwrap_or(line)) {
            let unmarked = line.strip_prefix(b"trace: ");
            trace.lists_unused |= unmarked.is_some();
            let line = unmarked.unwrap_or(line);
            if is_work(word(line)) {
                trace.shows_lto |= word(line).has("lto-llvm");
            } else if let Some((file, member)) = entry(line, |file| cwd.join(file).is_file()) {
                trace.entries.push((file.into(), member.map(OsString::from)));
            } else {
                trace.has_other_text = true;
            }
        }
        trace
    }
}

/// Reads `FILE`, `(ARCHIVE)MEMBER` or `ARCHIVE(MEMBER)`. Any of the names may hold parentheses.
fn entry(line: &[u8], exists: impl Fn(&OsStr) -> bool) -> Option<(&OsStr, Option<&OsStr>)> {
    let splits = |text, mark| {
        let text: &[u8] = text;
        memchr::memchr_iter(mark, text)
            .map(move |at| (word(&text[..at]), Some(word(&text[at + 1..]))))
    };
    let leading = line.strip_prefix(b"(").into_iter().flat_map(|rest| splits(rest, b')'));
    let trailing = line.strip_suffix(b")").into_iter().flat_map(|rest| splits(rest, b'('));
    leading.chain(trailing).chain([(word(line), None)]).find(|(file, _)| exists(file))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_linkers_spelling_reads_back(file in "[a ()é/]{0,6}\\.a", member in "[b ()]{0,6}\\.o") {
            let is_file = |name: &OsStr| name == file.as_str();
            let whole = OsStr::new(&file);
            prop_assert_eq!(entry(file.as_bytes(), is_file), Some((whole, None)));
            for line in [format!("({file}){member}"), format!("{file}({member})")] {
                prop_assert_eq!(entry(line.as_bytes(), is_file), Some((whole, Some(member.as_ref()))));
            }
        }
    }
}
