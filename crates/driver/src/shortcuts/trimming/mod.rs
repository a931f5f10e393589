//! Gives cudafe++ and cicc their text without the header declarations that nothing uses.
//!
//! `docs/trimming.md` says when, and why the code stays the same.

mod flags;

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use warpcc_jobs::{Engine, JobReport, Report};
use warpcc_trim::{Options, Pass};

use crate::Result;
use crate::frontend::shell;
use crate::plan::files::{Names, is_work};
use crate::plan::{Plan, Role, Step};
use crate::request::{Dialect, Request};
use crate::steps::{device_bodies, trim};
use crate::words::{Word, Words};
use flags::Extent;

const RERUNS: &str = "compiles redone untrimmed";
const HOST_SOURCE: &str = "--gen_c_file_name";

/// One pass over a preprocessed text. The numbers are positions in the plan.
struct Reading {
    text: PathBuf,
    options: Options,
    front_end: usize,
    /// The step that makes the PTX or the object.
    compiler: usize,
}

pub fn apply(plan: &mut Plan, request: &Request, cwd: &Path) {
    if request.no_trim || request.dialect != Dialect::Nvcc {
        return;
    }
    let mut names = Names::of(plan);
    for index in (0..plan.steps.len()).rev() {
        if let Some(reading) = reading(plan, index, cwd) {
            rewrite(plan, &reading, &mut names);
        }
    }
}

fn reading(plan: &Plan, front_end: usize, cwd: &Path) -> Option<Reading> {
    let step = &plan.steps[front_end];
    let (pass, generated) = match step.role {
        Role::SplitHost => (Pass::Host, HOST_SOURCE),
        Role::DeviceCompile => {
            let relaxed_constexpr = step.args().has("--relaxed_constexpr");
            (Pass::Device { relaxed_constexpr }, "--stub_file_name")
        }
        _ => return None,
    };
    let (text, preprocessor) = step.job.inputs.iter().find_map(|file| {
        let producer = &plan.steps[plan.producer(file)?];
        (producer.role == Role::Preprocess).then_some((file, producer))
    })?;
    let host = readers(plan, Path::new(step.args().value(generated)?)).next();
    let host_extent = match host.map(|index| &plan.steps[index]) {
        Some(host) if host.role == Role::HostCompile => flags::extent(host),
        // `-cuda` hands the generated text to the user.
        Some(_) => Extent::Nothing,
        None => Extent::AllHeaders,
    };
    let (compiler, extent) = match pass {
        Pass::Host => (host?, host_extent.min(flags::extent(step))),
        // The stub file holds none of the headers' code, so host warnings do not bear on it.
        Pass::Device { .. } if host_extent != Extent::Nothing => (front_end, flags::extent(step)),
        Pass::Device { .. } => return None,
    };
    let toolkit_folders = match extent {
        Extent::Nothing => return None,
        Extent::SystemHeaders => Vec::new(),
        Extent::AllHeaders => toolkit_folders(preprocessor, cwd),
    };
    plan.steps[compiler].output().filter(|output| is_work(output))?;
    let emits_unused_constants = pass == Pass::Host && flags::is_unoptimised(&plan.steps[compiler]);
    let options = Options { toolkit_folders, emits_unused_constants, ..Options::new(pass) };
    Some(Reading { text: text.clone(), options, front_end, compiler })
}

fn readers<'a>(plan: &'a Plan, file: &'a Path) -> impl Iterator<Item = usize> + 'a {
    let reads =
        move |index: &usize| plan.steps[*index].job.inputs.iter().any(|input| input == file);
    (0..plan.steps.len()).filter(reads)
}

/// Each spelling of the toolkit's include folder: the preprocessor uses whichever comes first.
fn toolkit_folders(preprocessor: &Step, cwd: &Path) -> Vec<PathBuf> {
    let identity = |folder: &OsStr| cwd.join(folder).metadata().ok().map(|it| (it.dev(), it.ino()));
    let variables = preprocessor.as_command().into_iter().flat_map(|command| &command.env);
    let own = variables
        .filter(|(name, _)| name == "INCLUDES")
        .find_map(|(_, value)| shell::split(value.as_encoded_bytes(), &|_| Vec::new()))
        .and_then(|words| identity(words.first()?.after("-I")?));
    let folders = preprocessor.args().iter().filter_map(|arg| arg.after("-I"));
    folders.filter(|folder| own.is_some() && identity(folder) == own).map(PathBuf::from).collect()
}

fn rewrite(plan: &mut Plan, reading: &Reading, names: &mut Names) {
    let Reading { text, options, front_end, compiler } = reading;
    let Some(compiled) = plan.steps[*compiler].output().map(Path::to_owned) else { return };
    let (trimmed, headers) = (names.fresh(text, ".trimmed.ii"), names.fresh(text, ".headers"));
    let mut cut = trim::step(text, &trimmed, &headers, options).beside(&plan.steps[*front_end]);
    plan.steps[*front_end].replace_file(text, &trimmed);

    let assemblers = readers(plan, &compiled).filter(|&it| plan.steps[it].role == Role::Assemble);
    for index in assemblers.chain([*front_end, *compiler]).collect::<Vec<_>>() {
        mark(&mut plan.steps[index]);
    }
    mark(&mut cut);
    if options.pass == Pass::Host {
        let mut check = trim::check_step(&compiled).beside(&plan.steps[*compiler]);
        mark(&mut check);
        plan.steps.insert(compiler + 1, check);
        drop_device_bodies(plan, *front_end, names);
    }
    plan.steps.insert(*front_end, cut);
}

/// The host compile keeps its input's name, which it records, and cudafe++'s output gets a new one.
fn drop_device_bodies(plan: &mut Plan, front_end: usize, names: &mut Names) {
    let split = &mut plan.steps[front_end];
    let Some(source) = split.args().value(HOST_SOURCE).map(PathBuf::from) else { return };
    let with_bodies = names.fresh(&source, ".whole.cpp");
    split.replace_file(&source, &with_bodies);
    let mut step = device_bodies::step(&with_bodies, &source).beside(split);
    mark(&mut step);
    plan.steps.insert(front_end + 1, step);
}

fn mark(step: &mut Step) {
    step.shortcut = Some(RERUNS);
    // So that the next build goes straight to the whole text. ptxas is the same job either way.
    step.job.keeps_failure = step.role != Role::Assemble;
}

/// The first step that said something that it might not have said of the whole text.
pub fn suspect<'a>(
    plan: &'a Plan,
    report: &'a Report,
    engine: &mut Engine,
) -> Result<Option<(&'a Step, &'a JobReport)>> {
    for (step, job) in plan.steps.iter().zip(&report.jobs) {
        if step.shortcut != Some(RERUNS) || job.printed.stderr.is_empty() {
            continue;
        }
        let cuts =
            plan.steps.iter().filter(|cut| cut.source == step.source && cut.arch == step.arch);
        for list in cuts.filter_map(trim::headers_of) {
            let headers = engine.read(list)?.unwrap_or_default();
            if warpcc_trim::may_have_caused(&headers, &job.printed.stderr) {
                return Ok(Some((step, job)));
            }
        }
    }
    Ok(None)
}
