//! What nvcc's host compiler really does, which a script, a spec file or a configuration file can
//! make other than its flags say.

use std::path::Path;

use warpcc_action::Command;
use warpcc_base::words::{Word, lines, word};
use warpcc_base::{Result, is_script};

use crate::context::Context;
use crate::model::{Effects, Plan, Step, Syntax};
use crate::shell;

/// With these, the object depends on its own name or on the fatbin, or there are side files.
#[rustfmt::skip]
const CONSEQUENTIAL: &[&str] = &[
    "-g", "-debug-info", "-split-dwarf", "-flto", "-fembed", "-fsanitize", "-fprofile", "-fauto-profile",
    "-fbranch-probabilities", "-ftest-coverage", "-coverage", "-fstack-usage", "-stack-usage", "-fcallgraph",
    "-fdump-", "-ftime-trace", "-fsave-opt", "-opt-record", "-fdiagnostics-format", "-save-temps", "-MD",
    "-MMD", "-dependency-file", "-fplugin", "-fpass-plugin", "-load", "-frecord", "-record-",
];

/// Marks the steps of a host compiler that does more than it is told.
pub fn examine(plan: &mut Plan, context: &Context) -> Result<()> {
    let mut steps = plan.steps.iter_mut().filter(|step| step.syntax == Syntax::Gnu).peekable();
    if !steps.peek().map_or(Ok(true), |step| does_as_told(step, context))? {
        steps.for_each(|step| step.effects = Effects::OPAQUE);
    }
    Ok(())
}

fn does_as_told(step: &Step, context: &Context) -> Result<bool> {
    let is_binary = |program: &&Path| {
        context.environment.with(&step.env).resolve(program).is_some_and(|it| !is_script(&it))
    };
    let Some(program) = step.tool_path().filter(is_binary) else { return Ok(false) };
    let question = Command::new(program, ["-###", "-c", "-x", "c++", "/dev/null"]);
    let answer = context.machine.ask(Command { env: step.env.clone(), ..question })?;
    let commands = lines(&answer.printed.stderr).filter(|line| line.starts_with(b" "));
    let words: Vec<_> = commands
        .flat_map(|line| shell::split(line.trim_ascii(), &|_| Vec::new()))
        .flatten()
        .collect();
    let is_compiler = |arg: &_| Path::new(arg).ends_with("cc1plus") || arg == word(b"-cc1");
    Ok(words.iter().any(is_compiler)
        && !words.iter().any(|arg| CONSEQUENTIAL.iter().any(|flag| arg.begins(flag))))
}
