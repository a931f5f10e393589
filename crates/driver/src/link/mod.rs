//! Separate compilation: the format of relocatable objects, and the device link that a link needs.
//!
//! Only the host linker knows what goes into a link, so the first plan ends in a trial link that
//! traces its inputs. [`Linking::revise`] reads the trace, and the command is planned again. Most
//! links then turn out to be the trial, and are done.

mod archs;
mod bitcode;
mod carriers;
pub mod contents;
pub mod hints;
mod images;
mod libraries;
mod line;
pub mod losses;
mod nvcc;
mod nvlink;
mod offload;
mod openmp;
pub mod ptxas_shim;
mod rounds;
mod survey;
mod trace;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use line::Line;
pub use rounds::discard;
use survey::Survey;

use crate::plan::files::is_work;
use crate::plan::{Plan, Role, Step};
use crate::request::{Dialect, Request};
use crate::session::Session;
use crate::steps::module_id;
use crate::tools::Tools;
use crate::words::{Word, Words, file_name, join, lines, word};
use crate::{Environment, Result};

/// The flags that decide which objects a host object can be linked with.
const HOST_FLAGS: [&str; 6] =
    ["-m32", "-mabi=", "--sysroot=", "-mcmodel=", "-fcf-protection", "-mbranch-protection="];

/// What is known of a command's link.
#[derive(Default)]
pub struct Linking {
    /// None if the command has no link to care for.
    survey: Option<Survey>,
    /// The request before the link added to it.
    given: Request,
    /// The link has more to it than the compiler's own.
    needs_plan: bool,
    /// The linker is still to be asked.
    is_trial: bool,
    /// The trial's steps, before tracing and shortcuts.
    trial: Vec<Step>,
    /// The trial went as the link would have gone untraced.
    can_stand: bool,
    /// The trial succeeded.
    has_linked: bool,
    /// The output is a shared library that leaves its device link to another.
    defers: bool,
}

struct Link<'a> {
    request: &'a Request,
    tools: &'a Tools,
    environment: &'a Environment,
}

pub fn prepare(request: &mut Request, tools: &Tools, environment: &Environment) -> Result<Linking> {
    // The warpcc further up has seen to all this.
    if environment.is_nested() {
        return Ok(Linking::default());
    }
    let is_clang = request.dialect == Dialect::Clang;
    if is_clang && request.compiles_device_code() {
        add_args(request, compile_args(request, tools, environment));
    }
    // clang's partial link leaves device code as it is, for the final one.
    let is_partial = is_clang && request.args.has("-r");
    if !request.links || !request.has_inputs() || request.bare_nvptx || is_partial {
        return Ok(Linking::default());
    }
    let mut line = Line::of_request(request, &environment.cwd);
    if is_clang {
        // Some of the toolkit's archives, such as cuFFT's, hold relocatable code.
        line.last_folder = libraries::needed_folder(&line, tools, environment)?;
    }
    // A pipe can be read only once.
    let is_stream = |path: &Path| path.starts_with("/dev") || (path.exists() && !path.is_file());
    let can_ask = request.needs_compiler.is_none()
        && (is_clang || nvcc::links_host(request))
        && !request.inputs.iter().any(|input| is_stream(&environment.cwd.join(&input.path)));
    let mut survey = Survey::of(line, environment);
    let is_trial = can_ask && request.show.is_none();
    survey.is_only_shown = can_ask && !is_trial;
    if is_trial {
        survey.assume_members_unused();
    }
    let given = request.clone();
    let mut linking = Linking { survey: Some(survey), given, is_trial, ..Linking::default() };
    linking.amend(request, tools, environment)?;
    Ok(linking)
}

fn compile_args(request: &Request, tools: &Tools, environment: &Environment) -> Vec<OsString> {
    let mut args = offload::rule_args(request, environment);
    if request.compiles_openmp() {
        args.extend(openmp::compile_args(request, tools, environment));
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

impl Linking {
    /// Whether the link has to go through a plan even if nothing is compiled for a GPU.
    pub fn needs_plan(&self) -> bool {
        self.needs_plan
    }

    /// Tells the compiler what it must know of the link, as far as that is known.
    fn amend(
        &mut self,
        request: &mut Request,
        tools: &Tools,
        environment: &Environment,
    ) -> Result<()> {
        let Some(survey) = &self.survey else { return Ok(()) };
        request.clone_from(&self.given);
        if request.dialect == Dialect::Nvcc {
            nvcc::take_archs_from_inputs(request, survey);
            self.needs_plan = true;
            return Ok(());
        }
        offload::take_archs_from_inputs(request, survey);
        let mut args = Vec::new();
        if !self.is_trial {
            args.extend(offload::link_args(request, survey, tools, environment));
        }
        if survey.needs_runtime() || request.has_cuda_source() {
            args.extend(libraries::runtime_args(&survey.line, request, tools, environment)?);
        }
        self.needs_plan = !args.is_empty()
            || survey.needs_device_link()
            || request.compiles_device_code()
            || survey.line.last_folder.is_some();
        add_args(request, args);
        Ok(())
    }

    /// Adds to the compiler's plan what the compiler cannot do.
    pub fn complete(
        &self,
        plan: &mut Plan,
        request: &Request,
        tools: &Tools,
        session: &mut Session,
    ) -> Result<()> {
        let link = Link { request, tools, environment: session.environment };
        // Whoever names both the format and the unit id gets clang's own object.
        if !request.names_unit_id || request.llvm_format.is_none() {
            module_id::make_distinct(plan);
        }
        openmp::keep_region_names_current(plan);
        images::check_rules_reach_code(plan, &request.controls, link.environment)?;
        if request.bare_nvptx {
            return offload::complete_bare(plan, &link, session);
        }
        let Some(mut survey) = self.survey.clone() else { return Ok(()) };
        survey.add_planned(plan);
        // `--ld-path` may name a linker by any name.
        let last = plan.steps.last_mut().filter(|_| request.args.has_prefix("--ld-path="));
        if let Some(linker) = last.filter(|step| step.role == Role::Unknown) {
            (linker.role, linker.source) = (Role::Link, None);
        }
        let has_linker = plan.with_role(Role::Link).next().is_some();
        if request.dialect == Dialect::Nvcc {
            nvcc::complete(plan, &survey, &link)?;
            if self.is_trial && nvcc::depends_on_members(plan, &survey, request) {
                nvcc::leave_out_device_link(plan);
            }
        } else if self.is_trial && has_linker {
            plan.steps.iter_mut().for_each(trace::unwrap);
        } else {
            if !self.defers {
                nvlink::insert(plan, &survey, &link)?;
            }
            offload::complete(plan, &survey, &link, session)?;
        }
        libraries::complete(plan, &survey.line, &link)
    }
}

fn is_shared(request: &Request) -> bool {
    request.args.has("-shared") || request.args.has("--shared")
}

/// What clang needs to compile an object of ours that suits the link.
fn host_flags(banner: &[u8], request: &Request) -> Vec<OsString> {
    let target = lines(banner).find_map(|line| line.strip_prefix(b"Target: "));
    let target = target.map(|triple| join("--target=", word(triple.trim_ascii())));
    let passes_on = |arg: &&OsString| HOST_FLAGS.iter().any(|flag| arg.begins(flag));
    target.into_iter().chain(request.args.iter().filter(passes_on).cloned()).collect()
}

/// Gives clang's link step further files, ahead of the user's.
fn put_first(linker: &mut Step, files: impl IntoIterator<Item = PathBuf>) {
    let files: Vec<PathBuf> = files.into_iter().collect();
    linker.job.inputs.extend(files.iter().filter(|file| is_work(file)).cloned());
    let args = linker.args_mut();
    let is_start_file = |arg: &OsString| file_name(Path::new(arg)).has("crtbegin");
    let after_output = || Some(args.iter().position(|arg| arg == "-o")? + 1);
    let at = args.iter().position(is_start_file).or_else(after_output).map_or(0, |at| at + 1);
    args.splice(at..at, files.into_iter().map(OsString::from));
}
