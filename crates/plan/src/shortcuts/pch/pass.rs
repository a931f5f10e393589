//! Which passes can use a precompiled header, and which of their arguments it depends on.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_action::is_work;
use warpcc_base::words::{Word, contains};

use super::search::Search;
use super::text::portable_fingerprint;
use crate::model::{Arg, Meaning, Piece, Step};

const PRELUDE: &str = "__clang_cuda_runtime_wrapper.h";

/// With a flag that holds one of these, the pass looks at declarations that it does not use,
/// records how it was called, or finds or reports files in a way of its own.
#[rustfmt::skip]
const UNFIT: &[&str] = &[
    "sanitize", "coverage", "profile", "xray", "module", "plugin", "-load", "openmp", "pch", "preamble",
    "debug-info-macro", "-emit-", "-fkeep-", "-fembed-bitcode",
    "-fms-", "delayed-template", "defer-diag", "-ast-dump", "-ast-print", "-analyze", "-verify", "-time-", "-stats",
    "-remap-file", "-working-directory", "header-include", "show-includes", "dependency-dot",
    "depfile-entry", "serialize-diagnostic", "diagnostic-log", "diagnostics-format", "absolute-paths",
    "show-source-location", "note-include-stack", "comments", "suppression-mappings", "split-dwarf",
    "stack-usage", "opt-record", "-fexperimental", "-fincremental", "implicit-host-device",
    "-print-", "ir-dump",
];
/// The first comes with C++20, and the second names a folder and nothing else.
const HARMLESS: &[&str] = &["-fno-implicit-modules", "-isysroot"];
const UNFIT_EXACTLY: &[&str] = &["-E", "-H", "-v", "-MG", "-MV"];
const UNFIT_WARNINGS: &[&str] = &["everything", "documentation", "unsafe-buffer", "system-headers"];
/// Any more would describe declarations, and clang describes those of a precompiled header differently.
const LINE_INFO: &[&str] = &["line-tables-only", "line-directives-only"];

/// These differ between sources, and do not affect how headers are parsed.
#[rustfmt::skip]
const PER_SOURCE: &[Meaning] = &[
    Meaning::Label, Meaning::Output, Meaning::Depfile, Meaning::SystemDependencies, Meaning::PerSource,
    Meaning::Fatbin, Meaning::Package, Meaning::UnitId, Meaning::WorkingFolder, Meaning::EmitAssembly,
    Meaning::EmitObject,
];

#[derive(Clone)]
pub struct Pass {
    pub source: PathBuf,
    /// The source, as notes know it in every checkout.
    pub name: OsString,
    pub output: PathBuf,
    /// Its arguments, less the action, the source and all that is particular to the source.
    pub shared: Vec<Arg>,
    /// The same for all passes that can share headers.
    pub family: String,
    pub search: Search,
    pub has_prelude: bool,
    pub takes_macros: bool,
}

impl Pass {
    /// Whether its front end only parses a source, in the usual way.
    pub fn suits(step: &Step) -> bool {
        let [args @ .., language, source] = step.args.as_slice() else { return false };
        step.is_clang_pass()
            && !step.in_order
            && (language.meaning == Meaning::Language && language.text() == OsStr::new("cuda"))
            && step.source.is_some()
            && step.source.as_deref() == source.value.first().and_then(Piece::as_input)
            && (step.has(Meaning::EmitAssembly) || step.has(Meaning::EmitObject))
            && are_fit(args)
    }

    pub fn of(step: &Step) -> Option<Self> {
        let source = step.source.as_deref().filter(|_| Self::suits(step))?;
        let args = step.args.iter().take(step.args.len() - 2);
        let (args, search) =
            (args.filter(|arg| !PER_SOURCE.contains(&arg.meaning)), Search::of(step));
        let shared: Vec<Arg> = args.map(|arg| with_real_folder(arg, &search)).collect();
        let words: Vec<OsString> = shared.iter().flat_map(Arg::words).collect();
        let words = words.iter().map(OsString::as_os_str).chain([step.tool_path()?.as_os_str()]);
        Some(Self {
            source: source.into(),
            output: step.output().filter(|output| is_work(output))?.into(),
            name: step.bindings.hide(source.as_ref()),
            family: portable_fingerprint(words, &step.bindings),
            search,
            has_prelude: step.has(Meaning::Include),
            // clang looks for unused macros only in the source itself.
            takes_macros: !step.all(Meaning::Warning).any(|arg| arg.text().has("unused-macros")),
            shared,
        })
    }

    pub fn begins_like(&self, other: &Self) -> bool {
        (&self.source, &self.search, self.has_prelude, self.takes_macros)
            == (&other.source, &other.search, other.has_prelude, other.takes_macros)
    }
}

/// Nothing from a project's folder goes into a header, so its spelling does not matter there. Projects
/// name one folder by way of many others, as in `-I/src/part/../include`.
fn with_real_folder(arg: &Arg, search: &Search) -> Arg {
    let real = || {
        let folder = Some(arg).filter(|arg| arg.meaning == Meaning::UserFolder)?.text();
        let real =
            (folder.begins("/") && folder.has("/..")).then(|| Path::new(&folder).canonicalize());
        real?.ok().filter(|real| !search.is_within_system(real))
    };
    real().map_or_else(|| arg.clone(), |real| Arg { value: vec![Piece::text(real)], ..arg.clone() })
}

fn are_fit(args: &[Arg]) -> bool {
    let unknown = args.iter().filter(|arg| arg.meaning == Meaning::Other).map(Arg::name);
    let unknown = unknown.filter(|flag| !HARMLESS.iter().any(|harmless| flag.begins(harmless)));
    // One search of them all is much quicker than one of each. What follows an `=` is the user's text.
    let mut names = Vec::new();
    for flag in unknown {
        let finds_headers = ["-F", "-i", "--include"].iter().any(|start| flag.begins(start));
        if finds_headers || UNFIT_EXACTLY.iter().any(|unfit| flag == *unfit) {
            return false;
        }
        names.extend(flag.as_encoded_bytes().iter().take_while(|&&byte| byte != b'=').chain(b" "));
    }
    args.iter().all(is_fit) && !UNFIT.iter().any(|part| contains(&names, part))
}

fn is_fit(arg: &Arg) -> bool {
    let value = || arg.text();
    match arg.meaning {
        Meaning::Debug => LINE_INFO.iter().any(|lines| *value() == **lines),
        Meaning::Warning => {
            value().begins("no-") || !UNFIT_WARNINGS.iter().any(|it| value().has(it))
        }
        Meaning::Include => *value() == *PRELUDE,
        Meaning::UserFolder => *value() != *"-",
        Meaning::SystemFolder => !value().begins("-"),
        Meaning::PrecompiledHeader
        | Meaning::Preamble
        | Meaning::RecordedCommand
        | Meaning::HostIr => false,
        Meaning::EmitIr | Meaning::Lto => false,
        _ => true,
    }
}
