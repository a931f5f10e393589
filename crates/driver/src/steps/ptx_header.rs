//! Rewrites the `.version` and `.target` directives of a PTX file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_fatbin::{PtxVersion, ptx};

use super::{Definition, Outcome, read, split, write_output};
use crate::plan::files::Names;
use crate::plan::{Plan, Role, Step};
use crate::words::{Words, replace};

pub(super) const REWRITE: Definition = Definition { name: "ptx-header", run: rewrite };

/// The options are `--version X.Y`, `--at-most X.Y` and `--target ARCH`.
pub fn step(options: impl IntoIterator<Item: Into<OsString>>, input: &Path, output: &Path) -> Step {
    REWRITE.step(
        Role::Adapt,
        options.into_iter().map(Into::into).collect(),
        output,
        vec![input.to_owned()],
    )
}

/// Passes a step's PTX through this one, so that all of its readers see the new header.
pub fn insert_after(
    plan: &mut Plan,
    index: usize,
    options: impl IntoIterator<Item: Into<OsString>>,
) {
    let mut names = Names::of(plan);
    let producer = &mut plan.steps[index];
    let output = PathBuf::from(producer.args().value("-o").unwrap_or_default());
    let unchanged = names.fresh(&output, ".original.ptx");
    producer.set_output(&unchanged);
    let rewrite = step(options, &unchanged, &output).beside(producer);
    plan.steps.insert(index + 1, rewrite);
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

impl Step {
    pub fn writes_ptx(&self) -> bool {
        let args = self.args();
        let is_lto =
            self.output().and_then(Path::extension).is_some_and(|ending| ending == "ltoir");
        match self.role {
            Role::DeviceCompile if self.is_clang_pass() => {
                args.has("-S") && !args.has("-emit-llvm")
            }
            Role::DeviceCompile => !is_lto && !args.has("-lto") && !args.has("--emit-optix-ir"),
            _ => false,
        }
    }
}
