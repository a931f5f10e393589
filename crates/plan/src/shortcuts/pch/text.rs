//! The small steps round a precompiled header.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_action::{Bindings, WORK, joined};
use warpcc_base::words::{fingerprint, lines, replace, word};

use crate::builtins::depfile::{Rule, escape};
use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::{Builtin, Step};

pub const TEXT: Builtin = Builtin { name: "write-text", run: write_text };
pub const SPLICE: Builtin = Builtin { name: "splice-depfile", run: splice };

/// A value for `PWD` that is right in every folder. Tools built on LLVM record it as it is.
pub const ANY_FOLDER: &str = "/proc/self/cwd";

/// The width at which clang wraps a rule.
const COLUMNS: usize = 75;

/// A file that always exists, spelled differently for each number.
pub fn marker(number: usize) -> String {
    format!("/dev/{}null", "/".repeat(number + 1))
}

/// The same in every checkout.
pub fn portable_fingerprint<'a>(
    words: impl Iterator<Item = &'a OsStr>,
    bindings: &Bindings,
) -> String {
    fingerprint([&*bindings.hide(&joined(words))])
}

/// The step, and the file that it writes.
pub fn text_step(text: &[u8]) -> (Step, PathBuf) {
    let file = Path::new(WORK).join(format!("text-{}.cu", fingerprint([word(text)])));
    (TEXT.step([word(text)], &file, []), file)
}

fn write_text(args: &[OsString]) -> Outcome {
    let ([text, options @ ..], _) = split(args) else { return Err("give a text".into()) };
    write_output(options, text.as_encoded_bytes().to_vec())
}

/// Makes the depfile of a plain pass from the header's and that of the pass which used it. `open`
/// gives the headers that a plain pass would have entered at a marker. Fixed headers are system
/// headers, so there is no `of_header` where those are left out.
pub fn splice_step<'a>(
    output: &Path,
    source: &Path,
    open: impl Iterator<Item = (usize, &'a Path)>,
    of_header: Option<&Path>,
    of_pass: &Path,
) -> Step {
    let mut options: Vec<OsString> = vec![source.into()];
    options.extend(open.flat_map(|(position, path)| [marker(position).into(), path.into()]));
    SPLICE.step(options, output, [of_pass].into_iter().chain(of_header))
}

fn splice(args: &[OsString]) -> Outcome {
    let ([source, open @ .., _, output], [of_pass, of_header @ ..]) = split(args) else {
        return Err("name a source and a depfile".into());
    };
    let (text, source) = (read(of_pass)?, listed_name(source));
    let (header, pass) = (of_header.first().map(read).transpose()?, Rule::parse(&text));
    // Before the source, clang lists what it found in the header, in an order of its own.
    let start = pass.files.iter().position(|file| *file == source).ok_or("no source is listed")?;

    let mut files = vec![source];
    for file in header.iter().flat_map(|text| Rule::parse(text).files) {
        if file.starts_with(b"/dev//") {
            let entered = open.chunks_exact(2).filter(|pair| pair[0].as_encoded_bytes() == file);
            files.extend(entered.map(|pair| listed_name(&pair[1])));
        } else {
            files.push(file);
        }
    }
    files.extend_from_slice(&pass.files[start..]);
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
    crate::builtins::io::write(output, rule_like(&text, &files, pass.phony))
}

/// The files that a depfile names.
pub(super) fn listed_files(text: &[u8]) -> Vec<PathBuf> {
    Rule::parse(text).files.iter().map(|file| word(&unescape_name(file)).into()).collect()
}

fn unescape_name(name: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'\\', b'$', name).is_none() {
        return name.into();
    }
    replace(&replace(&replace(name, b"\\ ", b" "), b"\\#", b"#"), b"$$", b"$").into()
}

/// clang drops a leading `./`.
fn listed_name(path: &OsString) -> Vec<u8> {
    let mut name = path.as_encoded_bytes();
    while let Some(rest) = name.strip_prefix(b"./") {
        name = &rest[rest.iter().take_while(|&&byte| byte == b'/').count()..];
    }
    escape(Path::new(word(name)))
}

/// A rule for other files, with the targets and layout of one that clang wrote.
fn rule_like(model: &[u8], files: &[Vec<u8>], phony: bool) -> Vec<u8> {
    let colon = memchr::memmem::find(model, b": ").map_or(0, |colon| colon + 1);
    let mut text = model[..colon].to_vec();
    let mut column = lines(&text).last().map_or(0, <[u8]>::len);
    for file in files {
        let width = unescape_name(file).len() + 1;
        if column + width + 2 > COLUMNS {
            text.extend(b" \\\n ");
            column = 2;
        }
        text.extend(b" ".iter().chain(file));
        column += width;
    }
    text.push(b'\n');
    for file in files.iter().skip(1).filter(|_| phony) {
        text.extend(file.iter().chain(b":\n"));
    }
    text
}
