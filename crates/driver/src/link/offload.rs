//! Device code in LLVM's format, which clang's linker wrappers link.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::Path;

use warpcc_fatbin::{Arch, OffloadKind, PtxVersion};

use super::line::Line;
use super::survey::Survey;
use super::{Link, archs, openmp, ptxas_shim};
use crate::assembler::oldest_ptx;
use crate::bisect::witness::Witness;
use crate::controls::Form;
use crate::plan::files::Names;
use crate::plan::{Plan, Role, Step};
use crate::request::{ArchFlag, Request};
use crate::session::{Session, command};
use crate::toolkit::shims;
use crate::tools::Tools;
use crate::words::{Word, Words, contains, file_name, join};
use crate::{Environment, Error, Result};

const KINDS: [OffloadKind; 2] = [OffloadKind::Cuda, OffloadKind::OpenMp];
const DEVICE_COMPILER: &str = "--device-compiler=nvptx64-nvidia-cuda=";

/// With no arch for OpenMP, clang would ask this machine's GPU.
pub fn take_archs_from_inputs(request: &mut Request, survey: &Survey) {
    let names_arch = !request.archs.is_empty() || request.args.has_prefix("-Xopenmp-target");
    if request.offloads_openmp() && !names_arch {
        let mut archs = built_for(survey, OffloadKind::OpenMp);
        if archs.is_empty() {
            archs.extend(survey.offloaded.iter().flat_map(|object| &object.archs));
        }
        request
            .archs
            .extend(archs.iter().map(|arch| ArchFlag { name: arch.to_string(), add: true }));
    }
}

/// Without these, clang links the host code and leaves the device code out.
pub fn link_args(
    request: &Request,
    survey: &Survey,
    tools: &Tools,
    environment: &Environment,
) -> Vec<OsString> {
    if !KINDS.into_iter().any(|kind| survey.offloads(kind)) {
        return Vec::new();
    }
    let mut args = vec!["--offload-link".into()];
    if survey.offloads(OffloadKind::OpenMp) && !request.compiles_openmp() {
        args.extend(openmp::link_args(tools, environment));
    }
    args
}

/// Link-time optimization assembles all sources as one, which no rule for one source could reach.
/// So a source that has such a rule is assembled when it is compiled.
pub fn rule_args(request: &Request, environment: &Environment) -> Vec<OsString> {
    let archs: Vec<Arch> = archs::named(request).into_iter().collect();
    let mut sources = request.inputs.iter().map(|input| environment.cwd.join(&input.path));
    // A bisection has to see every source's ptxas run before it has a rule for any.
    let bisects = Witness::of(environment).is_some();
    if !bisects && !sources.any(|source| request.controls.singles_out(&source, &archs)) {
        return Vec::new();
    }
    let args = &request.args;
    let has_arch = args.value("-march").is_some_and(|cpu| cpu.begins("sm_"));
    if request.bare_nvptx && has_arch && args.has_prefix("-flto") && !request.links {
        vec!["-fno-lto".into()]
    } else if args.has_prefix("-foffload-lto") {
        vec!["-fno-offload-lto".into(), "--offload-new-driver".into()]
    } else {
        Vec::new()
    }
}

fn built_for(survey: &Survey, kind: OffloadKind) -> BTreeSet<Arch> {
    let objects = survey.offloaded.iter().filter(|it| it.kind == kind && survey.takes(&it.name));
    let has_own = objects.clone().any(|object| !object.in_archive);
    let objects = objects.filter(|it| !(it.in_archive && has_own));
    objects.flat_map(|object| object.archs.iter().copied()).collect()
}

pub fn complete(
    plan: &mut Plan,
    survey: &Survey,
    link: &Link,
    session: &mut Session,
) -> Result<()> {
    let Some(mut index) = wrapper(plan, "linker-wrapper") else { return Ok(()) };
    let mut all = BTreeSet::new();
    for kind in KINDS.into_iter().filter(|kind| survey.offloads(*kind)) {
        let built = built_for(survey, kind);
        check(survey, kind, &built, link)?;
        if survey.offloaded.iter().all(|object| object.kind != kind || object.in_archive) {
            add_seed(plan, index, kind, &built, link)?;
            index += 1;
        }
        all.extend(built);
    }
    if all.is_empty() {
        return Ok(());
    }

    let step = &mut plan.steps[index];
    show_files(step, survey, &link.environment.cwd);
    let program = step.as_command().map(|tool| tool.program.clone()).unwrap_or_default();
    let help = session.ask(command(&program, ["--help"]))?.printed.stdout;
    let takes_compiler_flags = contains(&help, "--device-compiler");
    // Such a wrapper also calls fatbinary in a way that CUDA 13 refuses.
    let respells = survey.offloads(OffloadKind::Cuda) && !takes_compiler_flags;
    let root = choose_root(step, &all, respells, link, session)?;
    if let Some(root) = root.filter(|_| takes_compiler_flags) {
        step.args_mut().retain(|arg| !arg.begins(&format!("{DEVICE_COMPILER}--cuda-path=")));
        let mut added = vec![join(DEVICE_COMPILER, &root)];
        let feature = common_pin(&all, link).map(PtxVersion::feature);
        added.extend(
            feature.map(|feature| format!("{DEVICE_COMPILER}--cuda-feature={feature}").into()),
        );
        step.args_mut().splice(..0, added);
    }
    Ok(())
}

/// The wrapper has a search of its own, which knows neither `-Bstatic` nor linker scripts. After
/// `-y`, a path is an input to the wrapper, and to the linker only a symbol to report on.
fn show_files(wrapper: &mut Step, survey: &Survey, cwd: &Path) {
    let real = |path: &Path| cwd.join(path).canonicalize().ok();
    let line = Line::of_linker(wrapper.args(), cwd);
    let mut seen: HashSet<_> =
        line.files(&line.folders, false).iter().map(|(path, _)| real(path)).collect();
    for file in survey.packed_files().filter(|file| seen.insert(real(file))) {
        wrapper.args_mut().extend(["-y".into(), cwd.join(file).into()]);
    }
}

/// `--target=nvptx64-nvidia-cuda`, where the link itself is the device link.
pub fn complete_bare(plan: &mut Plan, link: &Link, session: &mut Session) -> Result<()> {
    let Some(index) = wrapper(plan, "nvlink-wrapper") else { return Ok(()) };
    let step = &mut plan.steps[index];
    let arch = step.args().value("-arch").and_then(|name| Arch::parse(name.to_str()?));
    let Some(arch) = arch else {
        if step.args().iter().any(|arg| arg.has("lto-emit-") || arg == "-r") {
            return Ok(());
        }
        return Err(Error::new("linking for nvptx64 needs a real arch")
            .hint("add -march=sm_XX; objects from -flto -march=generic link for any arch"));
    };
    step.set_arch(Some(arch));
    // clang 19's wrapper takes the host linker's plug-in for an input.
    if let Some(at) = step.args().windows(2).position(|pair| pair[0] == "-plugin") {
        step.args_mut().drain(at..at + 2);
    }
    let archs = BTreeSet::from([arch]);
    choose_root(step, &archs, false, link, session)?;
    for arg in step.args_mut().iter_mut().filter(|arg| arg.begins("--") || arg.begins("+")) {
        let Some((flag, version)) = arg.to_str().and_then(|arg| arg.split_once("+ptx")) else {
            continue;
        };
        let Some(default) = PtxVersion::from_feature(&format!("+ptx{version}")) else { continue };
        let version = common_pin(&archs, link).or(oldest_ptx(arch).max(Some(default)));
        *arg = format!("{flag}{}", version.unwrap_or(default).feature()).into();
    }
    Ok(())
}

fn wrapper(plan: &Plan, name: &str) -> Option<usize> {
    let is_named =
        |step: &Step| step.as_command().is_some_and(|tool| file_name(&tool.program).has(name));
    plan.steps.iter().rposition(|step| step.role == Role::Link && is_named(step))
}

fn common_pin(archs: &BTreeSet<Arch>, link: &Link) -> Option<PtxVersion> {
    let pin =
        |arch: &Arch| link.request.controls.setting(None, &[*arch], link.environment).ptx_version;
    let pins: BTreeSet<_> = archs.iter().map(pin).collect();
    pins.first().copied().flatten().filter(|_| pins.len() == 1)
}

/// The wrappers take ptxas, nvlink and fatbinary from `--cuda-path`, which clang does not always pass
/// on. Sets that flag, and returns it. With no toolkit, they look on `PATH` for what they need.
fn choose_root(
    step: &mut Step,
    archs: &BTreeSet<Arch>,
    respells: bool,
    link: &Link,
    session: &mut Session,
) -> Result<Option<OsString>> {
    if link.tools.toolkit.is_none() && !link.request.controls.are_beyond_compiler() {
        return Ok(None);
    }
    let toolkit = link.tools.require_toolkit()?;
    let root = match step.as_command_mut().filter(|_| respells || !link.request.controls.is_empty())
    {
        Some(tool) => {
            let choices = ptxas_shim::choices(archs, link, session)?;
            tool.env.extend([choices, ("WARPCC_TOOLKIT".into(), toolkit.root.clone().into())]);
            shims::device_link_root(toolkit, link.environment)?
        }
        None => match step.args().value("--cuda-path") {
            Some(root) => root.into(),
            None => toolkit.clang_root(link.environment)?,
        },
    };
    let flag = join("--cuda-path=", root);
    step.args_mut().retain(|arg| !arg.begins("--cuda-path="));
    step.args_mut().insert(0, flag.clone());
    Ok(Some(flag))
}

/// The wrapper links each arch from the objects that have it, and says nothing of the others.
fn check(survey: &Survey, kind: OffloadKind, built: &BTreeSet<Arch>, link: &Link) -> Result<()> {
    let named = archs::named(link.request);
    // The flags may be meant for the program's other kind of device code.
    let is_alone =
        !survey.has_modules() && KINDS.iter().all(|it| *it == kind || !survey.offloads(*it));
    let wanted = if named.is_empty() || !is_alone { built } else { &named };
    for object in survey.offloaded.iter().filter(|object| object.kind == kind) {
        for &arch in wanted {
            if !object.archs.is_empty()
                && !object.archs.contains(&arch)
                && survey.requires(&object.name, object.in_archive)
            {
                let held: Vec<String> = object.archs.iter().map(Arch::to_string).collect();
                return Err(archs::lacking(
                    &object.name,
                    &format!("it holds {}", held.join(", ")),
                    arch,
                ));
            }
            let includes = |form| link.request.controls.includes(form, &[arch]);
            if includes(Form::Sass) == Some(false) || includes(Form::Ptx) == Some(true) {
                return Err(Error::new(format!(
                    "{} is in LLVM's offload format, which links to machine code for {arch} and keeps no PTX",
                    object.name
                ))
                .hint("drop --no-cuda-include-sass and --cuda-include-ptx")
                .hint("or for CUDA, compile without --offload-new-driver and -foffload-lto"));
            }
        }
    }
    Ok(())
}

/// The wrapper takes an arch out of archives only once an object has it. An empty one will do.
fn add_seed(
    plan: &mut Plan,
    wrapper: usize,
    kind: OffloadKind,
    archs: &BTreeSet<Arch>,
    link: &Link,
) -> Result<()> {
    let object = Names::of(plan).fresh(Path::new("empty"), ".o");
    let language = match kind {
        OffloadKind::Cuda => "-xcuda -fgpu-rdc --offload-new-driver",
        _ => "-xc -fopenmp",
    };
    let flags = language
        .split(' ')
        .chain("-c -w -fPIC -nogpuinc -nogpulib -foffload-lto /dev/null".split(' '));
    let mut args: Vec<OsString> = flags.map(OsString::from).collect();
    args.extend(archs.iter().map(|arch| format!("--offload-arch={arch}").into()));
    args.extend(super::host_flags(&plan.banner, link.request));
    if let Some(toolkit) = &link.tools.toolkit {
        args.push(join("--cuda-path=", toolkit.clang_root(link.environment)?));
    }
    args.extend(["-o".into(), object.clone().into()]);
    let mut step = Step::command(Role::HostCompile, command(&link.tools.compiler, args));
    step.job.stage = "empty object".into();
    step.job.outputs.push(object.clone());
    super::put_first(&mut plan.steps[wrapper], [object]);
    plan.steps.insert(wrapper, step);
    Ok(())
}
