//! NVIDIA's front end: `nvcc --dryrun`, lifted.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use memchr::memmem;
use warpcc_fatbin::Arch;
use warpcc_jobs::{Caching, Command, WORK};

use super::nvidia_names::{self, Literals};
use super::{Planned, host_compiler, shell};
use crate::environment::is_program;
use crate::flags::NVCC_FLAG_VARIABLES;
use crate::plan::files::{self, Names, is_work};
use crate::plan::print::quote_if_needed;
use crate::plan::{Delivery, Plan, Role, Step};
use crate::request::{Request, Show};
use crate::session::{AT_FILE, OPTIONS_FILE, Session, command};
use crate::steps::depfile;
use crate::toolkit::Layout;
use crate::tools::Tools;
use crate::words::{Word, Words, contains, file_name, fingerprint, join, lines, replace, word};
use crate::{Environment, Result};

const MARK: &[u8] = b"#$ ";
/// How nvcc lists an nvlink whose arguments it has put into a file.
const FOLDED_LINK: &str = "#$ nvlink -optf \"";
const DEPENDENCY_STEP: &[u8] = b"-- Filter Dependencies --";

/// The first release whose front end takes `--frandom-seed`.
const FIRST_WITH_SEED: (u32, u32) = (12, 9);

/// What nvcc's profile sets for the programs that it runs.
type Variables = Vec<(OsString, OsString)>;

pub fn nvcc(tools: &Tools, args: &[OsString]) -> Command {
    let env = NVCC_FLAG_VARIABLES.map(|name| (name.into(), OsString::new())).into();
    Command { env, response_file: Some(OPTIONS_FILE), ..command(&tools.compiler, args) }
}

pub fn plan(request: &Request, tools: &Tools, session: &mut Session) -> Result<Planned> {
    let environment = session.environment;
    let mut question = nvcc(tools, &request.args);
    question.args.insert(0, "--dryrun".into());
    question.env.push(("TMPDIR".into(), WORK.into()));
    // Under --keep, nvcc would give two sources of one name the same intermediates.
    let is_linkable =
        |path: &&PathBuf| path.extension().is_some_and(|it| it == "o" || it == "a" || it == "so");
    let sources = request.inputs.iter().map(|input| &input.path).filter(|it| !is_linkable(it));
    let stems: BTreeSet<_> = sources.clone().map(|path| path.file_stem()).collect();
    let mut keeping = (stems.len() == sources.count()).then(|| question.clone());
    if let Some(keeping) = &mut keeping {
        keeping.args.splice(..0, ["--keep".into(), "--keep-dir".into(), WORK.into()]);
    }
    let question = keeping.clone().filter(|_| request.keep.is_some()).unwrap_or(question);
    let native = request.archs.iter().any(|arch| arch.name == "native");
    let mut answer = if native { session.ask_afresh(question)? } else { session.ask(question)? };
    if contains(&answer.printed.stderr, FOLDED_LINK) {
        // Only --keep leaves the file there to be read.
        let Some(keeping) = keeping else { return Ok(Planned::Bare) };
        answer = session.ask_afresh(keeping)?;
        answer.printed.stderr = unfold_links(&answer.printed.stderr, session)?;
    }

    let sources = request.inputs.iter().map(|input| &input.path);
    let literals = Literals::of(
        sources.chain(&request.output),
        request.output_dir.iter().chain([&environment.cwd]),
    );
    let mut listing = Listing::read(&literals.hide(&answer.printed.stderr), &literals);
    listing.add_wheel_libraries(tools, environment)?;
    let is_shown = request.verbose || request.show.is_some();
    let banner = if is_shown { listing.banner(tools, environment)? } else { Vec::new() };
    let mut plan = Plan { banner, warnings: listing.messages.clone(), ..Plan::default() };
    if answer.status != 0 {
        answer.printed.stderr = [plan.banner, plan.warnings].concat();
        return Ok(Planned::Refused(answer));
    }

    if !listing.commands.iter().all(|line| nvidia_names::stays_in_work_folder(line)) {
        return Ok(Planned::Bare);
    }
    let object = request.output.as_deref().filter(|_| request.names_temporaries).map(file_name);
    let renamed = nvidia_names::rename(&mut listing.commands, object);
    if let Some(folder) = &request.keep {
        plan.deliveries.extend(renamed.iter().map(|name| Delivery {
            artifact: Path::new(WORK).join(&name.ours),
            destination: folder.join(literals.restore(&name.kept)),
            kept: true,
        }));
    }
    if request.show != Some(Show::Commands) {
        plan.deliveries.extend(listing.stage_archive(&literals));
    }
    for line in &listing.commands {
        let step = lift(line, &plan.steps, &listing.variables, &literals, environment);
        plan.steps.push(step);
    }
    separate_registration_files(&mut plan.steps);
    let inputs: Vec<&Path> = request.inputs.iter().map(|input| input.path.as_path()).collect();
    files::connect(&mut plan.steps, &inputs);
    complete(&mut plan, request, environment);
    host_compiler::examine(&mut plan, session)?;
    // Debug information names the temporary files by the paths that nvcc gives them.
    let has_debug = |step: &Step| step.args().has_prefix("-g");
    if request.names_temporaries && plan.steps.iter().any(has_debug) && !request.needs_plan() {
        return Ok(Planned::Bare);
    }
    Ok(Planned::Plan(plan))
}

fn unfold_links(text: &[u8], session: &mut Session) -> Result<Vec<u8>> {
    let mut unfolded = Vec::new();
    for line in lines(text) {
        let file =
            line.strip_prefix(FOLDED_LINK.as_bytes()).and_then(|it| it.strip_suffix(b"\"\n"));
        match file.map(|file| session.engine.read_scrubbed(word(file).as_ref())).transpose()? {
            Some(Some(args)) => {
                unfolded.extend([MARK, b"nvlink ", args.trim_ascii(), b"\n"].concat())
            }
            _ => unfolded.extend(line),
        }
    }
    Ok(unfolded)
}

/// A dry run's text, sorted by kind.
#[derive(Default)]
struct Listing {
    variables: Variables,
    commands: Vec<Vec<u8>>,
    messages: Vec<u8>,
}

impl Listing {
    fn read(text: &[u8], literals: &Literals) -> Self {
        let mut listing = Self::default();
        for line in shell::logical_lines(text, |_| false) {
            let Some(line) = line.strip_prefix(MARK) else {
                listing.messages.extend(literals.restore(line).as_encoded_bytes());
                listing.messages.push(b'\n');
                continue;
            };
            let name = line
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
                .count();
            if line.get(name) == Some(&b'=') {
                let (name, value) = (word(&line[..name]), literals.restore(&line[name + 1..]));
                listing.variables.retain(|(earlier, _)| earlier != name);
                listing.variables.push((name.to_owned(), value));
            } else if !line.starts_with(b"rm ") {
                listing.commands.push(line.to_vec());
            }
        }
        listing.variables.retain(|(name, _)| !NVCC_FLAG_VARIABLES.iter().any(|own| name == own));
        listing
    }

    /// `ar` adds to an archive that is already there. nvcc removes that one, without listing the step.
    fn stage_archive(&mut self, literals: &Literals) -> Option<Delivery> {
        let line = self.commands.last_mut()?;
        let operation = memmem::find(line, b"\" cr ").filter(|_| line.starts_with(b"\""))?;
        let mut quotes = memchr::memchr_iter(b'"', line).filter(|index| *index > operation);
        let name = quotes.next()? + 1..quotes.next()?;
        let destination = literals.restore(&line[name.clone()]).into();
        let artifact = Path::new(WORK).join("archive.a");
        line.splice(name, artifact.as_os_str().as_encoded_bytes().iter().copied());
        Some(Delivery { artifact, destination, kept: false })
    }

    /// The nvcc of NVIDIA's wheels looks for libraries where the wheels have none.
    fn add_wheel_libraries(&mut self, tools: &Tools, environment: &Environment) -> Result<()> {
        let wheel = tools.toolkit.as_ref().filter(|toolkit| toolkit.layout == Layout::Wheel);
        let libraries = self.variables.iter_mut().find(|(name, _)| name == "LIBRARIES");
        let Some((toolkit, (_, libraries))) = wheel.zip(libraries) else { return Ok(()) };
        let old = libraries.as_encoded_bytes().trim_ascii().to_vec();
        if old.is_empty() || !self.commands.iter().any(|line| memmem::find(line, &old).is_some()) {
            return Ok(());
        }
        let root = tools.standard_root(toolkit, environment)?;
        let quoted = |flag: &str, folder: &str| {
            quote_if_needed(join(flag, root.join(folder)).as_encoded_bytes())
        };
        let new = [old.as_slice(), b" ", &quoted("-L", "lib64")].concat();
        for line in &mut self.commands {
            *line = replace(line, &old, &new);
            if contains(line, " -nvvmpath=") {
                line.push(b' ');
                line.extend(quoted("-nvvmpath=", "nvvm"));
            }
        }
        *libraries = word(&new).to_owned();
        Ok(())
    }

    /// CMake looks for the other tools and the libraries under `TOP`, and finds the link command
    /// by the text of `LIBRARIES`, which must therefore be quoted as commands are.
    fn banner(&self, tools: &Tools, environment: &Environment) -> Result<Vec<u8>> {
        let mut banner = Vec::new();
        for (name, value) in &self.variables {
            let mut value = value.as_encoded_bytes().to_vec();
            match tools.toolkit.as_ref().filter(|_| tools.shim.is_some()) {
                Some(toolkit) if name == "TOP" => {
                    let root = tools.standard_root(toolkit, environment)?;
                    value = root.into_os_string().into_encoded_bytes();
                }
                _ if name == "LIBRARIES" => value = requoted(&value).unwrap_or(value),
                _ => {}
            }
            banner.extend([MARK, name.as_encoded_bytes(), b"=", &value, b"\n"].concat());
        }
        Ok(banner)
    }
}

fn requoted(text: &[u8]) -> Option<Vec<u8>> {
    let words = shell::split(text, &|_| Vec::new())?;
    let words = words.iter().map(|word| quote_if_needed(word.as_encoded_bytes()));
    Some(words.collect::<Vec<_>>().join(&b' '))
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
        let passes = earlier.iter().rev().take_while(|step| step.role == Role::Preprocess).count();
        let sources = earlier[earlier.len() - passes..].iter().filter_map(Step::output);
        return depfile::scan_step(Path::new(&file), sources);
    }
    let variable = |name: &str| {
        let own =
            variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_os_str());
        own.or(environment.var(name)).unwrap_or_default().as_encoded_bytes().to_vec()
    };
    let Some(words) = shell::split(line, &variable) else {
        let shell = command(Path::new("/bin/sh"), ["-c".into(), literals.restore_escaped(line)]);
        return Step::command(Role::Unknown, Command { env: variables.clone(), ..shell });
    };
    let words: Vec<OsString> =
        words.iter().map(|word| literals.restore(word.as_encoded_bytes())).collect();
    let mut tool = Command { env: variables.clone(), ..command(Path::new(&words[0]), &words[1..]) };
    let role = role_of(&tool);
    if !matches!(role, Role::Preprocess | Role::HostCompile | Role::Link | Role::Unknown) {
        // Found here, NVIDIA's tools need no PATH, which would tie their results to one shell.
        let folders = variable("PATH");
        let mut candidates =
            std::env::split_paths(word(&folders)).map(|folder| folder.join(&tool.program));
        let found = candidates.find(|path| is_program(path) && !environment.is_warpcc(path));
        tool.program = environment.cwd.join(found.unwrap_or(tool.program));
        tool.env.retain(|(name, _)| name != "PATH" || role == Role::DeviceLink);
    }
    if role == Role::DeviceLink {
        keep_last(&mut tool.args, "-nvvmpath=");
        tool.response_file = Some(OPTIONS_FILE);
    } else if role == Role::Link {
        tool.response_file = Some(AT_FILE);
    }
    let arch = ["-arch", "--arch", "--gpu-name"].iter().find_map(|flag| tool.args.value(flag));
    let arch = arch.and_then(OsStr::to_str).and_then(Arch::parse);
    let mut step = Step::command(role, tool);
    step.set_arch(arch);
    match role {
        Role::Preprocess => step.job.stage = "preprocess".into(),
        Role::HostCompile => step.job.stage = "host compile".into(),
        Role::Link => step.job.stage = "link".into(),
        // cicc reads the sources again only to quote them in the PTX.
        Role::DeviceCompile if !step.args().has("-show-src") => step.job.caching = Caching::Closed,
        _ => {}
    }
    step
}

fn keep_last(args: &mut Vec<OsString>, prefix: &str) {
    let last = args.iter().rfind(|arg| arg.begins(prefix)).cloned();
    args.retain(|arg| !arg.begins(prefix) || Some(arg) == last.as_ref());
}

fn role_of(tool: &Command) -> Role {
    let args = &tool.args;
    // nvcc's own flags come before those that it forwards.
    let phase = args.windows(2).find(|pair| pair[1] == "-x").and_then(|pair| pair[0].to_str());
    match file_name(&tool.program).to_str() {
        Some("cudafe++") => Role::SplitHost,
        Some("cicc") => Role::DeviceCompile,
        Some("ptxas") => Role::Assemble,
        Some("fatbinary") => Role::Bundle,
        Some("nvlink") => Role::DeviceLink,
        _ if phase == Some("-E") => Role::Preprocess,
        _ if phase == Some("-c") => Role::HostCompile,
        _ if args.has("-Wl,--start-group") => Role::Link,
        _ => Role::Unknown,
    }
}

/// Every arch's nvlink overwrites one list of modules. Only the last one's counts.
fn separate_registration_files(steps: &mut [Step]) {
    const FLAG: &str = "--register-link-binaries";
    let links = steps.iter_mut().rev().filter(|step| step.role == Role::DeviceLink);
    for step in links.skip(1) {
        if let Some(mut file) = step.args().value(FLAG).map(OsStr::to_owned) {
            file.push(format!(".{}", step.job.variant));
            step.args_mut().set_value(FLAG, file);
        }
    }
}

/// Adds what the commands do not say outright.
fn complete(plan: &mut Plan, request: &Request, environment: &Environment) {
    name_cubins_by_arch(plan);
    for index in 0..plan.steps.len() {
        let includes = generated_includes(plan, index);
        let reader = plan.steps[index].output().and_then(|file| {
            plan.steps.iter().find(|step| {
                step.role == Role::DeviceCompile
                    && step.job.inputs.iter().any(|input| input == file)
            })
        });
        let reader_arch = reader.and_then(|reader| reader.arch);
        let seed = unit_seed(plan, index, request, environment);

        let step = &mut plan.steps[index];
        step.job.inputs.extend(includes);
        let outputs = step.job.outputs.iter().map(PathBuf::as_path).chain(step.output());
        let is_source = |file: &&Path| {
            ["c", "cpp", "gpu"].iter().any(|ending| file.extension() == Some(ending.as_ref()))
        };
        step.job.scrubbed =
            outputs.filter(is_source).filter(|file| is_work(file)).map(PathBuf::from).collect();
        step.job.scrubbed.sort();
        step.job.scrubbed.dedup();
        match step.role {
            Role::Preprocess if reader_arch.is_some() => step.set_arch(reader_arch),
            Role::Preprocess => step.job.variant = "host".into(),
            Role::Dependencies => depfile::describe_rule(step, request),
            _ => {}
        }
        if let Some((seed, tool)) = seed.zip(step.as_command_mut()) {
            match seed {
                Seed::Flag(seed) => {
                    drop(tool.args.splice(..0, ["--frandom-seed".into(), seed.into()]))
                }
                Seed::KeyOnly(seed) => tool.env.push(("WARPCC_UNIT".into(), seed.into())),
            }
        }
    }
}

/// nvcc's names for cubins depend on the other archs, which would keep them out of the cache.
fn name_cubins_by_arch(plan: &mut Plan) {
    let mut names = Names::of(plan);
    for index in 0..plan.steps.len() {
        let step = &plan.steps[index];
        let files = step.job.inputs.first().zip(step.output().filter(|file| is_work(file)));
        let Some((ptx, old)) = files.filter(|_| step.role == Role::Assemble) else { continue };
        let (old, new) =
            (old.to_owned(), names.fresh(ptx, &format!(".{}.cubin", step.job.variant)));
        plan.steps.iter_mut().for_each(|step| step.replace_file(&old, &new));
        for delivery in plan.deliveries.iter_mut().filter(|delivery| delivery.artifact == old) {
            delivery.artifact.clone_from(&new);
        }
    }
}

/// Generated sources include one another. Each generator is given the bare name to include.
fn generated_includes(plan: &Plan, reader: usize) -> Vec<PathBuf> {
    let step = &plan.steps[reader];
    if !matches!(step.role, Role::HostCompile | Role::Preprocess) {
        return Vec::new();
    }
    let mut files = step.job.inputs.clone();
    let mut next = 0;
    while let Some(file) = files.get(next) {
        next += 1;
        let args = plan.producer(file).map(|index| plan.steps[index].args()).unwrap_or_default();
        for included in args.iter().filter(|arg| !arg.has("/")).map(|arg| Path::new(WORK).join(arg))
        {
            if plan.producer(&included).is_some() && !files.contains(&included) {
                files.push(included);
            }
        }
    }
    files.split_off(step.job.inputs.len())
}

enum Seed {
    Flag(String),
    /// The id stays random, and two objects must not share a cached one.
    KeyOnly(String),
}

/// A source with no external definition gets a random module id. The seed makes it repeatable,
/// and different for each object that is made from that source.
fn unit_seed(
    plan: &Plan,
    index: usize,
    request: &Request,
    environment: &Environment,
) -> Option<Seed> {
    let step = &plan.steps[index];
    if request.names_unit_id || !step.args().has("--gen_module_id_file") {
        return None;
    }
    let preprocessor = step.job.inputs.first().and_then(|file| plan.producer(file));
    let args = preprocessor.map(|index| plan.steps[index].args()).unwrap_or_default();
    let flags = args.iter().filter(|arg| !arg.begins("-D__CUDA_ARCH") && !is_work(arg));
    let places = [Some(&environment.cwd), request.output_dir.as_ref(), request.output.as_ref()];
    let places = places.into_iter().flatten().map(|path| path.as_os_str());
    let seed = fingerprint(places.chain(flags.map(OsString::as_os_str)));

    let number = |name| args.value(name)?.to_str()?.parse::<u32>().ok();
    let release = number("-D__CUDACC_VER_MAJOR__").zip(number("-D__CUDACC_VER_MINOR__"));
    Some(if release >= Some(FIRST_WITH_SEED) { Seed::Flag(seed) } else { Seed::KeyOnly(seed) })
}
