//! Device code in LLVM's format, which clang's linker wrappers link.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_action::Command;
use warpcc_base::words::{Word, contains, file_name, join};
use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, OffloadKind, PtxVersion};

use super::inputs::Inputs;
use super::line::Line;
use super::{archs, host, openmp, ptxas_choice};
use crate::assembler::oldest_ptx;
use crate::context::{Context, Folder};
use crate::model::{Kind, Meaning, Piece, Plan, Step, Syntax};
use crate::request::{ArchFlag, Form, Mark, Request};

const KINDS: [OffloadKind; 2] = [OffloadKind::Cuda, OffloadKind::OpenMp];

/// With no arch for OpenMP, clang would ask this machine's GPU.
pub fn take_archs_from_inputs(request: &mut Request, inputs: &Inputs) {
    let names_arch = !request.archs.is_empty() || request.has(Mark::OpenMpTargetFlag);
    if request.offloads_openmp() && !names_arch {
        let mut archs = built_for(inputs, OffloadKind::OpenMp);
        if archs.is_empty() {
            archs.extend(inputs.offloaded.iter().flat_map(|object| &object.archs));
        }
        request
            .archs
            .extend(archs.iter().map(|arch| ArchFlag { name: arch.to_string(), add: true }));
    }
}

/// Without these, clang links the host code and leaves the device code out.
pub fn link_args(inputs: &Inputs, context: &Context) -> Vec<OsString> {
    if !KINDS.into_iter().any(|kind| inputs.offloads(kind)) {
        return Vec::new();
    }
    let mut args = vec!["--offload-link".into()];
    if inputs.offloads(OffloadKind::OpenMp) && !context.request.compiles_openmp() {
        args.extend(openmp::link_args(context));
    }
    args
}

/// Link-time optimization assembles all sources as one, which no rule for one source could reach.
/// So a source that has such a rule is assembled when it is compiled.
pub fn rule_args(&Context { request, environment, .. }: &Context) -> Vec<OsString> {
    let archs: Vec<Arch> = archs::named(request).into_iter().collect();
    let mut sources = request.inputs.iter().map(|input| environment.cwd.join(&input.path));
    // A bisection has to see every source's ptxas run before it has a rule for any.
    let bisects = request.controls.bisection_rules.is_some();
    if !bisects && !sources.any(|source| request.controls.singles_out(&source, &archs)) {
        return Vec::new();
    }
    if request.bare_nvptx && request.cpu.is_some() && request.has(Mark::Lto) && !request.links {
        vec!["-fno-lto".into()]
    } else if request.has(Mark::OffloadLto) {
        vec!["-fno-offload-lto".into(), "--offload-new-driver".into()]
    } else {
        Vec::new()
    }
}

fn built_for(inputs: &Inputs, kind: OffloadKind) -> BTreeSet<Arch> {
    let objects = inputs.offloaded.iter().filter(|it| it.kind == kind && inputs.takes(&it.name));
    let has_own = objects.clone().any(|object| !object.in_archive);
    let objects = objects.filter(|it| !(it.in_archive && has_own));
    objects.flat_map(|object| object.archs.iter().copied()).collect()
}

pub fn complete(plan: &mut Plan, inputs: &Inputs, context: &Context) -> Result<()> {
    let Some(mut index) = wrapper(plan, "linker-wrapper") else { return Ok(()) };
    let mut all = BTreeSet::new();
    for kind in KINDS.into_iter().filter(|kind| inputs.offloads(*kind)) {
        let built = built_for(inputs, kind);
        check(inputs, kind, &built, context)?;
        if inputs.offloaded.iter().all(|object| object.kind != kind || object.in_archive) {
            add_seed(plan, index, kind, &built, context)?;
            index += 1;
        }
        all.extend(built);
    }
    if all.is_empty() {
        return Ok(());
    }

    let step = &mut plan.steps[index];
    show_files(step, inputs, &context.environment.cwd);
    let question = Command::new(step.tool_path().unwrap_or(Path::new("")), ["--help"]);
    let help = context.machine.ask(question)?.printed.stdout;
    let takes_compiler_flags = contains(&help, "--device-compiler");
    // Such a wrapper also calls fatbinary in a way that CUDA 13 refuses.
    let respells = inputs.offloads(OffloadKind::Cuda) && !takes_compiler_flags;
    let root = choose_root(step, &all, respells, context)?;
    if let Some(root) = root.filter(|_| takes_compiler_flags) {
        step.remove(Meaning::DeviceCudaPath);
        if let Some(pin) = common_pin(&all, context) {
            step.prepend(Meaning::DeviceFeature, Piece::text(pin.feature()));
        }
        step.prepend(Meaning::DeviceCudaPath, Piece::text(root));
    }
    Ok(())
}

/// The wrapper has a search of its own, which knows neither `-Bstatic` nor linker scripts. After
/// `-y`, a path is an input to the wrapper, and to the linker only a symbol to report on.
fn show_files(wrapper: &mut Step, inputs: &Inputs, cwd: &Path) {
    let real = |path: &Path| cwd.join(path).canonicalize().ok();
    let line = Line::of_linker(&wrapper.words(), cwd);
    let mut seen: HashSet<_> =
        line.files(&line.folders, false).iter().map(|(path, _)| real(path)).collect();
    for file in inputs.packed_files().filter(|file| seen.insert(real(file))) {
        wrapper.add_flags(["-y".into(), cwd.join(file)]);
    }
}

/// `--target=nvptx64-nvidia-cuda`, where the link itself is the device link.
pub fn complete_bare(plan: &mut Plan, context: &Context) -> Result<()> {
    let Some(index) = wrapper(plan, "nvlink-wrapper") else { return Ok(()) };
    let step = &mut plan.steps[index];
    let Some(arch) = step.arch else {
        if step.has(Meaning::EmitIr) || step.has(Meaning::Partial) {
            return Ok(());
        }
        return Err(Error::new("linking for nvptx64 needs a real arch")
            .hint("add -march=sm_XX; objects from -flto -march=generic link for any arch"));
    };
    // clang 19's wrapper takes the host linker's plug-in for an input.
    step.remove(Meaning::Plugin);
    let archs = BTreeSet::from([arch]);
    choose_root(step, &archs, false, context)?;
    for arg in step.args.iter_mut().filter(|arg| arg.meaning == Meaning::PtxVersion) {
        let Some(default) = arg.text().to_str().and_then(PtxVersion::from_feature) else {
            continue;
        };
        let version = common_pin(&archs, context).or(oldest_ptx(arch).max(Some(default)));
        arg.value = vec![Piece::text(version.unwrap_or(default).feature())];
    }
    Ok(())
}

fn wrapper(plan: &Plan, name: &str) -> Option<usize> {
    let is_named = |step: &Step| step.tool_path().is_some_and(|tool| file_name(tool).has(name));
    plan.steps.iter().rposition(|step| step.kind == Kind::Link && is_named(step))
}

fn common_pin(archs: &BTreeSet<Arch>, context: &Context) -> Option<PtxVersion> {
    let pin = |arch: &Arch| context.setting(None, &[*arch]).ptx_version;
    let pins: BTreeSet<_> = archs.iter().map(pin).collect();
    pins.first().copied().flatten().filter(|_| pins.len() == 1)
}

/// The wrappers take ptxas, nvlink and fatbinary from `--cuda-path`, which clang does not always pass
/// on. Sets that flag, and returns its value. With no toolkit, they look on `PATH` for what they need.
fn choose_root(
    step: &mut Step,
    archs: &BTreeSet<Arch>,
    respells: bool,
    context: &Context,
) -> Result<Option<PathBuf>> {
    let controls = &context.request.controls;
    if context.toolkit().is_err() && !controls.are_beyond_compiler() {
        return Ok(None);
    }
    let root = if respells || !controls.is_empty() {
        let toolkit = ("WARPCC_TOOLKIT".into(), context.toolkit()?.root.clone().into());
        step.env.extend([ptxas_choice::variable(archs, context)?, toolkit]);
        context.root(Folder::DeviceLink)?
    } else {
        let given = step.value(Meaning::CudaPath).map(|root| Ok(PathBuf::from(&root)));
        given.unwrap_or_else(|| context.root(Folder::Clang))?
    };
    step.remove(Meaning::CudaPath);
    step.prepend(Meaning::CudaPath, Piece::text(&root));
    Ok(Some(root))
}

/// The wrapper links each arch from the objects that have it, and says nothing of the others.
fn check(
    inputs: &Inputs,
    kind: OffloadKind,
    built: &BTreeSet<Arch>,
    context: &Context,
) -> Result<()> {
    let named = archs::named(context.request);
    // The flags may be meant for the program's other kind of device code.
    let is_alone =
        !inputs.has_modules() && KINDS.iter().all(|it| *it == kind || !inputs.offloads(*it));
    let wanted = if named.is_empty() || !is_alone { built } else { &named };
    for object in inputs.offloaded.iter().filter(|object| object.kind == kind) {
        for &arch in wanted {
            if !object.archs.is_empty()
                && !object.archs.contains(&arch)
                && inputs.requires(&object.name, object.in_archive)
            {
                let held: Vec<String> = object.archs.iter().map(Arch::to_string).collect();
                return Err(archs::lacking(
                    &object.name,
                    &format!("it holds {}", held.join(", ")),
                    arch,
                ));
            }
            let includes = |form| context.request.controls.includes(form, &[arch]);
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
    context: &Context,
) -> Result<()> {
    let object = plan.names().fresh(Path::new("empty"), ".o");
    let language = match kind {
        OffloadKind::Cuda => "-xcuda -fgpu-rdc --offload-new-driver",
        _ => "-xc -fopenmp",
    };
    let flags = format!("{language} -c -w -fPIC -nogpuinc -nogpulib -foffload-lto /dev/null");
    let mut step = Step::tool(Kind::HostCompile, Syntax::Gnu, &context.tools.compiler, &flags);
    step.add_flags(archs.iter().map(|arch| format!("--offload-arch={arch}")));
    step.add_flags(host::abi_flags(&plan.banner, context.request));
    if context.toolkit().is_ok() {
        step.add_flags([join("--cuda-path=", context.root(Folder::Clang)?)]);
    }
    step.push(Meaning::Output, Piece::output(&object));
    host::put_first(&mut plan.steps[wrapper], [object]);
    plan.steps.insert(wrapper, step.named("empty object"));
    Ok(())
}
