//! The image, PTX-version and ptxas controls in NVIDIA's device link.
//!
//! nvlink runs no ptxas: it has an assembler built in. PTX stays in the objects as it was compiled.

use std::path::Path;

use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, Kind as ImageKind};

use super::inputs::Module;
use crate::context::Context;
use crate::model::{Kind, Meaning, Piece, Plan, Step};
use crate::request::Form;

pub fn apply(plan: &mut Plan, modules: &[Module], context: &Context) -> Result<()> {
    let controls = &context.request.controls;
    let mut left_to_driver = Vec::new();
    for step in plan.of_kind(Kind::DeviceLink).filter(|_| !controls.is_empty()) {
        let Some(arch) = step.arch else { continue };
        let excluded = controls.includes(Form::Sass, &[arch]) == Some(false);
        for module in modules {
            check_ptx(module, arch, excluded, context)?;
            if !excluded && step.output().is_some() {
                check_assembler(module, step, arch, context)?;
            }
        }
        left_to_driver.extend((excluded && !modules.is_empty()).then_some(arch));
    }
    left_to_driver.into_iter().for_each(|arch| leave_to_driver(plan, arch));
    Ok(())
}

/// The link no longer knows which source a module came from, so this cannot wait for it.
pub fn check_rules_reach_code(plan: &Plan, context: &Context) -> Result<()> {
    for bundle in plan.of_kind(Kind::Bundle) {
        let Some(source) = &bundle.source else { continue };
        let images = bundle.images();
        let is_assembled =
            |arch| images.iter().any(|image| image.kind == ImageKind::Cubin && image.arch == arch);
        for image in
            images.iter().filter(|image| image.kind == ImageKind::Nvvm && !is_assembled(image.arch))
        {
            let setting = |source| context.setting(source, &[image.arch]);
            if setting(Some(source)).ptxas != setting(None).ptxas {
                return Err(cannot_use_ptxas(&source.display().to_string(), image.arch));
            }
        }
    }
    Ok(())
}

fn cannot_use_ptxas(name: &str, arch: Arch) -> Error {
    Error::new(format!(
        "nvlink would assemble {name} for {arch} itself, and cannot use the chosen ptxas or its flags"
    ))
    .hint(format!("compile it to machine code for {arch} with that ptxas, and without -dlto"))
}

fn check_ptx(module: &Module, arch: Arch, without_sass: bool, context: &Context) -> Result<()> {
    let name = &module.name;
    let asked = context.request.controls.includes(Form::Ptx, &[arch]) == Some(true);
    if (without_sass || asked) && !module.has(ImageKind::Ptx, arch) {
        let why = if without_sass { "machine code is excluded" } else { "PTX is wanted" };
        let message =
            format!("{why} for {arch}, and {name} has no PTX for it: {}", module.holdings());
        return Err(Error::new(message).hint(format!("compile it with --cuda-include-ptx={arch}")));
    }
    let pin = context.setting(module.source.as_deref(), &[arch]).ptx_version;
    let images = module.images.iter().filter(|image| image.arch.number == arch.number);
    match pin.zip(images.filter_map(|image| image.ptx_version).max()) {
        Some((pin, version)) if version > pin => Err(Error::new(format!(
            "the PTX version is pinned to {pin}, and {name} holds PTX {version}"
        ))
        .hint(format!("compile it with --ptx-version={pin}: a link does not rewrite PTX"))),
        _ => Ok(()),
    }
}

fn check_assembler(module: &Module, nvlink: &Step, arch: Arch, context: &Context) -> Result<()> {
    let setting = context.setting(module.source.as_deref(), &[arch]);
    let optimizes = nvlink.has(Meaning::Lto) && module.has(ImageKind::Nvvm, arch);
    let chosen = setting.ptxas.is_some() || !setting.ptxas_flags.is_empty();
    if !chosen || (!optimizes && module.has(ImageKind::Cubin, arch)) {
        return Ok(());
    }
    Err(cannot_use_ptxas(&module.name, arch))
}

/// nvcc's form for `code=compute_XX`: no image, and the driver links the objects' PTX at load time.
fn leave_to_driver(plan: &mut Plan, arch: Arch) {
    let is_link = |step: &Step| step.kind == Kind::DeviceLink;
    let found = plan.steps.iter().position(|step| is_link(step) && step.arch == Some(arch));
    let Some(index) = found else { return };
    let mut nvlink = plan.steps.remove(index);
    let cubin = nvlink.output().map(Path::to_owned);
    for bundle in plan.steps.iter_mut().filter(|step| step.kind == Kind::Bundle) {
        let mut images = bundle.images();
        if images.iter().any(|image| Some(&image.file) == cubin.as_ref()) {
            images.retain(|image| Some(&image.file) != cubin.as_ref());
            bundle.set_images(&images);
        }
    }

    let list = |step: &Step| step.file(Meaning::ModuleList).map(Path::to_owned);
    if let Some(other) = plan.steps.iter().rposition(is_link) {
        // One arch's list of modules serves them all.
        let lists = list(&plan.steps[other]).zip(list(&nvlink).filter(|file| plan.is_read(file)));
        if let Some((old, new)) = lists {
            plan.steps[other].replace_file(&old, &new);
        }
        return;
    }
    nvlink.change(Meaning::Arch, Piece::text(format!("compute_{}", arch.id())));
    [Meaning::NvvmFolder, Meaning::Lto, Meaning::Output]
        .into_iter()
        .for_each(|it| nvlink.remove(it));
    plan.steps.insert(index, nvlink);
}
