//! Rewrites the `.version` and `.target` directives of a PTX file.

use std::ffi::OsString;
use std::path::PathBuf;

use warpcc_base::words::{Words, replace};
use warpcc_fatbin::{PtxVersion, ptx};

use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::{Builtin, Meaning, Piece, Plan};

/// The options are `--version X.Y`, `--at-most X.Y` and `--target ARCH`.
pub const REWRITE: Builtin = Builtin { name: "ptx-header", run: rewrite };

/// Passes a step's PTX through this one, so that all of its readers see the new header.
pub fn insert_after(plan: &mut Plan, index: usize, options: [&str; 2]) {
    let step = &mut plan.steps[index];
    let output = PathBuf::from(&step.value(Meaning::Output).unwrap_or_default());
    // It may have been standard output.
    step.change(Meaning::Output, Piece::output(&output));
    plan.filter_output(index, &output, ".original.ptx", |from, to| {
        REWRITE.step(options, to, [from])
    });
}

fn rewrite(args: &[OsString]) -> Outcome {
    let (options, inputs) = split(args);
    let mut text = read(inputs.first().ok_or("no PTX file was named")?)?;
    let header = ptx::Header::parse(&text).map_err(|error| error.to_string())?;
    let option = |name| options.value(name)?.to_str();
    let lowered =
        option("--at-most").and_then(PtxVersion::parse).map(|newest| newest.min(header.version));
    if let Some(version) = option("--version").and_then(PtxVersion::parse).or(lowered) {
        text = ptx::with_version(&text, version).map_err(|error| error.to_string())?;
    }
    if let Some(target) = option("--target") {
        let old = format!("\n.target {}", header.target);
        text = replace(&text, old.as_bytes(), format!("\n.target {target}").as_bytes());
    }
    write_output(options, text)
}
