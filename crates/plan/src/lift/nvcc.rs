//! `nvcc --dryrun`, lifted.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use warpcc_base::Error;

use warpcc_action::{Caching, Command, WORK, is_work};
use warpcc_base::words::{Word, contains, file_name, fingerprint, lines, word};
use warpcc_base::{Environment, Result, is_program};

use super::nvcc_listing::{Listing, MARK, Variables};
use super::nvcc_names::{self, Literals};
use super::planned::Planned;
use super::{files, host_compiler};
use crate::builtins::depfile;
use crate::context::{Answer, Context};
use crate::flags::NVCC_FLAG_VARIABLES;
use crate::model::{Delivery, Kind, Meaning, Piece, Plan, Program, Step, Syntax};
use crate::request::{Request, Show};
use crate::shell;

/// How nvcc lists an nvlink whose arguments it has put into a file.
const FOLDED_LINK: &str = "#$ nvlink -optf \"";
const DEPENDENCY_STEP: &[u8] = b"-- Filter Dependencies --";

const SHELL: &str = "/bin/sh";

/// The first release whose front end takes `--frandom-seed`.
const FIRST_WITH_SEED: (u32, u32) = (12, 9);

/// warpcc has added the flags of nvcc's variables itself.
pub fn command(nvcc: &Path, args: &[OsString]) -> Command {
    let env = NVCC_FLAG_VARIABLES.map(|name| (name.into(), OsString::new())).into();
    Command { env, response_file: Syntax::Nvlink.response_file(), ..Command::new(nvcc, args) }
}

pub fn plan(context: &Context) -> Result<Planned> {
    let Context { request, environment, .. } = *context;
    let Some(mut answer) = dry_run(context)? else { return Ok(Planned::Bare) };
    let sources = request.inputs.iter().map(|input| &input.path);
    let literals = Literals::of(
        sources.chain(&request.output),
        request.output_dir.iter().chain([&environment.cwd]),
    );
    let mut listing = Listing::read(&literals.hide(&answer.printed.stderr), &literals);
    listing.add_wheel_libraries(context)?;
    let is_shown = request.verbose || request.show.is_some();
    let banner = if is_shown { listing.banner(context)? } else { Vec::new() };
    let mut plan = Plan { banner, warnings: listing.messages.clone(), ..Plan::default() };
    if answer.status != 0 {
        answer.printed.stderr = [plan.banner, plan.warnings].concat();
        return Ok(Planned::Refused(answer));
    }
    if !listing.commands.iter().all(|line| nvcc_names::stays_in_work_folder(line)) {
        return Ok(Planned::Bare);
    }

    let object = request.output.as_deref().filter(|_| request.names_temporaries).map(file_name);
    let renamed = nvcc_names::rename(&mut listing.commands, object, request.keep.is_some());
    if let Some(folder) = &request.keep {
        plan.deliveries.extend(renamed.iter().map(|name| Delivery {
            artifact: Path::new(WORK).join(&name.ours),
            destination: folder.join(literals.restore(&name.kept)),
            kept: true,
        }));
    }
    if request.show != Some(Show::Commands) {
        plan.deliveries.extend(listing.stage_archive(&literals));
        plan.afterwards = listing.commands.pop_if(|_| request.run).map(|line| {
            Box::new(Command {
                env: listing.variables.clone(),
                ..Command::new(SHELL.as_ref(), ["-c".into(), literals.restore_escaped(&line)])
            })
        });
    }
    for line in &listing.commands {
        let step = lift(line, &plan.steps, &listing.variables, &literals, environment);
        plan.steps.push(step);
    }
    // Only the shell knows what such a step reads and writes, which is no matter for the last.
    if plan.steps.iter().rev().skip(1).any(is_shell) {
        if !request.needs_plan() {
            return Ok(Planned::Bare);
        } else if plan.of_kind(Kind::Dependencies).next().is_some() {
            return Err(Error::new(
                "warpcc's controls cannot be used with a depfile when a flag holds shell syntax",
            )
            .hint("quote what -Xcompiler passes on, as in -Xcompiler \"'-DINIT={0}'\""));
        }
    }
    separate_module_lists(&mut plan.steps);
    files::connect(&mut plan.steps, request);
    name_cubins_by_arch(&mut plan);
    (0..plan.steps.len()).for_each(|index| complete(&mut plan, index, context));
    host_compiler::examine(&mut plan, context)?;
    // Debug information names the temporary files by the paths that nvcc gives them.
    let has_debug = plan.steps.iter().any(|step| step.has(Meaning::Debug));
    let must_be_bare =
        request.names_temporaries && (has_debug || object.is_none()) && !request.needs_plan();
    Ok(if must_be_bare { Planned::Bare } else { Planned::Plan(plan) })
}

fn is_shell(step: &Step) -> bool {
    step.tool_path() == Some(SHELL.as_ref())
}

/// `None` if nvcc does not show all of its steps.
fn dry_run(context: &Context) -> Result<Option<Answer>> {
    let Context { request, machine, .. } = *context;
    let question = |flags: &[&str]| {
        let mut question = command(&context.tools.compiler, &request.args);
        question.args.splice(..0, flags.iter().chain(&["--dryrun"]).map(OsString::from));
        question.env.push(("TMPDIR".into(), WORK.into()));
        question
    };
    // Under --keep, nvcc would give two sources of one name the same intermediates.
    let is_linkable =
        |path: &Path| path.extension().is_some_and(|it| it == "o" || it == "a" || it == "so");
    let sources = request.inputs.iter().map(|input| &input.path).filter(|path| !is_linkable(path));
    let stems: BTreeSet<_> = sources.clone().map(|path| path.file_stem()).collect();
    let keeping = (stems.len() == sources.count()).then_some(["--keep", "--keep-dir", WORK]);

    let first = question(keeping.as_ref().filter(|_| request.keep.is_some()).map_or(&[], |it| it));
    let is_native = request.archs.iter().any(|arch| arch.name == "native");
    let answer = if is_native { machine.ask_afresh(first)? } else { machine.ask(first)? };
    if !contains(&answer.printed.stderr, FOLDED_LINK) {
        return Ok(Some(answer));
    }
    // Only --keep leaves the file there to be read.
    let Some(keeping) = keeping else { return Ok(None) };
    let mut answer = machine.ask_afresh(question(&keeping))?;
    for line in lines(&std::mem::take(&mut answer.printed.stderr)) {
        let file =
            line.strip_prefix(FOLDED_LINK.as_bytes()).and_then(|it| it.strip_suffix(b"\"\n"));
        let args = file.map(|file| machine.read(word(file).as_ref())).transpose()?.flatten();
        let unfolded = args.map(|args| [MARK, b"nvlink ", args.trim_ascii(), b"\n"].concat());
        answer.printed.stderr.extend(unfolded.as_deref().unwrap_or(line));
    }
    Ok(Some(answer))
}

fn lift(
    line: &[u8],
    earlier: &[Step],
    variables: &Variables,
    literals: &Literals,
    environment: &Environment,
) -> Step {
    if let Some(rest) = line.strip_prefix(DEPENDENCY_STEP) {
        let file = rest.strip_prefix(b" > ").map_or("-".into(), |file| literals.restore(file));
        let passes = earlier.iter().rev().take_while(|step| step.kind == Kind::Preprocess).count();
        let texts =
            earlier[earlier.len() - passes..].iter().filter_map(|it| it.value(Meaning::Output));
        let texts: Vec<PathBuf> = texts.map(|text| PathBuf::from(&text)).collect();
        let step = depfile::SCAN.step([""; 0], file.as_ref(), texts.iter().map(PathBuf::as_path));
        return Step { kind: Kind::Dependencies, ..step };
    }
    let variable = |name: &str| {
        let own =
            variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_os_str());
        let value = own.or(environment.var(name)).unwrap_or_default();
        // A shell corrects it.
        let cwd = environment.cwd.as_os_str();
        let is_stale = name == "PWD" && !Path::new(value).canonicalize().is_ok_and(|it| it == cwd);
        if is_stale { cwd } else { value }.as_encoded_bytes().to_vec()
    };
    let words: Vec<OsString> = match shell::split(line, &variable) {
        Some(words) => words.iter().map(|word| literals.restore(word.as_encoded_bytes())).collect(),
        None => vec![SHELL.into(), "-c".into(), literals.restore_escaped(line)],
    };
    let (mut program, mut env) = (PathBuf::from(&words[0]), variables.clone());
    let (kind, syntax, name) = identify(&program, &words[1..]);
    if name.is_none() && kind != Kind::Unknown {
        // Found here, NVIDIA's tools need no PATH, which would tie their results to one shell.
        let folders = variable("PATH");
        let mut candidates = std::env::split_paths(word(&folders)).map(|it| it.join(&program));
        let found = candidates.find(|path| is_program(path) && !environment.is_warpcc(path));
        program = found.map_or(program, |found| environment.cwd.join(found));
        env.retain(|(name, _)| name != "PATH" || kind == Kind::DeviceLink);
    }
    let mut step = Step { env, ..Step::new(kind, syntax, Program::Tool(program), &words[1..]) };
    let last_folder = step.all(Meaning::NvvmFolder).next_back().cloned();
    if let Some(folder) = last_folder {
        step.args.retain(|arg| arg.meaning != Meaning::NvvmFolder || *arg == folder);
    }
    // cicc reads the sources again only to quote them in the PTX.
    if kind == Kind::DeviceCompile && !step.has(Meaning::QuoteSource) {
        step.caching = Caching::Closed;
    }
    name.into_iter().fold(step, Step::named)
}

/// The host compiler's steps get a name, since one program does them all.
fn identify(program: &Path, args: &[OsString]) -> (Kind, Syntax, Option<&'static str>) {
    // nvcc's own flags come before those that it forwards.
    let phase = args.windows(2).find(|pair| pair[1] == "-x").and_then(|pair| pair[0].to_str());
    match file_name(program).to_str() {
        Some("cudafe++") => (Kind::Split, Syntax::Nvidia, None),
        Some("cicc") => (Kind::DeviceCompile, Syntax::Nvidia, None),
        Some("ptxas") => (Kind::Assemble, Syntax::Ptxas, None),
        Some("fatbinary") => (Kind::Bundle, Syntax::Fatbinary, None),
        Some("nvlink") => (Kind::DeviceLink, Syntax::Nvlink, None),
        _ if phase == Some("-E") => (Kind::Preprocess, Syntax::Gnu, Some("preprocess")),
        _ if phase == Some("-c") => (Kind::HostCompile, Syntax::Gnu, Some("host compile")),
        _ if args.iter().any(|arg| arg == "-Wl,--start-group") => {
            (Kind::Link, Syntax::Linker, Some("link"))
        }
        _ => (Kind::Unknown, Syntax::Plain, None),
    }
}

/// Every arch's nvlink overwrites one list of modules. Only the last one's counts.
fn separate_module_lists(steps: &mut [Step]) {
    for step in steps.iter_mut().rev().filter(|step| step.kind == Kind::DeviceLink).skip(1) {
        if let Some(mut file) = step.value(Meaning::ModuleList).map(|file| file.into_owned()) {
            file.push(format!(".{}", step.variant()));
            step.change(Meaning::ModuleList, Piece::Text(file));
        }
    }
}

/// nvcc's names for cubins depend on the other archs, which would keep them out of the cache.
fn name_cubins_by_arch(plan: &mut Plan) {
    let mut names = plan.names();
    for index in 0..plan.steps.len() {
        let step = &plan.steps[index];
        let files = step.inputs().next().zip(step.output().filter(|file| is_work(file)));
        let Some((ptx, old)) = files.filter(|_| step.kind == Kind::Assemble) else { continue };
        let (old, new) = (old.to_owned(), names.fresh(ptx, &format!(".{}.cubin", step.variant())));
        plan.steps.iter_mut().for_each(|step| step.replace_file(&old, &new));
        for delivery in plan.deliveries.iter_mut().filter(|delivery| delivery.artifact == old) {
            delivery.artifact.clone_from(&new);
        }
    }
}

/// Adds what a command does not say outright.
fn complete(plan: &mut Plan, index: usize, context: &Context) {
    let includes = generated_includes(plan, index);
    let text = plan.steps[index].output();
    let reader = text.and_then(|text| plan.of_kind(Kind::DeviceCompile).find(|it| it.reads(text)));
    let reader_arch = reader.and_then(|reader| reader.arch);
    let seed = module_seed(plan, index, context.request, context.environment);

    let step = &mut plan.steps[index];
    step.includes.extend(includes);
    match (step.kind, seed) {
        (Kind::Preprocess, _) => step.arch = reader_arch,
        (Kind::Dependencies, _) => depfile::describe_rule(step, context.request),
        (_, Some((seed, true))) => step.prepend(Meaning::UnitId, Piece::text(seed)),
        // The id stays random, and two objects must not share a cached one.
        (_, Some((seed, false))) => step.env.push(("WARPCC_UNIT".into(), seed.into())),
        _ => {}
    }
}

/// Generated sources include one another. Each generator is given the bare name to include.
fn generated_includes(plan: &Plan, reader: usize) -> Vec<PathBuf> {
    let step = &plan.steps[reader];
    if !matches!(step.kind, Kind::HostCompile | Kind::Preprocess) {
        return Vec::new();
    }
    let mut files: Vec<PathBuf> = step.inputs().map(PathBuf::from).collect();
    let (named, mut next) = (files.len(), 0);
    while let Some(file) = files.get(next) {
        next += 1;
        let args = plan.producer(file).into_iter().flat_map(|index| &plan.steps[index].args);
        let bare_names = args.map(|arg| arg.text()).filter(|name| !name.has("/"));
        for included in bare_names.map(|name| Path::new(WORK).join(name)) {
            if plan.producer(&included).is_some() && !files.contains(&included) {
                files.push(included);
            }
        }
    }
    files.split_off(named)
}

/// A source with no external definition gets a random module id. The seed makes it repeatable,
/// and different for each object that is made from that source. Also says whether the tool takes it.
fn module_seed(
    plan: &Plan,
    index: usize,
    request: &Request,
    environment: &Environment,
) -> Option<(String, bool)> {
    let step = &plan.steps[index];
    if request.names_unit_id || !step.has(Meaning::MakeModuleId) {
        return None;
    }
    let preprocessor = step.inputs().next().and_then(|file| plan.producer(file));
    let words = preprocessor.map(|index| plan.steps[index].words()).unwrap_or_default();
    let flags = words.iter().filter(|word| !word.begins("-D__CUDA_ARCH") && !is_work(word));
    let places = [Some(&environment.cwd), request.output_dir.as_ref(), request.output.as_ref()];
    let places = places.into_iter().flatten().map(|path| path.as_os_str());
    let seed = fingerprint(places.chain(flags.map(OsString::as_os_str)));

    let release = preprocessor.and_then(|index| plan.steps[index].cuda_release());
    Some((seed, release >= Some(FIRST_WITH_SEED)))
}
