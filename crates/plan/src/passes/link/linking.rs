//! What is known of a command's link, and what that adds to the request and to the plan.

use std::ffi::OsString;
use std::path::Path;

use warpcc_action::{ActionResult, Outcome};
use warpcc_base::Result;

use super::inputs::Inputs;
use super::line::Line;
use super::trace::{self, Trace};
use super::{images, libraries, module_id, nvcc, nvlink, offload, openmp};
use crate::context::Context;
use crate::model::{Kind, Plan};
use crate::request::{Dialect, Mark, Request};

#[derive(Clone, Default)]
pub struct Linking {
    /// The user's request, with what the compiler must be told of the link.
    pub request: Request,
    /// None if the command has no link to care for.
    inputs: Option<Inputs>,
    /// The link has more to it than the compiler's own.
    pub needs_plan: bool,
    /// The linker is still to be asked what it takes.
    pub is_trial: bool,
    /// A shared library leaves its device link to another.
    pub defers: bool,
}

impl Linking {
    pub fn of(context: &Context) -> Result<Self> {
        let Context { request, environment, .. } = *context;
        let is_clang = request.dialect == Dialect::Clang;
        let mut linking = Self::default();
        // clang's partial link leaves device code as it is, for the final one.
        let is_partial = is_clang && request.has(Mark::Partial);
        if request.links && request.has_inputs() && !request.bare_nvptx && !is_partial {
            let mut line = Line::of_request(request, &environment.cwd);
            if is_clang {
                // Some of the toolkit's archives, such as cuFFT's, hold relocatable code.
                line.last_folder = libraries::needed_folder(&line, context)?;
            }
            // A pipe can be read only once.
            let is_stream =
                |path: &Path| path.starts_with("/dev") || (path.exists() && !path.is_file());
            let can_ask = request.needs_compiler.is_none()
                && !(request.has(Mark::DeviceLink) || request.has(Mark::Partial))
                && !request
                    .inputs
                    .iter()
                    .any(|input| is_stream(&environment.cwd.join(&input.path)));
            linking.is_trial = can_ask && request.show.is_none();
            let inputs = linking.inputs.insert(Inputs::of(line, environment));
            inputs.is_only_shown = can_ask && !linking.is_trial;
            if linking.is_trial {
                inputs.assume_members_unused();
            }
        }
        linking.amend(context).map(|()| linking)
    }

    /// Tells the compiler what it must know of the link, as far as that is known.
    pub fn amend(&mut self, context: &Context) -> Result<()> {
        let request = &mut self.request;
        request.clone_from(context.request);
        if request.dialect == Dialect::Clang && request.compiles_device_code() {
            add_args(request, compile_args(context));
        }
        let Some(inputs) = &self.inputs else { return Ok(()) };
        if request.dialect == Dialect::Nvcc {
            nvcc::take_archs_from_inputs(request, inputs);
            self.needs_plan = true;
            return Ok(());
        }
        offload::take_archs_from_inputs(request, inputs);
        let context = &Context { request, ..*context };
        let mut args = if self.is_trial { Vec::new() } else { offload::link_args(inputs, context) };
        if inputs.needs_runtime() || request.has_cuda_source() {
            args.extend(libraries::runtime_args(&inputs.line, context)?);
        }
        self.needs_plan = !args.is_empty()
            || inputs.needs_device_link()
            || request.compiles_device_code()
            || inputs.line.last_folder.is_some();
        add_args(request, args);
        Ok(())
    }

    /// Adds to the compiler's plan what the compiler cannot do.
    pub fn apply(&self, plan: &mut Plan, context: &Context) -> Result<()> {
        let request = context.request;
        // Whoever names both the format and the unit id gets clang's own object.
        if !request.names_unit_id || request.llvm_format.is_none() {
            module_id::make_distinct(plan);
        }
        openmp::keep_region_names_current(plan);
        images::check_rules_reach_code(plan, context)?;
        if request.bare_nvptx {
            return offload::complete_bare(plan, context);
        }
        let Some(mut inputs) = self.inputs.clone() else { return Ok(()) };
        inputs.add_planned(plan);
        let is_trial = self.is_trial && plan.of_kind(Kind::Link).next().is_some();
        if request.dialect == Dialect::Nvcc {
            nvcc::complete(plan, &inputs, context)?;
            if is_trial && nvcc::depends_on_members(plan, &inputs, request) {
                nvcc::leave_out_device_link(plan);
            }
        } else if is_trial {
            plan.steps.iter_mut().for_each(trace::unwrap);
        } else {
            if !self.defers {
                nvlink::insert(plan, &inputs, context)?;
            }
            offload::complete(plan, &inputs, context)?;
        }
        libraries::complete(plan, &inputs.line, context)
    }

    /// Takes the trace out of a trial's result. Returns whether the rest is as it would have been.
    pub fn learn(&mut self, link: &mut ActionResult, context: &Context) -> bool {
        let Context { request, environment, .. } = *context;
        let trace = Trace::read(&std::mem::take(&mut link.printed.stdout), &environment.cwd);
        let is_whole_program = link.outcome == Outcome::Succeeded && !request.has(Mark::Shared);
        self.is_trial = false;
        if let Some(inputs) = &mut self.inputs {
            inputs.learn(&trace, &environment.cwd);
            if request.dialect == Dialect::Clang && trace.lists_unused && is_whole_program {
                // The program would have lacked the registration of any module that it took.
                inputs.modules.retain(|module| !module.in_archive);
            }
        }
        link.outcome == Outcome::Skipped
            || !(trace.entries.is_empty() || trace.has_other_text || trace::is_noticed(request))
    }

    pub fn needs_device_link(&self) -> bool {
        self.inputs.as_ref().is_some_and(Inputs::needs_device_link)
    }

    /// Whether the link takes device code in LLVM's format from a file.
    pub fn takes_packed_code(&self) -> bool {
        self.inputs.as_ref().is_none_or(|inputs| inputs.packed_files().next().is_some())
    }
}

fn compile_args(context: &Context) -> Vec<OsString> {
    let (request, mut args) = (context.request, offload::rule_args(context));
    if request.compiles_openmp() {
        args.extend(openmp::compile_args(context));
    } else if request.relocatable && request.llvm_format.is_none() && request.has_cuda_source() {
        // NVIDIA's format, so that nvlink, CMake and nvcc's objects work with clang's.
        args.push("--no-offload-new-driver".into());
    }
    args
}

/// clang may have no use for them, which is not the user's concern.
fn add_args(request: &mut Request, mut args: Vec<OsString>) {
    if !args.is_empty() {
        args.insert(0, "--start-no-unused-arguments".into());
        args.push("--end-no-unused-arguments".into());
    }
    request.args.extend_from_slice(&args);
    request.direct_args.extend(args);
}
