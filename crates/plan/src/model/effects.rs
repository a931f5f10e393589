//! What a step's flags make it do beyond turning its inputs into its output.

use std::ffi::{OsStr, OsString};

use warpcc_base::words::{Word, contains};

use super::{Arg, Meaning, Syntax};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// The result may hold the working folder's path.
    pub records_folder: bool,
    /// It may hold a path in a form that cannot be searched for, such as a hash.
    pub hides_paths: bool,
    /// The object depends on the fatbin's size, or keeps it where it cannot be replaced.
    pub needs_fatbin: bool,
    /// Further files, or data in the output, may be named after the output.
    pub names_output: bool,
    /// It writes a file that other steps write too.
    pub(super) shares_side_file: bool,
    /// It may do anything, so it must be run just as the compiler would run it.
    pub is_opaque: bool,
}

/// The host compiler's flags that have none of these effects. Any other is taken to have them.
#[rustfmt::skip]
const PLAIN_HOST_FLAGS: &[&str] = &[
    "-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-O", "-std=", "-W", "-w", "-m",
    "-c", "-E", "-x", "-o", "-fPI", "-fpi", "-fvisibility", "-fno-", "-fopenmp", "-ffast-math",
    "-fexceptions", "-ffunction-sections", "-fdata-sections", "-fstack-protector", "-pthread", "-pedantic",
    "-fdiagnostics-color", "-fstrict-", "-fwrapv", "-fcf-protection", "-fstack-clash-protection", "-pipe",
    "-frandom-seed", "-fpermissive", "-fsigned-char", "-funsigned-char", "-fomit-frame-pointer", "-frtti",
    "-funroll-loops", "-ftree-vectorize", "-ffp-contract", "-fmessage-length=0", "-ftemplate-", "-fconstexpr-",
    "-fmax-errors", "-fasynchronous-unwind-tables", "-fsized-deallocation", "-faligned-new",
];
const NOT_PLAIN_AFTER_ALL: &[&str] = &["-Wa,", "-Wp,", "-mcmodel"];

/// Parts of the names of clang's flags that record the working folder, or load code that might. Debug
/// information does too, but as plain text.
#[rustfmt::skip]
const RECORD_FOLDER: &[&str] = &[
    "coverage", "profile", "absolute", "module", "plugin", "-load", "-Rpass", "opt-record",
    "-emit-pch", "-emit-ast", "-ast-dump", "-analyze", "-flto", "openmp", "record-command-line", "-cc1as",
];

/// These hash or pack the paths of sources.
const HIDE_PATHS: &[&str] =
    &["-funique-", "sanitize", "xray", "-fembed-", "compress", "-fgpu-rdc", "-emit-llvm"];

#[rustfmt::skip]
const NEED_FATBIN: &[&str] = &[
    "-flto", "-fsanitize", "-fembed-bitcode", "-mcmodel", "--crel", "-fprofile", "-coverage",
    "-fpass-plugin", "-load",
];

#[rustfmt::skip]
const SHARE_SIDE_FILE: &[&str] = &[
    "-MD", "-MMD", "-stack-usage-file", "-serialize-diagnostic-file", "-diagnostic-log-file", "-stats-file",
    "-header-include-file", "-ftime-trace=", "-opt-record-file", "-dependency-dot", "-coverage-notes-file",
    "-split-dwarf-output", "-fopt-info", "-aux-info",
];

impl Effects {
    pub const OPAQUE: Self = Self {
        records_folder: true,
        hides_paths: true,
        needs_fatbin: true,
        names_output: true,
        shares_side_file: false,
        is_opaque: true,
    };

    pub(super) fn of(syntax: Syntax, args: &[Arg]) -> Self {
        let flags = || args.iter().filter(|arg| arg.meaning != Meaning::Operand).map(Arg::name);
        let shares_side_file = || {
            flags().any(|flag| begins_with_any(flag.after("-Wp,").unwrap_or(flag), SHARE_SIDE_FILE))
        };
        match syntax {
            Syntax::Gnu => {
                let is_plain = |flag: &&OsStr| {
                    begins_with_any(flag, PLAIN_HOST_FLAGS)
                        && !begins_with_any(flag, NOT_PLAIN_AFTER_ALL)
                };
                let is_idle = |arg: &Arg| {
                    matches!(
                        arg.meaning,
                        Meaning::Operand | Meaning::PrefixMap | Meaning::DebugPrefixMap
                    )
                };
                let others = args.iter().filter(|arg| !is_idle(arg));
                let others: Vec<&Arg> = others.filter(|arg| !is_plain(&arg.name())).collect();
                let is_debug =
                    |arg: &&Arg| arg.meaning == Meaning::Debug && !arg.text().has("split");
                Self {
                    records_folder: !others.is_empty(),
                    hides_paths: !others.iter().all(|arg| is_debug(arg) && !arg.text().begins("z")),
                    // Debug information, for one, holds the fatbin's length.
                    needs_fatbin: !others.is_empty(),
                    names_output: !others.iter().all(is_debug),
                    shares_side_file: shares_side_file(),
                    is_opaque: false,
                }
            }
            Syntax::ClangPass => {
                let counts = |arg: &&Arg| {
                    !matches!(
                        arg.meaning,
                        Meaning::Operand
                            | Meaning::WorkingFolder
                            | Meaning::Define
                            | Meaning::PrefixMap
                            | Meaning::Warning
                    )
                };
                let names = args.iter().filter(counts).map(Arg::name);
                // One search of them all is much quicker than one of each.
                let names: OsString = names.flat_map(|flag| [flag, " ".as_ref()]).collect();
                let has =
                    |parts: &[&str]| parts.iter().any(|it| contains(names.as_encoded_bytes(), it));
                let records = has(RECORD_FOLDER);
                Self {
                    records_folder: records || has(&["debug-info"]),
                    hides_paths: records || has(HIDE_PATHS),
                    needs_fatbin: flags().any(|flag| begins_with_any(flag, NEED_FATBIN)),
                    shares_side_file: shares_side_file(),
                    ..Self::default()
                }
            }
            _ => Self::default(),
        }
    }
}

fn begins_with_any(flag: &OsStr, starts: &[&str]) -> bool {
    starts.iter().any(|start| flag.begins(start))
}
