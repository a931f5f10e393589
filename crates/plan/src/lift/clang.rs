//! The clang front end: `clang -###`, lifted.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use warpcc_base::words::Words;

use warpcc_action::{Command, WORK};
use warpcc_base::words::{Word, contains, file_name, fingerprint, join, replace, word};
use warpcc_base::{Environment, Error, Result, is_program};

use super::clang_targets::{Targets, UNKNOWN_ARCH};
use super::files;
use super::planned::Planned;
use crate::builtins::fatbinary;
use crate::context::{Answer, Context, Folder};
use crate::model::{Arg, Kind, Meaning, Names, Piece, Plan, Program, Step, Syntax};
use crate::request::{Mark, Request, Show};
use crate::shell;

/// How the lines begin in which clang describes itself.
#[rustfmt::skip]
const BANNER_LINES: &[&str] = &[
    "Target: ", "Thread model: ", "InstalledDir: ", "Configuration file: ", "Build config: ", "Found ",
    "Selected ", "Candidate multilib", "System configuration file ", "User configuration file ",
];

/// clang looks at each input. Past this many, watching it do so costs more than asking again.
const MOST_INPUTS_REMEMBERED: usize = 100;

pub fn plan(context: &Context) -> Result<Planned> {
    let request = context.request;
    let args = [request.args.clone(), toolkit_args(context)?].concat();
    let mut targets = Targets::of(context)?;
    loop {
        let (answer, mut plan) = dry_run(targets.args(), &args, context)?;
        if answer.status != 0 || contains(&plan.warnings, ": error: ") {
            if targets.adapt_to(&plan.warnings)? {
                continue;
            }
            return refusal(answer, plan, context);
        }
        if !targets.replace_default(&plan, context)? {
            targets.restore_families(&mut plan);
            restore_recorded_commands(&mut plan, context)?;
            complete(&mut plan, context)?;
            return Ok(Planned::Plan(plan));
        }
    }
}

fn dry_run(
    targets: impl IntoIterator<Item = OsString>,
    args: &[OsString],
    context: &Context,
) -> Result<(Answer, Plan)> {
    let args = targets.into_iter().chain(["-###".into()]).chain(args.iter().cloned());
    let env = vec![("TMPDIR".into(), WORK.into())];
    let response_file = Syntax::ClangPass.response_file();
    let question = Command { env, response_file, ..Command::new(&context.tools.compiler, args) };
    let (machine, is_long) =
        (context.machine, context.request.inputs.len() > MOST_INPUTS_REMEMBERED);
    let answer = if is_long {
        machine.ask_afresh(question)?
    } else {
        machine.ask_expecting(question, &[UNKNOWN_ARCH])?
    };
    let plan = lift(&answer.printed.stderr, context.request);
    Ok((answer, plan))
}

/// Points clang at the toolkit, and at the headers that it would not find in a newer one.
pub fn toolkit_args(context: &Context) -> Result<Vec<OsString>> {
    let (request, toolkit) = (context.request, context.toolkit().ok());
    let mut args: Vec<OsString> = vec!["--start-no-unused-arguments".into()];
    let given = request.cuda_path.as_ref().filter(|_| request.toolkit.is_none());
    let root = match toolkit {
        Some(_) => {
            let root = context.root(Folder::Clang)?;
            // The user's own spelling reaches `__FILE__` and debug information.
            let is_root = |path: &&PathBuf| path.canonicalize().ok() == root.canonicalize().ok();
            Some(given.filter(is_root).cloned().unwrap_or(root))
        }
        None => given.cloned(),
    };
    args.extend(root.map(|root| join("--cuda-path=", root)));
    if let Some(toolkit) = toolkit.filter(|_| request.compiles_device_code()) {
        // ptxas is asked instead: clang's own list of releases is closed.
        args.push("--no-cuda-version-check".into());
        if !request.no_cuda_headers {
            let folders =
                toolkit.cccl_dir.clone().into_iter().chain(context.folder(Folder::StandInHeaders)?);
            args.extend(folders.map(|folder| join("-idirafter", folder)));
        }
    }
    args.push("--end-no-unused-arguments".into());
    Ok(args)
}

/// `-frecord-command-line` and `-grecord-command-line` put the driver's arguments into the object.
/// Those should be the user's, not the ones that the plan was asked for with.
fn restore_recorded_commands(plan: &mut Plan, context: &Context) -> Result<()> {
    if !plan.steps.iter().any(|step| step.has(Meaning::RecordedCommand)) {
        return Ok(());
    }
    let (_, bare) = dry_run([], &context.request.direct_args, context)?;
    for step in &mut plan.steps {
        let twin = bare.of_kind(step.kind).find(|twin| twin.arch == step.arch);
        for arg in step.args.iter_mut().filter(|arg| arg.meaning == Meaning::RecordedCommand) {
            let same = twin.and_then(|twin| twin.args.iter().rfind(|it| it.flag == arg.flag));
            let recorded = replace(same.unwrap_or(arg).text().as_encoded_bytes(), b" -###", b"");
            arg.value = vec![Piece::text(word(&recorded))];
        }
    }
    Ok(())
}

fn refusal(mut answer: Answer, plan: Plan, context: &Context) -> Result<Planned> {
    // clang lists its steps even so.
    if context.request.show == Some(Show::Commands) && !context.request.needs_plan() {
        return Ok(Planned::Bare);
    }
    let lacks_toolkit = ["cannot find CUDA installation", "cannot find libdevice"];
    if lacks_toolkit.iter().any(|part| contains(&plan.warnings, part)) {
        context.toolkit()?;
    }
    answer.status = answer.status.max(1);
    answer.printed.stderr = plan.warnings;
    Ok(Planned::Refused(answer))
}

fn lift(text: &[u8], request: &Request) -> Plan {
    let is_command = |line: &[u8]| line.starts_with(b" \"");
    let (mut plan, mut commands) = (Plan::default(), Vec::new());
    for line in shell::logical_lines(text, is_command) {
        let words = is_command(line).then(|| shell::split(line, &|_| Vec::new())).flatten();
        if let Some(words) = words {
            commands.push(words);
        } else if line != b" (in-process)" {
            let is_banner = BANNER_LINES.iter().any(|start| line.starts_with(start.as_bytes()))
                || (plan.banner.is_empty() && contains(line, "clang version"));
            let kind = if is_banner { &mut plan.banner } else { &mut plan.warnings };
            kind.extend([line, b"\n"].concat());
        }
    }
    rename_temporaries(&mut commands);
    plan.steps = commands.iter().map(|words| step(words[0].as_ref(), &words[1..])).collect();
    // `--ld-path` may name a linker by any name.
    if let Some(words) = commands.last().filter(|_| request.links && request.has(Mark::OwnLinker))
        && plan.steps.pop_if(|last| last.kind == Kind::Unknown).is_some()
    {
        let linker = Program::Tool(words[0].clone().into());
        plan.steps.push(Step::new(Kind::Link, Syntax::Linker, linker, &words[1..]).named("link"));
    }
    files::connect(&mut plan.steps, request);
    plan
}

fn step(program: &Path, words: &[OsString]) -> Step {
    let is_pass = words.first().is_some_and(|first| first.begins("-cc1"));
    let for_gpu = words.value("-triple").is_some_and(|triple| triple.begins("nvptx"));
    let tool = file_name(program).to_string_lossy();
    let (kind, syntax, name) = match &*tool {
        _ if is_pass && for_gpu => (Kind::DeviceCompile, Syntax::ClangPass, "clang device"),
        _ if is_pass => (Kind::HostCompile, Syntax::ClangPass, "clang host"),
        "ptxas" => (Kind::Assemble, Syntax::Ptxas, "ptxas"),
        "fatbinary" => (Kind::Bundle, Syntax::Fatbinary, "fatbinary"),
        name if name.contains("offload-packager") || name.contains("offload-binary") => {
            (Kind::Package, Syntax::Fatbinary, "package")
        }
        name if is_linker(name) => (Kind::Link, Syntax::Linker, "link"),
        name => (Kind::Unknown, Syntax::Plain, name),
    };
    Step::new(kind, syntax, Program::Tool(program.into()), words).named(name)
}

fn is_linker(name: &str) -> bool {
    let names = ["ld", "ld64", "lld", "mold", "nvlink", "linker"];
    name.split(['-', '.']).any(|part| names.contains(&part))
}

/// Takes the random part out of clang's names: `saxpy-sm_80-8f3ea5.s` becomes `saxpy-sm_80.s`.
fn rename_temporaries(commands: &mut [Vec<OsString>]) {
    let (mut names, mut renamed) = (Names::default(), HashMap::new());
    for words in commands.iter() {
        for old in words.iter().map(Path::new).filter(|arg| arg.parent() == Some(Path::new(WORK))) {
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
    for arg in commands.iter_mut().flatten().filter(|arg| arg.has(WORK)) {
        for (old, new) in &renamed {
            let [old, new] = [old, new].map(|path| path.as_os_str().as_encoded_bytes());
            *arg = word(&replace(arg.as_encoded_bytes(), old, new)).to_owned();
        }
    }
}

fn complete(plan: &mut Plan, context: &Context) -> Result<()> {
    refuse_bitcode_images(plan)?;
    if !context.request.names_unit_id {
        set_unit_ids(plan, context.request, context.environment);
    }
    for step in plan.steps.iter_mut().filter(|step| step.kind == Kind::Bundle) {
        // Older clangs use a spelling that fatbinary 13 refuses.
        step.set_images(&step.images());
        if !step.tool_path().is_some_and(|tool| tool.as_os_str().has("/") && is_program(tool)) {
            step.program = Program::Builtin(fatbinary::WRITE);
        }
    }
    Ok(())
}

fn refuse_bitcode_images(plan: &Plan) -> Result<()> {
    let images = plan.of_kind(Kind::Bundle).flat_map(Step::images);
    let mut producers = images.filter_map(|image| plan.producer(&image.file));
    if producers.any(|index| plan.steps[index].has(Meaning::EmitIr)) {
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
    let mut ids: HashMap<OsString, String> = HashMap::new();
    for step in plan.steps.iter_mut().rev() {
        let Some(clangs_id) = step.value(Meaning::UnitId) else { continue };
        let id = ids.entry(clangs_id.into_owned()).or_insert_with(|| {
            if !step.has(Meaning::Relocatable) && !request.offloads_openmp() {
                return "0".into();
            }
            let lists_archs = |arg: &Arg| arg.text().begins("__CUDA_ARCH_LIST__");
            let args =
                step.args.iter().filter(|it| it.meaning != Meaning::UnitId && !lists_archs(it));
            let places = [environment.cwd.clone(), request.output.clone().unwrap_or_default()];
            let words: Vec<OsString> =
                places.map(OsString::from).into_iter().chain(args.flat_map(Arg::words)).collect();
            fingerprint(words.iter().map(OsString::as_os_str))
        });
        step.change(Meaning::UnitId, Piece::text(&*id));
    }
}
