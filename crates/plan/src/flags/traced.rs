//! A compile's command line, changed to time one arch's device pass and write nothing of the user's.

use std::ffi::OsString;
use std::path::Path;

use warpcc_base::words::{Word, join};
use warpcc_fatbin::Arch;

use super::table::{Flag, Own, Row};
use super::{clang, nvcc, own};
use crate::request::Dialect;
use crate::tokens::tokenize;

/// The trace goes to `trace`, whose name ends in `.json`, and ptxas's times to standard error.
pub fn traced_args(
    dialect: Dialect,
    args: &[OsString],
    source: &Path,
    arch: Arch,
    trace: &Path,
) -> Vec<OsString> {
    let rows = if dialect == Dialect::Nvcc { nvcc::ROWS } else { clang::ROWS };
    let rows: Vec<Row> = own::rows().chain(rows.iter().copied()).collect();
    let (mut kept, mut stops) = (Vec::new(), false);
    for token in tokenize(args, &rows) {
        stops |= token.flag == Flag::StopsBeforeLink;
        let is_dropped = match token.flag {
            Flag::Input => token.value.to_string_lossy() != source.to_string_lossy(),
            Flag::Output | Flag::OutputDir | Flag::Run | Flag::RunArgs => true,
            Flag::Keep | Flag::KeepDir | Flag::SaveTemps | Flag::NamesTemporaries => true,
            Flag::CompilerArch | Flag::Arch { .. } => true,
            Flag::Dependencies { .. } | Flag::DependencyTarget | Flag::PhonyTargets => true,
            Flag::Own(own) => own != Own::Toolkit,
            _ => ["-MF", "-MT", "-MQ", "-MJ", "-MP", "--dependency-output", "--cuda-feature"]
                .iter()
                .chain(&["-serialize-diagnostics", "--serialize-diagnostics"])
                .any(|name| token.words[0].begins(name)),
        };
        kept.extend(token.words.iter().filter(|_| !is_dropped).cloned());
    }
    kept.extend((!stops).then(|| "-c".into()));
    kept.extend(["-o".into(), trace.with_extension("o").into()]);
    kept.extend(match dialect {
        Dialect::Nvcc => vec![
            format!("-gencode=arch=compute_{0},code=sm_{0}", arch.id()).into(),
            "-Xptxas=-v".into(),
            join("--fdevice-time-trace=", trace.with_extension("")),
        ],
        Dialect::Clang => vec![
            format!("--offload-arch={arch}").into(),
            "--offload-device-only".into(),
            "-Xcuda-ptxas".into(),
            "-v".into(),
            "-Wno-unused-command-line-argument".into(),
            // The driver gives its own flag to the host pass alone.
            "-Xclang".into(),
            join("-ftime-trace=", trace),
            "-Xclang".into(),
            "-ftime-trace-granularity=100".into(),
        ],
    });
    kept
}
