//! The nvcc dialect, whose dry run already holds the device link.

use std::ffi::OsString;
use std::path::Path;

use warpcc_fatbin::OffloadKind;

use super::line::Name;
use super::survey::Survey;
use super::{Link, archs, carriers, images};
use crate::plan::files::{Names, is_work};
use crate::plan::{Plan, Role, Step};
use crate::request::Request;
use crate::words::{Word, Words, file_name, join};
use crate::{Error, Result};

const WITHOUT_HOST_LINK: [&str; 4] = ["-dlink", "--device-link", "-r", "--relocatable-link"];

pub fn links_host(request: &Request) -> bool {
    !WITHOUT_HOST_LINK.iter().any(|flag| request.args.has(flag))
}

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

pub fn complete(plan: &mut Plan, survey: &Survey, link: &Link) -> Result<()> {
    refuse_llvm_format(plan, survey)?;
    let Some(first) = plan.steps.iter().position(|step| step.role == Role::DeviceLink) else {
        return Ok(());
    };
    plan.steps.iter_mut().filter(|step| is_stub(step)).for_each(drop_link_inputs);
    for step in plan.with_role(Role::DeviceLink) {
        let waived = step.args().iter().any(|arg| arg.has("-suppress-arch-warning"));
        if let Some(arch) = step.arch.filter(|_| !waived) {
            archs::check(survey, arch)?;
        }
    }
    show_hidden_modules(plan, first, survey, link);
    images::apply(plan, &survey.modules, &link.request.controls, link.environment)
}

/// Whether the archs, or the verdict on them, depend on which archive members the program uses.
pub fn depends_on_members(plan: &Plan, survey: &Survey, request: &Request) -> bool {
    let decide_archs = request.archs.is_empty() && survey.modules.iter().all(|it| it.in_archive);
    let archs = || plan.with_role(Role::DeviceLink).filter_map(|step| step.arch);
    let mut members = survey.modules.iter().filter(|module| module.in_archive);
    members.any(|member| decide_archs || archs().any(|arch| !member.serves(arch)))
}

/// The device link's object refers to every module, so that a trial with it would take them all.
pub fn leave_out_device_link(plan: &mut Plan) {
    let stub = plan.steps.iter().find(|step| is_stub(step)).and_then(Step::output);
    let Some(stub) = stub.map(Path::to_owned) else { return };
    plan.steps.retain(|step| step.source.is_some() || step.role == Role::Link);
    for linker in plan.steps.iter_mut().filter(|step| step.role == Role::Link) {
        linker.args_mut().retain(|arg| *arg != stub);
        linker.job.inputs.retain(|file| *file != stub);
    }
}

/// nvlink does not see such code, and the program would start without its kernels.
fn refuse_llvm_format(plan: &Plan, survey: &Survey) -> Result<()> {
    let host_link = plan.with_role(Role::Link).next().map(Step::args);
    let offloads = |args: &[OsString]| {
        args.iter().any(|arg| arg.begins("--offload-") || arg.begins("-fopenmp-targets"))
    };
    let is_lost = |kind| match host_link {
        Some(args) => !offloads(args) && !args.has("-r"),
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
    step.role == Role::HostCompile && step.args().has_prefix("-DFATBINFILE=")
}

/// `-Xcompiler libx.so` is meant for the link, and the stub's compile would take it for a source.
fn drop_link_inputs(stub: &mut Step) {
    let is_link_input = |arg: &OsString| {
        let mut endings =
            file_name(Path::new(arg)).as_encoded_bytes().split(|byte| *byte == b'.').skip(1);
        !arg.begins("-")
            && Path::new(arg).is_file()
            && endings.any(|ending| matches!(ending, b"so" | b"a" | b"o"))
    };
    let mut is_output = false;
    stub.args_mut().retain(|arg| {
        let keep = is_output || is_work(arg) || !is_link_input(arg);
        is_output = arg == "-o";
        keep
    });
}

fn show_hidden_modules(plan: &mut Plan, first: usize, survey: &Survey, link: &Link) {
    let replacements = carriers::plan(survey, plan, &mut Names::of(plan), &link.environment.cwd);
    for replacement in replacements {
        let input = survey.files.iter().find(|input| input.path == replacement.file);
        let old = match input.map(|input| &input.name) {
            Some(Name::Library { name, .. }) => join("-l", name),
            _ => replacement.file.into(),
        };
        let carriers = &replacement.step.job.outputs;
        for nvlink in plan.steps.iter_mut().filter(|step| step.role == Role::DeviceLink) {
            nvlink.args_mut().retain(|arg| *arg != old);
            nvlink.args_mut().extend(carriers.iter().map(OsString::from));
            nvlink.job.inputs.extend_from_slice(carriers);
        }
        plan.steps.insert(first, replacement.step);
    }
}
