//! `warpcc doctor`: what was found, what was rejected, what is wrong, and the fix.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use warpcc_driver::settings::{engine_settings, team_settings};
use warpcc_driver::toolkit::health::{self, Program};
use warpcc_driver::toolkit::{Candidate, Toolkit, Wish, candidates};
use warpcc_driver::{Environment, Error, Result};
use warpcc_engine::{Checkup, check_resuming, check_team_cache};
use warpcc_exec::Watching;

use crate::units;

#[derive(clap::Args)]
pub struct Args {
    /// Examine this toolkit, not the one that a compile would use
    #[arg(long, value_name = "VERSION|PATH")]
    toolkit: Option<OsString>,
}

/// Fails if there is a problem that stops compiles, or a server that is set does not work.
pub fn run(args: Args, environment: &Environment) -> Result<ExitCode> {
    let wish = Wish { toolkit: args.toolkit.as_deref(), ..Wish::default() };
    let chosen = Toolkit::select_present(wish, environment);
    let mut health =
        chosen.as_ref().map(|toolkit| health::examine(toolkit, environment)).unwrap_or_default();
    let compilers = health::compilers(environment);
    match &chosen {
        Ok(toolkit) => {
            let tools = health.tools.iter().map(|tool| format!("  {}", program(tool)));
            section("Toolkit in use", std::iter::once(summary(toolkit)).chain(tools));
            health.problems.extend(missing_compiler(toolkit, &compilers));
            health.limits.extend(foreign_nvcc(toolkit, environment));
        }
        Err(error) => health.problems.push(error.clone()),
    }
    let mut seen = HashSet::new();
    let places = candidates(environment).filter_map(|candidate| place(&candidate, &mut seen));
    section("Places searched, in order", places);
    section("Compilers on PATH", compilers.iter().map(program));
    section("Cache", [watching(Watching::here()).to_owned(), resuming(environment)].into_iter());
    match team_cache(environment, &mut health.problems) {
        Ok(lines) => section("Team cache", lines.into_iter()),
        Err(error) => health.problems.push(error),
    }
    section("Cluster", super::cluster::check(environment, &mut health.problems).into_iter());
    let faults =
        health.ptxas_faults.iter().map(|fault| format!("{}\n  {}", fault.what, fault.source));
    let way_out = "--ptxas-version=RELEASE assembles with another release".to_owned();
    let way_out = (!health.ptxas_faults.is_empty()).then_some(way_out);
    section("Faults that others have reported in this ptxas build", faults.chain(way_out));
    section("Limits", health.limits.iter().map(Error::to_string));
    section("Problems", health.problems.iter().map(Error::to_string));
    if !health.problems.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    let _ = writeln!(std::io::stdout(), "No problems found.");
    Ok(ExitCode::SUCCESS)
}

fn section(title: &str, items: impl Iterator<Item = String>) {
    let body: String = items.map(|item| format!("  {}\n", item.replace('\n', "\n  "))).collect();
    if !body.is_empty() {
        let _ = writeln!(anstream::stdout(), "\x1b[1m{title}\x1b[0m\n{body}");
    }
}

fn watching(watching: Watching) -> &'static str {
    match watching {
        Watching::Filtered => {
            "steps are watched with ptrace and seccomp, so all of them can be cached"
        }
        Watching::FilteredByPrctl => {
            "seccomp() is refused, so steps are watched with ptrace and prctl: all can be cached, \
             and compilers may run slower before Linux 5.16"
        }
        Watching::Unfiltered => {
            "seccomp is refused, so steps are watched with ptrace alone: all can be cached, \
             but a miss is slower"
        }
        Watching::Refused => {
            "ptrace is refused, so steps cannot be watched: only the likes of ptxas are cached, \
             and the compilers always run\n  \
             allow ptrace in the container's profile, or set kernel.yama.ptrace_scope to 0 or 1"
        }
    }
}

fn resuming(environment: &Environment) -> String {
    let cache = engine_settings(environment).ok().and_then(|settings| settings.cache);
    match cache.map_or(Err("the cache is off".into()), |cache| check_resuming(&cache.dir)) {
        Ok(()) => "gcc's preprocessor, cudafe++ and cicc can be resumed after their headers".into(),
        Err(why) => format!("nvcc's steps read all headers on every compile: {why}"),
    }
}

/// Reads it and, if a compile would, writes it.
fn team_cache(environment: &Environment, problems: &mut Vec<Error>) -> Result<Vec<String>> {
    let Some(team) = team_settings(environment)? else { return Ok(Vec::new()) };
    let (server, settings) = (&team.endpoint, engine_settings(environment)?);
    let Some(Checkup { read, write, is_anonymous }) = check_team_cache(&settings) else {
        return Ok(Vec::new());
    };
    let mut lines = vec![server.to_string()];
    lines.extend(is_anonymous.then(|| "no credentials were found".into()));
    let hint = match read {
        Ok(_) => "if this machine is only to read it, set WARPCC_REMOTE_CACHE_MODE=read-only",
        Err(_) => "check WARPCC_REMOTE_CACHE and the credentials; builds go on without it",
    };
    let failure = match (&read, &write) {
        (Err(why), _) => Some(format!("cannot read the team cache at {server}: {why}")),
        (_, Some(Err(why))) => Some(format!("cannot write to the team cache at {server}: {why}")),
        _ => None,
    };
    problems.extend(failure.map(|message| Error::new(message).hint(hint)));
    if settings.cache.is_none() {
        let error = Error::new("the team cache is not used, because the local cache is off");
        problems.push(error.hint("unset WARPCC_CACHE, and set HOME or WARPCC_CACHE_DIR"));
    }
    for (what, outcome) in [("reading", Some(read)), ("writing", write)] {
        lines.push(match outcome {
            Some(Ok(time)) => format!("{what} works, in {}", units::seconds(time.as_secs_f64())),
            Some(Err(why)) => format!("{what} fails: {why}"),
            None => format!("{what} is not tried: it is read-only here"),
        });
    }
    Ok(lines)
}

fn summary(toolkit: &Toolkit) -> String {
    format!("CUDA {} at {} ({})", toolkit.release, toolkit.root.display(), toolkit.layout)
}

fn program(Program { path, version }: &Program) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let version = version.as_ref().map_or("?".into(), ToString::to_string);
    format!("{name:<12}{version:<10}{}", path.display())
}

/// Nothing for a finding that an earlier place already gave.
fn place(candidate: &Candidate, seen: &mut HashSet<String>) -> Option<String> {
    let finding = match &candidate.toolkit {
        Ok(toolkit) => summary(toolkit),
        Err(error) => format!("rejected: {error}"),
    };
    seen.insert(finding.clone()).then(|| format!("{}: {finding}", candidate.origin))
}

fn missing_compiler(toolkit: &Toolkit, compilers: &[Program]) -> Option<Error> {
    let has = |start: &str| {
        let mut names = compilers.iter().filter_map(|compiler| compiler.path.file_name()?.to_str());
        names.any(|name| name.starts_with(start))
    };
    if has("clang++") {
        None
    } else if toolkit.tool("nvcc").is_err() {
        Some(
            Error::new("this toolkit has no nvcc, and there is no clang++ on PATH")
                .hint("install clang"),
        )
    } else {
        (!has("g++")).then(|| {
            Error::new("nvcc needs a host C++ compiler, and none is on PATH").hint("install g++")
        })
    }
}

fn foreign_nvcc(toolkit: &Toolkit, environment: &Environment) -> Option<Error> {
    let nvcc = environment.programs("nvcc").next()?;
    let other =
        Toolkit::of_nvcc(&nvcc, environment).filter(|other| other.release != toolkit.release)?;
    let message = format!(
        "{} is from CUDA {}, so a build that calls it directly does not use CUDA {}",
        nvcc.display(),
        other.release,
        toolkit.release
    );
    Some(Error::new(message).hint("make PATH, CUDA_HOME and WARPCC_TOOLKIT agree"))
}
