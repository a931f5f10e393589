//! The nvcc dialect, whose dry run already holds the device link.

use std::path::Path;

use warpcc_base::words::file_name;
use warpcc_base::{Error, Result};
use warpcc_fatbin::OffloadKind;

use super::hidden_modules::Replacement;
use super::inputs::Inputs;
use super::line::Name;
use super::{archs, hidden_modules, images};
use crate::context::Context;
use crate::model::{Arg, Kind, Meaning, Plan, Step};
use crate::request::Request;

/// With no arch on the line, nvcc would link for its default arch and drop the code of all others.
pub fn take_archs_from_inputs(request: &mut Request, inputs: &Inputs) {
    if !request.archs.is_empty() || request.has_cuda_source() {
        return;
    }
    for arch in archs::of_modules(inputs, request) {
        let flag = format!("-gencode=arch=compute_{0},code=sm_{0}", arch.id());
        request.args.push(flag.into());
    }
}

pub fn complete(plan: &mut Plan, inputs: &Inputs, context: &Context) -> Result<()> {
    refuse_llvm_format(plan, inputs)?;
    let Some(first) = plan.steps.iter().position(|step| step.kind == Kind::DeviceLink) else {
        return Ok(());
    };
    plan.steps.iter_mut().filter(|step| is_stub(step)).for_each(drop_link_inputs);
    for step in plan.of_kind(Kind::DeviceLink) {
        let waived = step.has(Meaning::NoArchWarning);
        if let Some(arch) = step.arch.filter(|_| !waived) {
            archs::check(inputs, arch)?;
        }
    }
    show_hidden_modules(plan, first, inputs);
    images::apply(plan, &inputs.modules, context)
}

/// Whether the archs, or the check of them, depend on which archive members the program uses.
pub fn depends_on_members(plan: &Plan, inputs: &Inputs, request: &Request) -> bool {
    let decide_archs = request.archs.is_empty() && inputs.modules.iter().all(|it| it.in_archive);
    let archs = || plan.of_kind(Kind::DeviceLink).filter_map(|step| step.arch);
    let mut members = inputs.modules.iter().filter(|module| module.in_archive);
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
fn refuse_llvm_format(plan: &Plan, inputs: &Inputs) -> Result<()> {
    let host_link = plan.of_kind(Kind::Link).next();
    let is_lost = |kind| match host_link {
        Some(link) => !link.has(Meaning::Offload) && !link.has(Meaning::Partial),
        None => kind == OffloadKind::Cuda,
    };
    let mut lost = inputs.offloaded.iter().filter(|object| is_lost(object.kind));
    let Some(object) = lost.find(|object| inputs.requires(&object.name, object.in_archive)) else {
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

fn show_hidden_modules(plan: &mut Plan, first: usize, inputs: &Inputs) {
    for Replacement { file, step } in hidden_modules::plan(inputs, plan, &mut plan.names()) {
        let input = inputs.files.iter().find(|input| input.path == file);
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
