//! Depfiles that cover every pass, so that a header that only the device sees still rebuilds.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use memchr::memmem;
use warpcc_base::words::{Words, replace, word};

use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::{Arg, Builtin, Step};
use crate::request::Request;

/// nvcc's own step: the headers that the line markers of preprocessed files name.
pub const SCAN: Builtin = Builtin { name: "scan-dependencies", run: scan };
/// Joins the depfiles of clang's passes. The last is the host's, and gives the rule its form.
pub const MERGE: Builtin = Builtin { name: "merge-depfiles", run: merge };

pub fn describe_rule(step: &mut Step, request: &Request) {
    let wanted = &request.dependencies;
    let folder =
        request.output_dir.as_ref().map(|folder| [&escape(folder), b"/".as_slice()].concat());
    let mut object =
        step.source.as_deref().and_then(Path::file_stem).unwrap_or_default().to_owned();
    object.push(".o");
    let output = request.output.as_deref().filter(|_| !wanted.only).unwrap_or(Path::new(&object));
    let target = wanted
        .target
        .as_ref()
        .map_or_else(|| escape(output), |target| target.as_encoded_bytes().to_vec());

    let mut options =
        vec!["--target".into(), word(&[folder.unwrap_or_default(), target].concat()).to_owned()];
    options.extend(wanted.skip_system_headers.then(|| "--no-system".into()));
    options.extend(wanted.phony_targets.then(|| "--phony".into()));
    step.args.splice(..0, options.into_iter().map(Arg::other));
}

fn scan(args: &[OsString]) -> Outcome {
    let (options, inputs) = split(args);
    let mut files = Vec::new();
    for input in inputs {
        let text = read(input)?;
        let entered = markers(&text).enumerate().filter(|(index, (_, flags))| {
            *index == 0
                || (flags.contains(&b'1') && !(options.has("--no-system") && flags.contains(&b'3')))
        });
        let names = entered.map(|(_, (name, _))| name).filter(|name| !name.starts_with(b"<"));
        files.extend(names.map(|name| escape(Path::new(word(&unescape(name))))));
    }
    let target = options.value("--target").unwrap_or_default().as_encoded_bytes();
    write_output(options, rule(&[target, b" :"].concat(), &files, options.has("--phony")))
}

/// The name and flags of each `# 12 "name" 1 3`.
fn markers(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let starts = std::iter::once(0).chain(memmem::find_iter(text, "\n# ").map(|index| index + 1));
    starts.filter_map(|start| {
        let line = text[start..].strip_prefix(b"# ")?;
        let line = &line[..memchr::memchr(b'\n', line).unwrap_or(line.len())];
        let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let rest = line[digits..].strip_prefix(b" \"").filter(|_| digits > 0)?;
        let end = memchr::memrchr(b'"', rest)?;
        Some((&rest[..end], &rest[end + 1..]))
    })
}

/// A marker's name is written as a C string.
fn unescape(mut name: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(name.len());
    loop {
        let (byte, rest) = match name {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), rest)
            }
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return path,
        };
        path.push(byte);
        name = rest;
    }
}

pub fn escape(path: &Path) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b' ' | b'\t' | b'#' => escaped.push(b'\\'),
            b'$' => escaped.push(b'$'),
            _ => {}
        }
        escaped.push(byte);
    }
    escaped
}

fn rule(head: &[u8], files: &[Vec<u8>], phony: bool) -> Vec<u8> {
    let mut seen = HashSet::new();
    let files: Vec<&[u8]> =
        files.iter().map(Vec::as_slice).filter(|file| seen.insert(*file)).collect();
    let mut text = [head, b" ", &files.join(b" \\\n    ".as_slice()), b"\n"].concat();
    for file in files.iter().skip(1).filter(|_| phony) {
        text.extend([b"\n", *file, b":\n"].concat());
    }
    text
}

fn merge(args: &[OsString]) -> Outcome {
    let (options, inputs) = split(args);
    let parts: Vec<Vec<u8>> = inputs.iter().map(read).collect::<Outcome<_>>()?;
    let rules: Vec<Rule> = parts.iter().rev().map(|text| Rule::parse(text)).collect();
    let (host, host_text) = rules.first().zip(parts.last()).ok_or("no depfile was named")?;
    let known: HashSet<&Vec<u8>> = host.files.iter().collect();
    let files: Vec<Vec<u8>> = rules.iter().flat_map(|rule| rule.files.clone()).collect();
    if files.iter().all(|file| known.contains(file)) {
        return write_output(options, host_text.clone());
    }
    write_output(options, rule(&host.head, &files, rules.iter().any(|rule| rule.phony)))
}

/// A make rule, with its names still escaped.
pub struct Rule {
    head: Vec<u8>,
    pub files: Vec<Vec<u8>>,
    pub phony: bool,
}

impl Rule {
    pub fn parse(text: &[u8]) -> Self {
        let text = replace(text, b" \\\n", b" ");
        let (line, rest) = text.split_at(memchr::memchr(b'\n', &text).unwrap_or(text.len()));
        let (head, names) =
            line.split_at(memmem::find(line, b": ").map_or(line.len(), |colon| colon + 1));
        let mut escaped = false;
        let separates = |&byte: &u8| {
            let separates = byte == b' ' && !escaped;
            escaped = byte == b'\\' && !escaped;
            separates
        };
        let files = names.split(separates).filter(|name| !name.is_empty()).map(Vec::from).collect();
        Self { head: head.to_vec(), files, phony: rest.contains(&b':') }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markers_give_names_and_flags() {
        let text =
            b"# 0 \"a.cu\"\n#pragma x\n# 1 \"caf\\303\\251 \\\"b\\\".h\" 1 3\nint x;\n# x \"no\"\n";
        let found: Vec<_> = markers(text).map(|(name, flags)| (unescape(name), flags)).collect();
        assert_eq!(found, [(b"a.cu".to_vec(), b"".as_slice()), ("café \"b\".h".into(), b" 1 3")]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_written_rule_reads_back(names in prop::collection::btree_set("[a-c #$é,]{1,8}", 2..6), phony: bool) {
            let files: Vec<Vec<u8>> = names.iter().map(|name| escape(Path::new(name))).collect();
            let read = Rule::parse(&rule(b"a\\ b.o:", &files, phony));
            prop_assert_eq!((read.head.as_slice(), read.files, read.phony), (b"a\\ b.o:".as_slice(), files, phony));
        }
    }
}
