//! Removes the device code that cudafe++ leaves under `#if 0` in the host's source.
//!
//! The host compiler would skip it anyway. Without it, an edit to a kernel's body that moves no
//! host line leaves the host compile's cache key as it was.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use memchr::memmem;
use warpcc_base::Result;
use warpcc_base::words::lines;

use super::shortcut::Shortcut;
use crate::builtins::io::{Outcome, read, split, write_output};
use crate::context::Context;
use crate::model::{Builtin, Kind, Meaning, Plan};

pub const SHORTCUT: Shortcut = Shortcut { apply, builtins: &[DROP] };

const DROP: Builtin = Builtin { name: "drop-device-bodies", run };

const LONGEST_RAW_DELIMITER: usize = 16;

/// The host compile keeps its input's name, which it records, and cudafe++'s output gets a new one.
fn apply(plan: &mut Plan, _: &Context) -> Result<()> {
    for index in (0..plan.steps.len()).rev() {
        let is_compiled = |source: &&Path| {
            plan.of_kind(Kind::HostCompile)
                .any(|host| !host.effects.records_folder && host.reads(source))
        };
        let split = Some(&plan.steps[index]).filter(|step| step.kind == Kind::Split);
        let source = split.and_then(|step| step.file(Meaning::HostSource)).filter(is_compiled);
        if let Some(source) = source.map(PathBuf::from) {
            plan.filter_output(index, &source, ".whole.cpp", |from, to| {
                DROP.step([""; 0], to, [from])
            });
        }
    }
    Ok(())
}

fn run(args: &[OsString]) -> Outcome {
    let (options, [input]) = split(args) else { return Err("expected one source".into()) };
    write_output(options, without_skipped_blocks(&read(input)?))
}

fn without_skipped_blocks(text: &[u8]) -> Vec<u8> {
    // Its lines could pass for directives.
    if may_hold_raw_string(text) {
        return text.to_vec();
    }
    let mut kept = Vec::with_capacity(text.len());
    let mut block = None;
    let mut rest = text;
    for line in lines(text) {
        rest = &rest[line.len()..];
        let start = kept.len();
        kept.extend_from_slice(line);
        if line == b"#if 0\n" {
            block = Some(start);
        } else if line == b"#endif\n" {
            kept.truncate(block.take().filter(|_| is_renumbered(rest)).unwrap_or(kept.len()));
        } else if line.trim_ascii_start().starts_with(b"#")
            && !is_line_marker(line)
            && !line.starts_with(b"#pragma")
        {
            block = None;
        }
    }
    kept
}

/// Whether a marker sets the line number before anything in the text could show it.
fn is_renumbered(text: &[u8]) -> bool {
    let is_placeless = |line: &[u8]| line == b"\n" || line.starts_with(b"#pragma GCC diagnostic ");
    lines(text).find(|line| !is_placeless(line)).is_some_and(is_line_marker)
}

fn is_line_marker(line: &[u8]) -> bool {
    matches!(line, [b'#', b' ', b'0'..=b'9', ..])
}

fn may_hold_raw_string(text: &[u8]) -> bool {
    memmem::find_iter(text, b"R\"").any(|at| {
        let delimiter = text[at + 2..].iter().take(LONGEST_RAW_DELIMITER + 1);
        delimiter.take_while(|byte| !b" )\n".contains(byte)).any(|byte| *byte == b'(')
    })
}

#[cfg(test)]
mod tests {
    use super::without_skipped_blocks;

    #[test]
    fn a_block_goes_only_where_nothing_else_changes() {
        let block = "#if 0\n# 2\n#pragma unroll\n{ x; }\n#endif\n";
        let plain = format!("f(\"ERROR\");\n{block}# 9 \"a.cu\"\ng();\n");
        assert_eq!(
            without_skipped_blocks(plain.as_bytes()),
            b"f(\"ERROR\");\n# 9 \"a.cu\"\ng();\n"
        );
        for text in [
            format!("{block}g();\n"),
            format!("s = R\"x(\n{block}# 9\n)x\";\n"),
            "#if 0\na\n#else\nb\n#endif\n# 9\n".into(),
            "#if 0\n#ifdef A\n#endif\n# 9\n#endif\n# 10\n".into(),
        ] {
            assert_eq!(without_skipped_blocks(text.as_bytes()), text.as_bytes());
        }
    }
}
