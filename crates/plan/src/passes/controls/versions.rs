//! The PTX version that each front end writes.

use std::path::Path;

use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, PtxVersion};

use super::assembly::Ceilings;
use crate::assembler::oldest_ptx;
use crate::builtins::ptx_header;
use crate::context::Context;
use crate::model::{Arg, Kind, Meaning, Piece, Plan, Step, Syntax};

/// What clang asks for when it knows no toolkit, which says nothing of what its back end can write.
const WITHOUT_TOOLKIT: PtxVersion = PtxVersion::new(4, 2);

/// cicc has no option for the version, so its output is relabelled, and ptxas confirms that it fits.
pub fn pin_cicc(plan: &mut Plan, context: &Context) -> Result<()> {
    for index in (0..plan.steps.len()).rev() {
        let step = &plan.steps[index];
        let Some(ptx) = step.output().filter(|_| step.writes_ptx() && !step.is_clang_pass()) else {
            continue;
        };
        let assembled_for: Vec<Arch> = plan
            .of_kind(Kind::Assemble)
            .filter(|reader| reader.reads(ptx))
            .filter_map(|reader| reader.arch)
            .collect();
        let Some(version) = pinned(step, &assembled_for, context)? else { continue };
        if assembled_for.is_empty() {
            let check = check_step(step, ptx, context)?;
            plan.steps.insert(index + 1, check);
        }
        ptx_header::insert_after(plan, index, ["--version", &version.to_string()]);
    }
    Ok(())
}

/// Given a virtual arch, ptxas only checks its input.
fn check_step(cicc: &Step, ptx: &Path, context: &Context) -> Result<Step> {
    let arch = format!("-arch=compute_{}", cicc.arch.map(Arch::id).unwrap_or_default());
    let mut step =
        Step::tool(Kind::Assemble, Syntax::Ptxas, context.toolkit()?.tool("ptxas")?, &arch);
    step.args.push(Arg::input(ptx));
    if cicc.has(Meaning::Relocatable) {
        step.push(Meaning::Relocatable, Piece::text(""));
    }
    Ok(step.beside(cicc))
}

fn pinned(step: &Step, assembled_for: &[Arch], context: &Context) -> Result<Option<PtxVersion>> {
    let archs = [step.arch.as_slice(), assembled_for].concat();
    let version = context.setting(step.source.as_deref(), &archs).ptx_version;
    version.zip(step.arch).map_or(Ok(()), |(version, arch)| check_pin(arch, version))?;
    Ok(version)
}

pub fn check_pin(arch: Arch, version: PtxVersion) -> Result<()> {
    let Some(oldest) = oldest_ptx(arch).filter(|oldest| version < *oldest) else { return Ok(()) };
    Err(Error::new(format!(
        "{arch} needs PTX {oldest} or newer, and the version is pinned to {version}"
    ))
    .hint(format!("pin {oldest} or newer, or build for an older arch")))
}

/// Tells clang's back end the pinned version, or else one that suits both the arch and its ptxas.
pub fn set_for_clang(plan: &mut Plan, ceilings: &Ceilings, context: &Context) -> Result<()> {
    for index in (0..plan.steps.len()).rev() {
        let step = &mut plan.steps[index];
        if step.kind != Kind::DeviceCompile || !step.is_clang_pass() {
            continue;
        }
        let feature = step.value(Meaning::PtxVersion);
        let default = feature.and_then(|feature| PtxVersion::from_feature(feature.to_str()?));
        let pin = pinned(step, &[], context)?;
        let ceiling = ceilings.get(&(step.source.clone(), step.arch)).copied();
        let suitable = default
            .max(step.arch.and_then(oldest_ptx))
            .map(|version| ceiling.map_or(version, |ceiling| version.min(ceiling)));
        let Some(version) = pin.or(suitable).filter(|version| Some(*version) != default) else {
            continue;
        };
        if !step.change(Meaning::PtxVersion, Piece::text(version.feature())) {
            step.prepend(Meaning::PtxVersion, Piece::text(version.feature()));
        }
        // A back end that is older than the version ignores it.
        if pin > suitable && step.writes_ptx() && default > Some(WITHOUT_TOOLKIT) {
            ptx_header::insert_after(plan, index, ["--version", &version.to_string()]);
        }
    }
    Ok(())
}
