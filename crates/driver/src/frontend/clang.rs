//! The clang front end: `clang -###`, lifted.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_fatbin::Arch;
use warpcc_jobs::{Command, WORK};

use super::clang_targets::{Targets, UNKNOWN_ARCH};
use super::{Planned, shell};
use crate::environment::is_program;
use crate::plan::files::{self, Names};
use crate::plan::{Delivery, Plan, Role, Step};
use crate::request::{Request, Show};
use crate::session::{AT_FILE, Answer, Session, command};
use crate::steps::fatbinary;
use crate::tools::Tools;
use crate::words::{Word, Words, contains, file_name, fingerprint, join, replace, word};
use crate::{Environment, Error, Result};

/// How the lines begin in which clang describes itself.
#[rustfmt::skip]
const BANNER_LINES: &[&str] = &[
    "Target: ", "Thread model: ", "InstalledDir: ", "Configuration file: ", "Build config: ", "Found ",
    "Selected ", "Candidate multilib", "System configuration file ", "User configuration file ",
];

/// clang looks at each input. Past this many, watching it do so costs more than asking again.
const MOST_INPUTS_REMEMBERED: usize = 100;

pub fn plan(request: &Request, tools: &Tools, session: &mut Session) -> Result<Planned> {
    let environment = session.environment;
    let mut args = request.args.clone();
    args.extend(toolkit_args(request, tools, environment)?);
    let mut targets = Targets::of(request, tools, session)?;
    loop {
        let all = targets.args().chain(["-###".into()]).chain(args.iter().cloned());
        let env = vec![("TMPDIR".into(), WORK.into())];
        let response_file = Some(AT_FILE);
        let question = Command { env, response_file, ..command(&tools.compiler, all) };
        let answer = match request.inputs.len() > MOST_INPUTS_REMEMBERED {
            true => session.ask_afresh(question)?,
            false => session.ask_expecting(question, &[UNKNOWN_ARCH])?,
        };
        let mut plan = lift(&answer.printed.stderr, request);
        if answer.status != 0 || contains(&plan.warnings, ": error: ") {
            if targets.adapt_to(&plan.warnings)? {
                continue;
            }
            // clang lists its steps even so.
            if request.show == Some(Show::Commands) && !request.needs_plan() {
                return Ok(Planned::Bare);
            }
            return refusal(answer, plan, tools);
        }
        if !targets.replace_default(&plan, request, session)? {
            targets.restore_families(&mut plan);
            restore_recorded_commands(&mut plan, request, tools, session)?;
            complete(&mut plan, request, environment)?;
            return Ok(Planned::Plan(plan));
        }
    }
}

/// Points clang at the toolkit, and at the headers that it would not find in a newer one.
pub fn toolkit_args(
    request: &Request,
    tools: &Tools,
    environment: &Environment,
) -> Result<Vec<OsString>> {
    let mut args: Vec<OsString> = vec!["--start-no-unused-arguments".into()];
    let given = request.cuda_path.as_ref().filter(|_| request.toolkit.is_none());
    let root = match &tools.toolkit {
        Some(toolkit) => {
            let root = toolkit.clang_root(environment)?;
            // The user's own spelling reaches `__FILE__` and debug information.
            let is_root = |path: &&PathBuf| path.canonicalize().ok() == root.canonicalize().ok();
            Some(given.filter(is_root).cloned().unwrap_or(root))
        }
        None => given.cloned(),
    };
    args.extend(root.map(|root| join("--cuda-path=", root)));
    if let Some(toolkit) = tools.toolkit.as_ref().filter(|_| request.compiles_device_code()) {
        // ptxas is asked instead: clang's own list of releases is closed.
        args.push("--no-cuda-version-check".into());
        if !request.no_cuda_headers {
            let folders = toolkit
                .cccl_dir
                .clone()
                .into_iter()
                .chain(toolkit.clang_stand_in_headers(environment)?);
            args.extend(folders.map(|folder| join("-idirafter", folder)));
        }
    }
    args.push("--end-no-unused-arguments".into());
    Ok(args)
}

/// `-frecord-command-line` and `-grecord-command-line` put the driver's arguments into the object.
/// Those should be the user's, not the ones that the plan was asked for with.
fn restore_recorded_commands(
    plan: &mut Plan,
    request: &Request,
    tools: &Tools,
    session: &mut Session,
) -> Result<()> {
    const FLAGS: [&str; 2] = ["-record-command-line", "-dwarf-debug-flags"];
    if !plan.steps.iter().any(|step| FLAGS.iter().any(|flag| step.args().has(flag))) {
        return Ok(());
    }
    let args = ["-###".into()].into_iter().chain(request.direct_args.iter().cloned());
    let env = vec![("TMPDIR".into(), WORK.into())];
    let answer = session.ask(Command { env, ..command(&tools.compiler, args) })?;
    let bare = lift(&answer.printed.stderr, request);
    for step in &mut plan.steps {
        let twin = bare.with_role(step.role).find(|twin| twin.arch == step.arch);
        for flag in FLAGS {
            let recorded =
                twin.and_then(|twin| twin.args().value(flag)).or(step.args().value(flag));
            let Some(recorded) = recorded else { continue };
            let recorded = replace(recorded.as_encoded_bytes(), b" -###", b"");
            step.args_mut().set_value(flag, word(&recorded));
        }
    }
    Ok(())
}

fn refusal(mut answer: Answer, plan: Plan, tools: &Tools) -> Result<Planned> {
    let lacks_toolkit = ["cannot find CUDA installation", "cannot find libdevice"];
    if lacks_toolkit.iter().any(|part| contains(&plan.warnings, part)) {
        tools.require_toolkit()?;
    }
    answer.status = answer.status.max(1);
    answer.printed.stderr = plan.warnings;
    Ok(Planned::Refused(answer))
}

fn lift(text: &[u8], request: &Request) -> Plan {
    let is_command = |line: &[u8]| line.starts_with(b" \"");
    let mut plan = Plan::default();
    for line in shell::logical_lines(text, is_command) {
        let words = is_command(line).then(|| shell::split(line, &|_| Vec::new())).flatten();
        if let Some(words) = words {
            plan.steps.push(step(command(Path::new(&words[0]), &words[1..])));
        } else if line != b" (in-process)" {
            let is_banner = BANNER_LINES.iter().any(|start| line.starts_with(start.as_bytes()))
                || (plan.banner.is_empty() && contains(line, "clang version"));
            let kind = if is_banner { &mut plan.banner } else { &mut plan.warnings };
            kind.extend([line, b"\n"].concat());
        }
    }
    let mut names = Names::default();
    rename_temporaries(&mut plan.steps, &mut names);
    let intermediates = files::take_in_intermediates(&mut plan.steps, &mut names).into_iter();
    plan.deliveries.extend(intermediates.map(|(artifact, destination)| Delivery {
        artifact,
        destination,
        kept: true,
    }));
    let inputs: Vec<&Path> = request.inputs.iter().map(|input| input.path.as_path()).collect();
    files::connect(&mut plan.steps, &inputs);
    plan
}

fn step(mut tool: Command) -> Step {
    let args = &tool.args;
    let is_pass = args.first().is_some_and(|first| first.begins("-cc1"));
    let for_gpu = args.value("-triple").is_some_and(|triple| triple.begins("nvptx"));
    let (role, stage) = match file_name(&tool.program).to_string_lossy().as_ref() {
        _ if is_pass && for_gpu => (Role::DeviceCompile, "clang device"),
        _ if is_pass => (Role::HostCompile, "clang host"),
        "ptxas" => (Role::Assemble, "ptxas"),
        "fatbinary" => (Role::Bundle, "fatbinary"),
        name if name.contains("offload-packager") || name.contains("offload-binary") => {
            (Role::Package, "package")
        }
        name if is_linker(name) => (Role::Link, "link"),
        _ => return Step::command(Role::Unknown, tool),
    };
    let arch = match role {
        Role::DeviceCompile => args.value("-target-cpu"),
        Role::Assemble => args.value("--gpu-name"),
        _ => None,
    };
    let arch = arch.and_then(OsStr::to_str).and_then(Arch::parse);
    tool.response_file = (is_pass || role == Role::Link).then_some(AT_FILE);
    let mut step = Step::command(role, tool);
    step.job.stage = stage.into();
    step.set_arch(arch);
    step
}

fn is_linker(name: &str) -> bool {
    let names = ["ld", "ld64", "lld", "mold", "nvlink", "linker"];
    name.split(['-', '.']).any(|part| names.contains(&part))
}

/// Takes the random part out of clang's names: `saxpy-sm_80-8f3ea5.s` becomes `saxpy-sm_80.s`.
fn rename_temporaries(steps: &mut [Step], names: &mut Names) {
    let mut renamed: HashMap<PathBuf, PathBuf> = HashMap::new();
    for step in steps.iter() {
        for old in
            step.args().iter().map(Path::new).filter(|arg| arg.parent() == Some(Path::new(WORK)))
        {
            renamed.entry(old.to_owned()).or_insert_with(|| {
                let stem = old.file_stem().unwrap_or_default().as_encoded_bytes();
                let stem = &stem[..memchr::memrchr(b'-', stem).unwrap_or(stem.len())];
                names.fresh(
                    Path::new(word(stem)),
                    &format!(".{}", old.extension().unwrap_or_default().display()),
                )
            });
        }
    }
    for arg in steps.iter_mut().flat_map(|step| step.args_mut()).filter(|arg| arg.has(WORK)) {
        for (old, new) in &renamed {
            let [old, new] = [old, new].map(|path| path.as_os_str().as_encoded_bytes());
            *arg = word(&replace(arg.as_encoded_bytes(), old, new)).to_owned();
        }
    }
}

fn complete(plan: &mut Plan, request: &Request, environment: &Environment) -> Result<()> {
    refuse_bitcode_images(plan)?;
    if !request.names_unit_id {
        set_unit_ids(plan, request, environment);
    }
    for step in plan.steps.iter_mut().filter(|step| step.role == Role::Bundle) {
        // Older clangs use a spelling that fatbinary 13 refuses.
        step.set_images(&step.images());
        let is_present =
            |tool: &Command| tool.program.as_os_str().has("/") && is_program(&tool.program);
        if !step.as_command().is_some_and(is_present) {
            fatbinary::use_own_writer(step);
        }
    }
    Ok(())
}

fn refuse_bitcode_images(plan: &Plan) -> Result<()> {
    let images = plan.with_role(Role::Bundle).flat_map(Step::images);
    let mut producers = images.filter_map(|image| plan.producer(&image.file));
    if producers.any(|index| plan.steps[index].args().has_prefix("-emit-llvm")) {
        return Err(Error::new(
            "-emit-llvm is ambiguous here: a CUDA source has a host side and a device side",
        )
        .hint("choose one with --cuda-host-only or --cuda-device-only"));
    }
    Ok(())
}

/// clang's unit id is a hash of its whole command line, so that a new ptxas flag would run every
/// pass again. Only relocatable code uses the id, and needs it to differ between objects.
fn set_unit_ids(plan: &mut Plan, request: &Request, environment: &Environment) {
    const FLAG: &str = "-cuid";
    let mut ids: HashMap<OsString, String> = HashMap::new();
    for step in plan.steps.iter_mut().rev() {
        let Some(clangs_id) = step.args().value(FLAG).map(OsStr::to_owned) else { continue };
        let id = ids.entry(clangs_id).or_insert_with(|| {
            if !step.args().has("-fgpu-rdc") && !request.offloads_openmp() {
                return "0".into();
            }
            let flags = step
                .args()
                .iter()
                .filter(|arg| !arg.begins(FLAG) && !arg.begins("-D__CUDA_ARCH_LIST__"));
            let output = request.output.as_deref().unwrap_or(Path::new(""));
            fingerprint(
                [environment.cwd.as_os_str(), output.as_os_str()]
                    .into_iter()
                    .chain(flags.map(OsString::as_os_str)),
            )
        });
        step.args_mut().set_value(FLAG, id);
    }
}
