//! The nvcc dialect, whose dry run already holds the device link.

use std::path::Path;

use warpcc_base::words::file_name;
use warpcc_base::{Error, Result};
use warpcc_fatbin::OffloadKind;

use super::carriers::Replacement;
use super::line::Name;
use super::survey::Survey;
use super::{archs, carriers, images};
use crate::context::Context;
use crate::model::{Arg, Kind, Meaning, Plan, Step};
use crate::request::Request;

/// With no arch on the line, nvcc would link for its default arch and drop the code of all others.
pub fn take_archs_from_inputs(request: &mut Request, survey: &Survey) {
    if !request.archs.is_empty() || request.has_cuda_source() {
        return;
    }
    for arch in archs::of_modules(survey) {
        let flag = format!("-gencode=arch=compute_{0},code=sm_{0}", arch.id());
        request.args.push(flag.into());
    }
}

pub fn complete(plan: &mut Plan, survey: &Survey, context: &Context) -> Result<()> {
    refuse_llvm_format(plan, survey)?;
    let Some(first) = plan.steps.iter().position(|step| step.kind == Kind::DeviceLink) else {
        return Ok(());
    };
    plan.steps.iter_mut().filter(|step| is_stub(step)).for_each(drop_link_inputs);
    for step in plan.of_kind(Kind::DeviceLink) {
        let waived = step.has(Meaning::NoArchWarning);
        if let Some(arch) = step.arch.filter(|_| !waived) {
            archs::check(survey, arch)?;
        }
    }
    show_hidden_modules(plan, first, survey);
    images::apply(plan, &survey.modules, context)
}

/// Whether the archs, or the verdict on them, depend on which archive members the program uses.
pub fn depends_on_members(plan: &Plan, survey: &Survey, request: &Request) -> bool {
    let decide_archs = request.archs.is_empty() && survey.modules.iter().all(|it| it.in_archive);
    let archs = || plan.of_kind(Kind::DeviceLink).filter_map(|step| step.arch);
    let mut members = survey.modules.iter().filter(|module| module.in_archive);
    members.any(|member| decide_archs || archs().any(|arch| !member.serves(arch)))
}

/// The device link's object refers to every module, so that a trial with it would take them all.
pub fn leave_out_device_link(plan: &mut Plan) {
    let stub = plan.steps.iter().find(|step| is_stub(step)).and_then(Step::output);
    let Some(stub) = stub.map(Path::to_owned) else { return };
    plan.steps.retain(|step| step.source.is_some() || step.kind == Kind::Link);
    for linker in plan.steps.iter_mut().filter(|step| step.kind == Kind::Link) {
        linker.args.retain(|arg| arg.text() != stub.as_os_str());
    }
}

/// nvlink does not see such code, and the program would start without its kernels.
fn refuse_llvm_format(plan: &Plan, survey: &Survey) -> Result<()> {
    let host_link = plan.of_kind(Kind::Link).next();
    let is_lost = |kind| match host_link {
        Some(link) => !link.has(Meaning::Offload) && !link.has(Meaning::Partial),
        None => kind == OffloadKind::Cuda,
    };
    let mut lost = survey.offloaded.iter().filter(|object| is_lost(object.kind));
    let Some(object) = lost.find(|object| survey.requires(&object.name, object.in_archive)) else {
        return Ok(());
    };
    let error = Error::new(format!(
        "{} holds device code in LLVM's offload format, which nvcc cannot link",
        object.name
    ))
    .hint("link with warpcc clang++, which takes both formats");
    Err(match object.kind {
        OffloadKind::Cuda => error.hint(
            "or compile it with warpcc and -fgpu-rdc, without --offload-new-driver and -foffload-lto",
        ),
        _ => error,
    })
}

fn is_stub(step: &Step) -> bool {
    step.kind == Kind::HostCompile && step.has(Meaning::LinkedFatbin)
}

/// `-Xcompiler libx.so` is meant for the link, and the stub's compile would take it for a source.
fn drop_link_inputs(stub: &mut Step) {
    let is_link_input = |file: &Path| {
        let mut endings = file_name(file).as_encoded_bytes().split(|byte| *byte == b'.').skip(1);
        file.is_file() && endings.any(|ending| matches!(ending, b"so" | b"a" | b"o"))
    };
    stub.args
        .retain(|arg| arg.meaning != Meaning::Operand || !is_link_input(Path::new(&arg.text())));
}

fn show_hidden_modules(plan: &mut Plan, first: usize, survey: &Survey) {
    for Replacement { file, step } in carriers::plan(survey, plan, &mut plan.names()) {
        let input = survey.files.iter().find(|input| input.path == file);
        let (meaning, old) = match input.map(|input| &input.name) {
            Some(Name::Library { name, .. }) => (Meaning::Library, name.as_os_str()),
            _ => (Meaning::Operand, file.as_os_str()),
        };
        for nvlink in plan.steps.iter_mut().filter(|step| step.kind == Kind::DeviceLink) {
            nvlink.args.retain(|arg| arg.meaning != meaning || arg.text() != old);
            nvlink.args.extend(step.outputs().map(Arg::input));
        }
        plan.steps.insert(first, step);
    }
}
