//! How much may be trimmed under a tool's flags. A flag that is not listed here rules it out.

use std::ffi::OsStr;

use crate::plan::{Role, Step};
use crate::words::{Word, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Nothing,
    /// Further warnings are on, and the toolkit's headers may give some. System headers never do.
    SystemHeaders,
    AllHeaders,
}

/// Whole names, without any `=value`.
#[rustfmt::skip]
const FRONT_END: &[&str] = &[
    "--allow_managed", "--c++11", "--c++14", "--c++17", "--c++20", "--clang", "--clang_version",
    "--context_limit", "--debug_mode", "--device-c", "--device-hidden-visibility", "--diag_suppress",
    "--display_error_number", "--extended-lambda", "--frandom-seed", "--gen_c_file_name",
    "--gen_device_file_name", "--gen_div_approx_ftz", "--gen_module_id_file", "--gnu_version",
    "--host-stub-linkage-explicit", "--include_file_name", "--m64", "--module_id_file_name",
    "--no-version-ident", "--orig_src_file_name", "--orig_src_path_name", "--parse_templates",
    "--pending_instantiations", "--promote_warnings", "--relaxed_constexpr", "--simt-only",
    "--static-host-stub", "--stub_file_name", "--unicode_source_kind", "--unsigned_chars",
    "--unsigned_wchar_t", "--arm", "-arch", "-extra-device-vectorization", "-fast-math", "-fmad", "-ftz",
    "-generate-line-info", "-kernel-params-are-restrict", "-m64", "-maxreg", "-o", "-prec_div",
    "-prec_sqrt", "-tused", "-w",
];

/// Beginnings.
#[rustfmt::skip]
const HOST_COMPILER: &[&str] = &[
    "-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-B", "--sysroot", "-O", "-std=", "-m",
    "-Wno-", "-Wl,", "-Wp,-D", "-Wp,-U", "-Wfatal-errors", "-pthread", "-pipe", "-fPI", "-fpi", "-fno-",
    "-faligned-new", "-fasynchronous-unwind-tables", "-fcf-protection", "-fconstexpr-", "-fdata-sections",
    "-fdebug-prefix-map", "-fdiagnostics-color", "-fexceptions", "-ffast-math", "-ffile-prefix-map",
    "-ffp-contract", "-ffunction-sections", "-fmacro-prefix-map", "-fmax-errors", "-fmessage-length",
    "-fomit-frame-pointer", "-fopenmp", "-frandom-seed=", "-fsigned-char", "-fstack-clash-protection",
    "-fstack-protector", "-fstrict-aliasing", "-ftemplate-", "-ftree-vectorize", "-funroll-loops",
    "-fvisibility", "-fwrapv",
];

/// Warnings that look into system headers, or at the whole file.
const SEARCHING_WARNINGS: &[&str] =
    &["system-headers", "everything", "-Wsuggest-final", "-Wa,", "-Wp,"];

pub fn extent(step: &Step) -> Extent {
    let of_flag = if step.role == Role::HostCompile { of_host_flag } else { of_front_end_flag };
    let flags = step.args().iter().filter(|arg| arg.begins("-") || arg.begins("@"));
    flags.map(|flag| of_flag(flag)).min().unwrap_or(Extent::Nothing)
}

pub fn is_unoptimised(host_compile: &Step) -> bool {
    let args = host_compile.args();
    args.iter().rfind(|arg| arg.begins("-O")).is_none_or(|level| level == "-O0")
        || args.has("-fno-toplevel-reorder")
}

fn of_front_end_flag(flag: &OsStr) -> Extent {
    match flag.to_string_lossy().split('=').next().unwrap_or_default() {
        "--diag_error" | "--diag_warning" => Extent::SystemHeaders,
        name if FRONT_END.contains(&name) => Extent::AllHeaders,
        _ => Extent::Nothing,
    }
}

fn of_host_flag(flag: &OsStr) -> Extent {
    if ["-c", "-x", "-o", "-w", "-g0", "-Werror"].iter().any(|plain| flag == *plain)
        || HOST_COMPILER.iter().any(|beginning| flag.begins(beginning))
    {
        Extent::AllHeaders
    } else if (flag.begins("-W") || flag.begins("-pedantic"))
        && !SEARCHING_WARNINGS.iter().any(|part| flag.has(part))
    {
        Extent::SystemHeaders
    } else {
        Extent::Nothing
    }
}
