//! Which forms of each arch go into the fatbin.

use warpcc_base::{Error, Result};
use warpcc_fatbin::Arch;
use warpcc_fatbin::Kind::{Cubin, Ptx};

use crate::context::Context;
use crate::model::{Arg, Image, Kind, Meaning, Piece, Plan, Step, Syntax};
use crate::request::{Controls, Form};

/// One PTX file and the cubins that are made from it.
struct Unit {
    ptx: Option<Image>,
    embeds_ptx: bool,
    cubins: Vec<Image>,
}

pub fn apply(plan: &mut Plan, context: &Context) -> Result<()> {
    let controls = &context.request.controls;
    if controls.images.is_empty() {
        return Ok(());
    }
    let excluded = |step: &Step| controls.includes(Form::Sass, step.arch.as_slice()) == Some(false);
    let packaged = |step: &&Step| {
        let is_packaged = |file| plan.of_kind(Kind::Package).any(|package| package.reads(file));
        excluded(step) && step.outputs().any(is_packaged)
    };
    if let Some(step) = plan.steps.iter().find(packaged) {
        return Err(Error::new(format!(
            "LLVM's offload format cannot hold {} as PTX alone",
            step.variant()
        ))
        .hint(
            "drop --no-cuda-include-sass, or for CUDA, drop --offload-new-driver and -foffload-lto",
        ));
    }
    let before = plan.clone();
    for index in (0..plan.steps.len()).rev() {
        if plan.steps[index].kind == Kind::Bundle && plan.steps[index].source.is_some() {
            choose_images(plan, index, context)?;
        }
    }
    // nvcc also runs ptxas with no output, to check PTX that it does not assemble.
    let is_idle = |step: &Step| match step.output() {
        Some(cubin) => before.is_read(cubin) && !plan.is_read(cubin),
        None => excluded(step) || controls.includes(Form::Ptx, step.arch.as_slice()) == Some(false),
    };
    let idle: Vec<bool> =
        plan.steps.iter().map(|step| step.kind == Kind::Assemble && is_idle(step)).collect();
    let mut idle = idle.into_iter();
    plan.steps.retain(|_| idle.next() == Some(false));
    Ok(())
}

fn choose_images(plan: &mut Plan, index: usize, context: &Context) -> Result<()> {
    let controls = &context.request.controls;
    let mut images = plan.steps[index].images();
    let mut names = plan.names();
    let (mut added, mut emptied) = (Vec::new(), Vec::new());
    for unit in units(plan, &images) {
        let archs: Vec<Arch> =
            unit.ptx.iter().chain(&unit.cubins).map(|image| image.arch).collect();
        let embeds_ptx =
            unit.ptx.is_some() && controls.includes(Form::Ptx, &archs).unwrap_or(unit.embeds_ptx);
        let position =
            |images: &[Image], image: &Image| images.iter().position(|other| other == image);
        if let Some(ptx) = &unit.ptx {
            if embeds_ptx && !unit.embeds_ptx {
                let last_cubin = unit.cubins.last().and_then(|cubin| position(&images, cubin));
                images.insert(last_cubin.map_or(images.len(), |last| last + 1), ptx.clone());
            }
            if unit.cubins.is_empty() && controls.includes(Form::Sass, &archs) == Some(true) {
                let cubin =
                    Image { kind: Cubin, arch: ptx.arch, file: names.fresh(&ptx.file, ".cubin") };
                added.push(assemble_step(&plan.steps[index], ptx, &cubin, context)?);
                images.insert(position(&images, ptx).unwrap_or_default(), cubin);
            }
            images.retain(|image| image != ptx || embeds_ptx);
        }
        let dropped: Vec<&Image> = unit
            .cubins
            .iter()
            .filter(|cubin| controls.includes(Form::Sass, &[cubin.arch]) == Some(false))
            .collect();
        images.retain(|image| !dropped.contains(&image));
        if !embeds_ptx {
            emptied.extend(dropped.iter().map(|cubin| cubin.arch));
            emptied.extend(archs.first().filter(|_| unit.cubins.is_empty()));
        }
    }
    // -arch=sm_90a brings compute_90 with it, and that one may go.
    if let Some(arch) =
        emptied.iter().find(|arch| images.iter().all(|image| image.arch.number != arch.number))
    {
        return Err(neither_form(*arch, controls));
    }
    plan.steps[index].set_images(&images);
    plan.steps.splice(index..index, added);
    Ok(())
}

fn neither_form(arch: Arch, controls: &Controls) -> Error {
    let error = Error::new(format!("{arch} would be embedded neither as machine code nor as PTX"));
    let excluding = controls
        .images
        .iter()
        .rfind(|flag| flag.form == Form::Sass && flag.arch.is_none_or(|named| named == arch));
    error.hint(match excluding {
        Some(flag) if flag.arch.is_some() => {
            format!("add --cuda-include-ptx={arch}, or drop --no-cuda-include-sass={arch}")
        }
        _ => format!("add --cuda-include-ptx={arch}, or add --cuda-include-sass={arch}"),
    })
}

fn units(plan: &Plan, images: &[Image]) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    for image in images.iter().filter(|image| image.kind == Cubin || image.kind == Ptx) {
        let ptx = if image.kind == Ptx { Some(image.clone()) } else { source_of(plan, image) };
        let file = |ptx: &Option<Image>| ptx.as_ref().map(|ptx| ptx.file.clone());
        let known = units.iter().position(|unit| ptx.is_some() && file(&unit.ptx) == file(&ptx));
        let index = known.unwrap_or_else(|| {
            units.push(Unit { ptx, embeds_ptx: false, cubins: Vec::new() });
            units.len() - 1
        });
        let unit = &mut units[index];
        if image.kind == Ptx {
            (unit.ptx, unit.embeds_ptx) = (Some(image.clone()), true);
        } else {
            unit.cubins.push(image.clone());
        }
    }
    units
}

/// The PTX that a cubin is assembled from, as an image.
fn source_of(plan: &Plan, cubin: &Image) -> Option<Image> {
    let file = plan.steps[plan.producer(&cubin.file)?].inputs().next()?;
    let arch = plan.producer(file).and_then(|index| plan.steps[index].arch).unwrap_or(cubin.arch);
    Some(Image { kind: Ptx, arch, file: file.into() })
}

/// nvcc gives fatbinary its ptxas options, for the driver to use when it compiles the PTX.
fn assemble_step(bundle: &Step, ptx: &Image, cubin: &Image, context: &Context) -> Result<Step> {
    let options = bundle.value(Meaning::AssemblerOptions).unwrap_or_default();
    let flags = format!("-arch={} -m64 {}", cubin.arch, options.display());
    let mut step =
        Step::tool(Kind::Assemble, Syntax::Ptxas, context.toolkit()?.tool("ptxas")?, &flags);
    step.args.push(Arg::input(&ptx.file));
    step.push(Meaning::Output, Piece::output(&cubin.file));
    Ok(Step { source: bundle.source.clone(), ..step })
}
