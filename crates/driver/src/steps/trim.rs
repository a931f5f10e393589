//! Trims preprocessed text, and checks what was compiled from it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use warpcc_trim::{Options, Pass};

use super::{Definition, Outcome, constant_tests, read, split, write, write_output};
use crate::plan::{Role, Step};
use crate::words::{Word, Words, join};

pub(super) const TRIM: Definition = Definition { name: "trim", run: trim };
pub(super) const CHECK: Definition = Definition { name: "check-trimmed", run: check };

/// Trimming takes five times a text's size in memory, so large texts take turns.
const LARGE_TEXT: u64 = 6 << 20;
static TRIMMING_LARGE_TEXT: Mutex<()> = Mutex::new(());

/// `headers` gets the list of the files that were open to trimming.
pub fn step(input: &Path, output: &Path, headers: &Path, options: &Options) -> Step {
    let mut args = pass_flags(options.pass);
    args.extend(options.toolkit_folders.iter().map(|folder| join("--toolkit=", folder)));
    args.extend(options.emits_unused_constants.then(|| "--unoptimised".into()));
    args.extend(["--headers".into(), headers.into()]);
    let mut step = TRIM.step(Role::Adapt, args, output, vec![input.to_owned()]);
    step.job.outputs.push(headers.to_owned());
    step
}

/// Fails if a host object shows that its source was trimmed.
pub fn check_step(object: &Path) -> Step {
    CHECK.step(Role::Adapt, Vec::new(), Path::new("-"), vec![object.to_owned()])
}

/// The list of headers that a trim step writes.
pub fn headers_of(step: &Step) -> Option<&Path> {
    step.args().value("--headers").filter(|_| step.job.stage == TRIM.name).map(Path::new)
}

fn pass_flags(pass: Pass) -> Vec<OsString> {
    match pass {
        Pass::Host => vec!["--host".into()],
        Pass::Device { relaxed_constexpr: true } => vec!["--relaxed-constexpr".into()],
        Pass::Device { relaxed_constexpr: false } => Vec::new(),
    }
}

fn pass_of(options: &[OsString]) -> Pass {
    let relaxed_constexpr = options.has("--relaxed-constexpr");
    if options.has("--host") { Pass::Host } else { Pass::Device { relaxed_constexpr } }
}

fn trim(args: &[OsString]) -> Outcome {
    let (flags, [input]) = split(args) else { return Err("expected one text".into()) };
    let folders = flags.iter().filter_map(|flag| flag.after("--toolkit=")).map(PathBuf::from);
    let options = Options {
        toolkit_folders: folders.collect(),
        emits_unused_constants: flags.has("--unoptimised"),
        ..Options::new(pass_of(flags))
    };
    let is_large = std::fs::metadata(input).is_ok_and(|file| file.len() > LARGE_TEXT);
    let _turn = is_large.then(|| TRIMMING_LARGE_TEXT.lock());
    let whole = read(input)?;
    let (mut text, headers) = match warpcc_trim::trim(&whole, &options) {
        Ok(trimmed) => (trimmed.text, trimmed.headers),
        Err(_) => (whole, Vec::new()),
    };
    if options.pass == Pass::Host {
        text = constant_tests::cheapen(text)?;
    }
    write(flags.value("--headers").ok_or("no list of headers was named")?, headers)?;
    write_output(flags, text)
}

fn check(args: &[OsString]) -> Outcome {
    let (_, [object]) = split(args) else { return Err("expected one object".into()) };
    if warpcc_trim::shows_numbering(&read(object)?) {
        return Err("a name counts declarations that were dropped".into());
    }
    Ok(Default::default())
}
