//! Precompiles the CUDA prelude and the fixed headers that a source begins with, once for all clang
//! passes that have the same flags. docs/internals/precompiled-headers.md says why that is safe.

mod candidate;
mod choice;
mod directives;
mod fixed;
mod ir_checks;
pub(super) mod pass;
mod prefix;
mod review;
mod search;
mod steps;
mod team;
mod text;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use warpcc_base::words::Word;

use warpcc_action::Caching;
use warpcc_base::{Environment, Result};

use self::candidate::{Candidate, Fault, Start};
use self::choice::Slack;
use self::pass::Pass;
use self::steps::{Builder, Check};
use super::shortcut::Shortcut;
use crate::context::{Context, Memory};
use crate::lower::lower;
use crate::model::{Kind, Plan};

pub const SHORTCUT: Shortcut = Shortcut {
    apply,
    builtins: &[text::TEXT, text::SPLICE, fixed::AUDIT, ir_checks::COMPARE, ir_checks::SUSPECTS],
};

/// One compile for four archs adds 100 to 250 MB.
const SMALLEST_CACHE: u64 = 500 << 20;
/// How long the first compile of a parallel build waits to see whether another begins alike.
const WAIT_FOR_OTHERS: Duration = Duration::from_millis(25);

fn apply(plan: &mut Plan, context: &Context) -> Result<()> {
    let memory = context.machine.memory().filter(|memory| memory.size() >= SMALLEST_CACHE);
    let Some(memory) = memory.filter(|_| !context.request.no_pch) else { return Ok(()) };
    let mut candidates = candidates(plan, memory, &context.environment.cwd);
    if candidates.is_empty() {
        return Ok(());
    }
    // The plan that this version of the source was last compiled with.
    if candidates.iter_mut().all(|it| it.last.map(|last| it.choice = last).is_some()) {
        let mut last = rewrite(plan, &mut candidates);
        last.recalled = memory.recall(&lower(&last));
        if last.recalled.is_some() {
            team::share(&candidates, memory);
            *plan = last;
            return Ok(());
        }
    }
    if let Some(theirs) = team::recall(&mut candidates, memory, |it| rewrite(plan, it)) {
        *plan = theirs;
        return Ok(());
    }
    choose(&mut candidates, plan, memory, context.environment);
    for candidate in candidates.iter().filter(|candidate| candidate.last != Some(candidate.choice))
    {
        let chooser = candidate.chooser(memory);
        chooser.remember(candidate.choice);
        candidate.choice.inspect(|&cut| chooser.mark_built(cut));
    }
    team::share(&candidates, memory);
    *plan = with_headers(Rc::new(plan.clone()), candidates);
    Ok(())
}

/// A pass whose result cannot stand runs again without its header.
fn with_headers(plain: Rc<Plan>, mut candidates: Vec<Candidate>) -> Plan {
    let mut plan = rewrite(&plain, &mut candidates);
    plan.then(move |round, context| {
        let Some(memory) = context.machine.memory() else { return Ok(None) };
        let mut candidates = candidates.clone();
        let Some(why) = review::reject(&mut candidates, round, context.machine, memory) else {
            review::restore_messages(&candidates, round);
            review::learn(&candidates, round, memory);
            team::share(&candidates, memory);
            return Ok(None);
        };
        round.void(why, |_| true);
        Ok(Some(with_headers(plain.clone(), candidates)))
    });
    plan
}

fn candidates(plan: &Plan, memory: &dyn Memory, cwd: &Path) -> Vec<Candidate> {
    let mut found: Vec<Candidate> = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        let Some(pass) = Pass::of(step) else { continue };
        let start = match found.last().filter(|last| last.pass.begins_like(&pass)) {
            Some(last) => Some(last.start.clone()),
            None => Start::of(&pass, cwd).map(Rc::new),
        };
        if let Some(start) = start.filter(|start| !start.cuts.all.is_empty()) {
            let (last, choice, placed, rejected) = (None, None, (0, None), None);
            let mut new = Candidate { index, pass, start, last, choice, placed, rejected };
            new.last = new.chooser(memory).last();
            found.push(new);
        }
    }
    found
}

fn choose(
    candidates: &mut [Candidate],
    plan: &Plan,
    memory: &dyn Memory,
    environment: &Environment,
) {
    let is_new = candidates.iter().any(|candidate| candidate.last.is_none());
    let make_flags = environment.var("MAKEFLAGS").unwrap_or_default();
    let shares_cores = make_flags.has("--jobserver") || memory.others_are_running();
    let slack = Slack::of(candidates.len(), if shares_cores { 1 } else { memory.cores() });
    let best = |candidates: &[Candidate]| -> Vec<_> {
        // A pass with a header cannot leave this machine.
        let (stays, mut slack) = (!memory.sends_steps_away(), slack);
        candidates.iter().map(|it| stays.then(|| it.chooser(memory).best(&mut slack))?).collect()
    };
    let mut choices = best(candidates);
    if is_new && shares_cores && choices.iter().all(Option::is_none) {
        std::thread::sleep(WAIT_FOR_OTHERS);
        choices = best(candidates);
    }

    // A result in the cache beats any header.
    for (candidate, &best) in candidates.iter_mut().zip(&choices) {
        candidate.choice = candidate.last.unwrap_or(best);
    }
    if candidates.iter().zip(&choices).any(|(candidate, &best)| candidate.choice != best) {
        let cached = memory.cached(&lower(&rewrite(plan, candidates)));
        for (candidate, best) in candidates.iter_mut().zip(choices) {
            if !cached[candidate.placed.0] {
                candidate.choice = best;
            }
        }
    }
}

fn rewrite(plan: &Plan, candidates: &mut [Candidate]) -> Plan {
    let mut steps = Vec::new();
    let mut written = HashSet::new();
    let mut samples: Vec<(Vec<u8>, Check)> = Vec::new();
    let mut candidates = candidates.iter_mut().peekable();
    for (index, step) in plan.steps.iter().enumerate() {
        let Some(candidate) = candidates.next_if(|candidate| candidate.index == index) else {
            steps.push(step.clone());
            continue;
        };
        let Some(cut) = candidate.cut() else {
            let mut step = step.clone();
            if matches!(candidate.rejected, Some((_, Fault::Error(_)))) {
                // It will most likely fail again, so nothing runs beside it and nothing watches it.
                (step.in_order, step.caching) = (true, Caching::Never);
            }
            candidate.placed = (steps.len(), None);
            steps.push(step);
            continue;
        };
        let (text, for_gpu) = (cut.text(), step.kind == Kind::DeviceCompile);
        let sample = samples.iter().find(|(other, _)| for_gpu && *other == text);
        let (new, files) =
            Builder { step, pass: &candidate.pass, cut, fixed: &candidate.start.search.fixed }
                .steps(sample.map(|(_, check)| check));
        samples.extend(files.check.clone().filter(|_| for_gpu).map(|check| (text, check)));
        for new in new {
            if new.kind == step.kind {
                candidate.placed = (steps.len(), Some(files.clone()));
            } else if !written.insert(new.output().map(PathBuf::from)) {
                continue;
            }
            steps.push(new);
        }
    }
    Plan { steps, ..plan.without_steps() }
}
