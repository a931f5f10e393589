//! Which ptxas assembles each PTX file, and with what flags.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use warpcc_base::{Error, Result, is_program};
use warpcc_fatbin::{Arch, PtxVersion};

use crate::assembler::Assembler;
use crate::builtins::ptx_header;
use crate::context::{Context, Machine};
use crate::model::{Kind, Names, Plan, Program, Step};
use crate::request::{Dialect, Setting};

/// The newest PTX that the ptxas of each source and arch reads.
pub type Ceilings = HashMap<(Option<PathBuf>, Option<Arch>), PtxVersion>;

pub fn apply(plan: &mut Plan, context: &Context) -> Result<Ceilings> {
    let request = context.request;
    let is_clang = request.dialect == Dialect::Clang;
    // nvcc has already checked the arch against its own ptxas. A plan may be printed for a tree that
    // has no tools.
    let is_unchecked = is_clang && (request.show.is_none() || context.toolkit().is_ok());
    let (mut known, mut ceilings, mut names) = (HashMap::new(), Ceilings::new(), plan.names());
    for mut step in std::mem::take(&mut plan.steps) {
        let Some(own) = step.tool_path().filter(|_| step.kind == Kind::Assemble) else {
            plan.steps.push(step);
            continue;
        };
        let setting = context.setting(step.source.as_deref(), step.arch.as_slice());
        let program = context.ptxas(&setting)?.unwrap_or(own.to_owned());
        if request.show.is_none() {
            require(&program, &setting, context)?;
        }
        if is_unchecked || setting.ptxas.is_some() || setting.ptx_version.is_some() {
            let assembler = match known.entry(program.clone()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Assembler::probe(&program, context.machine)?),
            };
            check(assembler, step.arch, &setting, context.machine)?;
            if let Some(newest) = assembler.newest_ptx {
                ceilings.insert((step.source.clone(), step.arch), newest);
                // Unless the version is pinned, clang is told to write one that fits.
                if setting.ptxas.is_some() && (!is_clang || setting.ptx_version > Some(newest)) {
                    plan.steps.extend(lower_input(&mut step, newest, &mut names));
                }
            }
        }
        step.program = Program::Tool(program);
        step.add_flags(&setting.ptxas_flags);
        plan.steps.push(step);
    }
    Ok(ceilings)
}

/// The ptxas that a link will run.
pub fn checked_assembler(arch: Arch, setting: &Setting, context: &Context) -> Result<Assembler> {
    let program = context.ptxas(setting)?.map_or_else(|| context.toolkit()?.tool("ptxas"), Ok)?;
    require(&program, setting, context)?;
    let assembler = Assembler::probe(&program, context.machine)?;
    check(&assembler, Some(arch), setting, context.machine).map(|()| assembler)
}

fn require(program: &Path, setting: &Setting, context: &Context) -> Result<()> {
    if is_program(program) {
        return Ok(());
    }
    let error = Error::new(format!("there is no ptxas at {}", program.display()));
    if setting.ptxas.is_some() {
        return Err(error.hint("correct the path, or name a release with --ptxas-version"));
    }
    let cause = context.toolkit().and_then(|toolkit| toolkit.tool("ptxas")).err();
    Err(cause
        .unwrap_or(error)
        .hint("to build without ptxas, add --cuda-include-ptx=all --no-cuda-include-sass=all"))
}

fn check(
    assembler: &Assembler,
    arch: Option<Arch>,
    setting: &Setting,
    machine: &dyn Machine,
) -> Result<()> {
    if let Some(arch) = arch.filter(|arch| assembler.lacks(*arch)) {
        let supported: Vec<String> = assembler.archs.iter().map(Arch::to_string).collect();
        return Err(Error::new(format!("{} cannot assemble {arch}", assembler.name(machine)?))
            .hint(format!("it supports {}", supported.join(", ")))
            .hint(format!("choose another for this arch with --ptxas-version={arch}=VERSION or --ptxas-path={arch}=PATH")));
    }
    match setting.ptx_version.zip(assembler.newest_ptx) {
        Some((pin, newest)) if pin > newest && setting.ptxas.is_none() => Err(Error::new(format!(
            "the PTX version is pinned to {pin}, and {} reads up to {newest}",
            assembler.name(machine)?
        ))
        .hint(format!("pin {newest} or older, or choose a newer ptxas with --ptxas-version"))),
        _ => Ok(()),
    }
}

/// Gives this ptxas its own copy of the PTX, so that what is embedded keeps its version.
fn lower_input(ptxas: &mut Step, newest: PtxVersion, names: &mut Names) -> Option<Step> {
    let original = ptxas.inputs().next()?.to_owned();
    let lowered = names.fresh(&original, &format!(".{}.ptx", ptxas.variant()));
    ptxas.replace_file(&original, &lowered);
    let options = ["--at-most", &newest.to_string()];
    Some(ptx_header::REWRITE.step(options, &lowered, [original.as_path()]).beside(ptxas))
}
