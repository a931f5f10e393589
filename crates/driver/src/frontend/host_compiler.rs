//! What nvcc's host compiler really does, which a script, a spec file or a configuration file can
//! make other than its flags say.

use std::path::Path;

use warpcc_jobs::Command;

use super::shell;
use crate::Result;
use crate::environment::is_script;
use crate::plan::{Plan, Role};
use crate::session::{Session, command};
use crate::words::{Word, lines, word};

/// With these, the object depends on its own name or on the fatbin, or there are side files.
#[rustfmt::skip]
const CONSEQUENTIAL: &[&str] = &[
    "-g", "-debug-info", "-split-dwarf", "-flto", "-fembed", "-fsanitize", "-fprofile", "-fauto-profile",
    "-fbranch-probabilities", "-ftest-coverage", "-coverage", "-fstack-usage", "-stack-usage", "-fcallgraph",
    "-fdump-", "-ftime-trace", "-fsave-opt", "-opt-record", "-fdiagnostics-format", "-save-temps", "-MD",
    "-MMD", "-dependency-file", "-fplugin", "-fpass-plugin", "-load", "-frecord", "-record-",
];

/// Marks the steps of a host compiler that does more than it is told.
pub fn examine(plan: &mut Plan, session: &mut Session) -> Result<()> {
    let runs_it = |role| matches!(role, Role::Preprocess | Role::HostCompile);
    let step = plan.steps.iter().find(|step| runs_it(step.role));
    let Some(compiler) = step.and_then(|step| step.as_command()) else { return Ok(()) };
    let is_opaque = !does_as_told(compiler, session)?;
    let steps = plan.steps.iter_mut().filter(|step| runs_it(step.role));
    steps.for_each(|step| step.is_opaque = is_opaque);
    Ok(())
}

fn does_as_told(compiler: &Command, session: &mut Session) -> Result<bool> {
    let Command { program, env, .. } = compiler;
    let found = session.environment.with(env).resolve(program);
    if found.is_none_or(|program| is_script(&program)) {
        return Ok(false);
    }
    let args = ["-###", "-c", "-x", "c++", "/dev/null"];
    let answer = session.ask(Command { env: env.clone(), ..command(program, args) })?;
    let commands = lines(&answer.printed.stderr).filter(|line| line.starts_with(b" "));
    let words: Vec<_> = commands
        .flat_map(|line| shell::split(line.trim_ascii(), &|_| Vec::new()))
        .flatten()
        .collect();
    let is_compiler = |arg: &_| Path::new(arg).ends_with("cc1plus") || arg == word(b"-cc1");
    Ok(words.iter().any(is_compiler)
        && !words.iter().any(|arg| CONSEQUENTIAL.iter().any(|flag| arg.begins(flag))))
}
