//! The archs of a clang compile, including the names that only nvcc has: `all`, `all-major`,
//! `native` without a GPU, and the `f` suffix.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use warpcc_action::Command;
use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, Suffix};

use crate::assembler::Assembler;
use crate::builtins::ptx_header;
use crate::context::Context;
use crate::model::{Kind, Meaning, Piece, Plan};

/// How clang refuses an arch that it does not know.
pub const UNKNOWN_ARCH: &str = "gpu architecture: ";

/// clang's own default, which CUDA 13 cannot assemble.
const OLDEST_DEFAULT: Arch = Arch::new(52);

#[derive(Default)]
pub struct Targets {
    names: BTreeSet<String>,
    /// Passed on, since a configuration file may have added them.
    removed: BTreeSet<String>,
    /// From `all`: left out if this clang does not know them.
    optional: BTreeSet<String>,
    /// Family archs that this clang does not know, and compiles as their base arch.
    families: Vec<Arch>,
}

impl Targets {
    pub fn of(context: &Context) -> Result<Self> {
        let mut targets = Self::default();
        for flag in &context.request.archs {
            targets.removed.extend((!flag.add).then(|| flag.name.clone()));
            let names = match flag.name.as_str() {
                "all" if !flag.add => targets.names.iter().cloned().collect(),
                "all" | "all-major" => {
                    let archs = assembler(context)?
                        .archs
                        .into_iter()
                        .filter(|arch| arch.suffix == Suffix::None);
                    let mut archs: Vec<Arch> = archs.collect();
                    if flag.name == "all-major" {
                        archs.dedup_by_key(|arch| arch.major());
                    }
                    targets.optional.extend(archs.iter().map(Arch::to_string));
                    archs.iter().map(Arch::to_string).collect()
                }
                "native" => native(context)?,
                name => {
                    targets.optional.remove(name);
                    vec![name.to_owned()]
                }
            };
            for name in names {
                if flag.add {
                    targets.names.insert(name)
                } else {
                    targets.names.remove(&name)
                };
            }
        }
        Ok(targets)
    }

    pub fn args(&self) -> impl Iterator<Item = OsString> {
        let is_clangs = |name: &&String| !["all-major", "native"].contains(&name.as_str());
        let removed = self.removed.iter().filter(is_clangs);
        let added = self.names.iter().map(|name| format!("--offload-arch={name}"));
        removed.map(|name| format!("--no-offload-arch={name}")).chain(added).map(OsString::from)
    }

    /// Works round an arch that clang has just refused. Returns whether to ask again.
    pub fn adapt_to(&mut self, refusal: &[u8]) -> Result<bool> {
        let refusal = String::from_utf8_lossy(refusal);
        let refused =
            refusal.lines().find_map(|line| Some(line.split_once(UNKNOWN_ARCH)?.1.trim()));
        if refused.is_some_and(|name| self.removed.remove(name)) {
            return Ok(true);
        }
        let Some(name) = refused.filter(|name| self.names.contains(*name)) else {
            return Ok(false);
        };
        let family = Arch::parse(name)
            .filter(|arch| arch.suffix == Suffix::Family && name.starts_with("sm_"));
        if let Some(family) = family {
            let base = Arch::new(family.number);
            if !self.names.insert(base.to_string()) {
                return Err(Error::new(format!(
                    "this clang cannot build {family} and {base} together"
                ))
                .hint(format!("drop {base}: {family} runs on that GPU too")));
            }
            self.families.push(family);
        }
        Ok((family.is_some() || self.optional.contains(name)) && self.names.remove(name))
    }

    /// Replaces clang's default arch if ptxas lacks it. Returns whether to ask again.
    pub fn replace_default(&mut self, plan: &Plan, context: &Context) -> Result<bool> {
        let step = plan
            .of_kind(Kind::Assemble)
            .next()
            .filter(|_| self.names.is_empty() && context.request.has_cuda_source());
        let Some((step, arch)) = step.and_then(|step| Some((step, step.arch?))) else {
            return Ok(false);
        };
        let chosen = context.ptxas(&context.setting(step.source.as_deref(), &[arch]))?;
        let ptxas = chosen.as_deref().or(step.tool_path()).unwrap_or(Path::new(""));
        let assembler = Assembler::probe(ptxas, context.machine)?;
        let replacement = default_arch(&assembler).filter(|_| assembler.lacks(arch));
        self.names.extend(replacement.map(|arch| arch.to_string()));
        Ok(replacement.is_some())
    }

    /// Turns the steps for each family's base arch into steps for the family.
    pub fn restore_families(&self, plan: &mut Plan) {
        for &family in &self.families {
            let base = Arch::new(family.number);
            for index in (0..plan.steps.len()).rev() {
                let step = &mut plan.steps[index];
                if step.kind == Kind::Bundle {
                    let mut images = step.images();
                    images
                        .iter_mut()
                        .filter(|image| image.arch == base)
                        .for_each(|image| image.arch = family);
                    step.set_images(&images);
                } else if step.arch == Some(base) {
                    step.arch = Some(family);
                    if step.kind == Kind::Assemble {
                        step.change(Meaning::Arch, Piece::text(family.to_string()));
                    } else if step.kind == Kind::DeviceCompile {
                        let define = format!("__CUDA_ARCH_FAMILY_SPECIFIC__={}0", family.number);
                        step.prepend(Meaning::Define, Piece::text(define));
                    }
                    if step.writes_ptx() {
                        ptx_header::insert_after(plan, index, ["--target", &family.to_string()]);
                    }
                }
            }
        }
    }
}

fn assembler(context: &Context) -> Result<Assembler> {
    Assembler::probe(&context.toolkit()?.tool("ptxas")?, context.machine)
}

fn default_arch(assembler: &Assembler) -> Option<Arch> {
    assembler.archs.iter().copied().find(|arch| *arch >= OLDEST_DEFAULT)
}

/// The archs of this machine's GPUs, or with none, the default.
fn native(context: &Context) -> Result<Vec<String>> {
    let args = [
        "-###",
        "-fsyntax-only",
        "--cuda-device-only",
        "-nocudainc",
        "-nocudalib",
        "--offload-arch=native",
        "-xcuda",
        "/dev/null",
    ];
    let answer = context.machine.ask_afresh(Command::new(&context.tools.compiler, args))?;
    let said = String::from_utf8_lossy(&answer.printed.stderr);
    let cpus = said.split("\"-target-cpu\" \"").skip(1).filter_map(|rest| rest.split('"').next());
    let mut found: Vec<Arch> =
        cpus.filter_map(Arch::parse).filter(|_| answer.status == 0).collect();
    // Distributions package clang's own tool for this separately.
    let query = context.toolkit().and_then(|toolkit| toolkit.tool("__nvcc_device_query")).ok();
    if let Some(query) = query.filter(|_| found.is_empty()) {
        let answer = context.machine.ask_afresh(Command::new(&query, [""; 0]))?;
        let numbers = String::from_utf8_lossy(&answer.printed.stdout).into_owned();
        found.extend(numbers.split(',').filter_map(|number| Arch::parse(number.trim())));
    }
    if found.is_empty() {
        let arch = default_arch(&assembler(context)?).unwrap_or(OLDEST_DEFAULT);
        let warning = Error::new(format!(
            "no GPU was found for --offload-arch=native, so this builds for {arch}"
        ));
        context.machine.warn(&warning.hint("name the arch of the GPU that will run it"));
        found.push(arch);
    }
    Ok(found.iter().map(Arch::to_string).collect())
}
