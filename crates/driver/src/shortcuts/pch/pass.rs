//! Which passes can use a precompiled header, and which of their arguments it depends on.

use std::ffi::OsString;
use std::path::PathBuf;

use super::search::Search;
use crate::plan::files::is_work;
use crate::plan::{Role, Step};
use crate::words::{Word, Words, contains, fingerprint};

const PRELUDE: &str = "__clang_cuda_runtime_wrapper.h";
const ACTIONS: [&str; 2] = ["-S", "-emit-obj"];

/// With a flag that holds one of these, the pass looks at declarations that it does not use,
/// records how it was called, or finds or reports files in a way of its own.
#[rustfmt::skip]
const UNFIT: &[&str] = &[
    "sanitize", "coverage", "profile", "xray", "module", "plugin", "-load", "openmp", "pch", "preamble",
    "debug-info-macro", "debug-flags", "record-command-line", "-emit-", "-fkeep-", "-fembed-bitcode",
    "-flto", "-fms-", "delayed-template", "defer-diag", "-ast-dump", "-ast-print", "-analyze", "-verify", "-time-", "-stats",
    "-remap-file", "-working-directory", "header-include", "show-includes", "dependency-dot",
    "depfile-entry", "serialize-diagnostic", "diagnostic-log", "diagnostics-format", "absolute-paths",
    "show-source-location", "note-include-stack", "comments", "suppression-mappings", "split-dwarf",
    "stack-usage", "opt-record", "-fexperimental", "-fincremental", "implicit-host-device",
    "-print-", "ir-dump",
];
/// The first two name a folder and nothing else, and the last comes with C++20.
const HARMLESS: &[&str] =
    &["-fcoverage-compilation-dir=", "-fcoverage-prefix-map=", "-fno-implicit-modules"];
const UNFIT_EXACTLY: &[&str] = &["-E", "-H", "-v", "-MG", "-MV", "-I-"];
const UNFIT_WARNINGS: &[&str] = &["everything", "documentation", "unsafe-buffer", "system-headers"];
/// Any more would describe declarations, and clang describes those of a precompiled header differently.
const LINE_INFO: &[&str] = &["line-tables-only", "line-directives-only"];

/// These differ between sources, and do not affect how headers are parsed.
#[rustfmt::skip]
const OWN_WITH_VALUE: &[&str] = &[
    "-main-file-name", "-o", "-dependency-file", "-MT", "-fcuda-include-gpubinary",
];
const OWN: &[&str] = &[
    "-cuid=",
    "-fembed-offload-object=",
    "-object-file-name=",
    "-MP",
    "-sys-header-deps",
    "-fdebug-compilation-dir=",
    "-fcoverage-compilation-dir=",
];

pub struct Pass {
    pub source: PathBuf,
    pub output: PathBuf,
    /// Its arguments, less the action, the source and all that is particular to the source.
    pub shared: Vec<OsString>,
    /// The same for all passes that can share headers.
    pub family: String,
    pub search: Search,
    pub has_prelude: bool,
}

impl Pass {
    pub fn of(step: &Step) -> Option<Self> {
        let command = step.as_command()?;
        let [args @ .., x, language, source] = command.args.as_slice() else { return None };
        let includes: Vec<_> = args.windows(2).filter(|pair| pair[0] == "-include").collect();
        let fits = matches!(step.role, Role::DeviceCompile | Role::HostCompile)
            && args.first()? == "-cc1"
            && !step.job.barrier
            && (x == "-x" && language == "cuda")
            && step.source.as_deref() == Some(source.as_ref())
            && ACTIONS.iter().any(|action| args.has(action))
            && includes.iter().all(|pair| pair[1] == PRELUDE)
            && are_fit(args);
        if !fits {
            return None;
        }
        let shared = shared(args);
        let words = shared.iter().map(OsString::as_os_str).chain([command.program.as_os_str()]);
        Some(Self {
            source: source.into(),
            output: step.output().filter(|output| is_work(output))?.into(),
            family: fingerprint(words),
            search: Search::of(args),
            has_prelude: !includes.is_empty(),
            shared,
        })
    }

    /// clang looks for unused macros only in the source itself.
    pub fn takes_macros(&self) -> bool {
        !self.shared.iter().any(|arg| arg.begins("-W") && arg.has("unused-macros"))
    }
}

fn are_fit(args: &[OsString]) -> bool {
    let mut other_flags = Vec::new();
    args.iter().all(|arg| is_fit(arg, &mut other_flags))
        && !UNFIT.iter().any(|part| contains(&other_flags, part))
}

/// Flags with no rule of their own are gathered, since one search of them all is much quicker.
fn is_fit(arg: &OsString, other_flags: &mut Vec<u8>) -> bool {
    let is_any = |flags: &[&str]| flags.iter().any(|flag| arg == flag);
    // What follows an `=` is the user's own text.
    let name = arg.as_encoded_bytes().split(|&byte| byte == b'=').next().unwrap_or_default();
    if let Some(kind) = arg.after("-debug-info-kind=") {
        LINE_INFO.iter().any(|lines| kind == *lines)
    } else if arg.begins("-W") {
        arg.begins("-Wno-") || !UNFIT_WARNINGS.iter().any(|part| arg.has(part))
    } else if is_any(UNFIT_EXACTLY) || arg.begins("-F") || arg.begins("--include") {
        false
    } else if arg.begins("-i") || arg.begins("-cxx-isystem") {
        Search::knows_flag(arg) || is_any(&["-include", "-isysroot"])
    } else {
        let is_harmless = !arg.begins("-")
            || is_any(&ACTIONS)
            || ["-D", "-U", "-I"].iter().chain(HARMLESS).any(|flag| arg.begins(flag));
        if !is_harmless {
            other_flags.extend(name.iter().chain(b" "));
        }
        true
    }
}

fn shared(args: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::new();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        if OWN_WITH_VALUE.iter().any(|flag| arg == flag) {
            args.next();
        } else if !OWN.iter().any(|flag| arg.begins(flag))
            && !ACTIONS.iter().any(|flag| arg == flag)
        {
            kept.push(arg.clone());
        }
    }
    kept
}
