//! Only the host linker knows what goes into a link. So the first plan ends in a trial link that
//! traces its inputs, and the command is then planned again. Most links turn out to be the trial.

use std::path::PathBuf;

use warpcc_action::Outcome;
use warpcc_base::words::contains;
use warpcc_base::{Error, Result};

use crate::context::Context;
use crate::lift::Planned;
use crate::model::{Kind, Plan, Program, Round, Step, Syntax};
use crate::passes::link::{Linking, trace};
use crate::pipeline::{build, finish};
use crate::request::{Dialect, Mark};

const REASON: &str = "linked again, with what the linker showed that it takes";

/// Makes a trial of a plan's link.
pub fn add(plan: &mut Plan, linking: Linking) {
    let Some(link) = plan.steps.iter().rposition(|step| step.kind == Kind::Link) else { return };
    let trial = plan.steps.clone();
    trace::ask(&mut plan.steps[link], linking.request.dialect == Dialect::Clang);
    plan.then(move |round, context| {
        let compile_failed =
            round.failure().is_some_and(|at| round.plan.steps[at].source.is_some());
        let link = round.plan.steps.iter().rposition(|step| step.kind == Kind::Link);
        let Some(link) = link.filter(|_| !compile_failed) else { return Ok(None) };
        revise(round, link, linking.clone(), &trial, context)
    });
}

/// Where no device code is in sight, the trial is clang's own command.
pub fn of_bare_command(linking: Linking, context: &Context) -> Plan {
    let (clang, args) = (&context.tools.compiler, &linking.request.direct_args);
    let mut bare = Step::new(Kind::Link, Syntax::Linker, Program::Tool(clang.clone()), args);
    bare.env.extend(context.environment.calling(clang));
    let bare = Plan { steps: vec![bare.named("link")], ..Plan::default() };
    let mut trial = bare.clone();
    trace::ask(&mut trial.steps[0], false);
    trial.then(move |round, context| {
        let (mut linking, has_linked) = (linking.clone(), round.failure().is_none());
        let can_stand = linking.learn(&mut round.results[0], context);
        // A link that worked has found a runtime, under whatever name.
        if !has_linked || linking.needs_device_link() {
            linking.amend(context)?;
        }
        if linking.needs_plan {
            let next = replan(&linking, context);
            return follow(round, next, linking, &[], has_linked, context);
        } else if !can_stand {
            round.void("linked again, without the linker's trace", |_| true);
        }
        Ok((!can_stand).then(|| bare.clone()))
    });
    trial
}

fn revise(
    round: &mut Round,
    link: usize,
    mut linking: Linking,
    trial: &[Step],
    context: &Context,
) -> Result<Option<Plan>> {
    let can_stand = linking.learn(&mut round.results[link], context);
    let has_linked = round.results[link].outcome == Outcome::Succeeded;
    let next = linking.amend(context).and_then(|()| replan(&linking, context));
    if let Some(next) = next.as_ref().ok().filter(|_| can_stand) {
        let mut steps = next.steps.clone();
        let is_packed = next.of_kind(Kind::Package).next().is_some() || linking.takes_packed_code();
        // With nothing to do, the wrapper shows only in how a link fails.
        if has_linked && !is_packed {
            steps.iter_mut().for_each(trace::unwrap);
        }
        if steps.iter().map(work).eq(trial.iter().map(work)) {
            return Ok(None);
        }
    }
    follow(round, next, linking, trial, has_linked, context)
}

/// Puts `next` in the place of the round's link, and keeps the compiles that have been `done`.
fn follow(
    round: &mut Round,
    next: Result<Plan>,
    linking: Linking,
    done: &[Step],
    has_linked: bool,
    context: &Context,
) -> Result<Option<Plan>> {
    round.void(REASON, |step| step.source.is_none());
    let mut next = next?;
    let all = next.steps.clone();
    let compiles = |steps: &[Step]| -> Vec<_> {
        steps.iter().filter(|step| step.source.is_some()).map(work).collect()
    };
    if compiles(&all) == compiles(done) {
        next =
            Plan { warnings: next.warnings.clone(), ..next.part(|_, step| step.source.is_none()) };
    } else {
        round.void(REASON, |_| true);
    }
    if !done.is_empty() {
        next.warnings.clear();
    }
    // A shared library that links without its device link may leave that to another.
    let request = context.request;
    if has_linked && request.dialect == Dialect::Clang && request.has(Mark::Shared) {
        next.then(move |round, context| {
            let is_open = |at: &usize| {
                round.plan.steps[*at].kind == Kind::DeviceLink
                    && contains(&round.results[*at].printed.stderr, "Undefined reference to")
            };
            if round.failure().filter(is_open).is_none() {
                return Ok(None);
            }
            let mut linking = linking.clone();
            linking.defers = true;
            follow(round, replan(&linking, context), linking, &all, false, context)
        });
    }
    finish(next, context).map(Some)
}

fn replan(linking: &Linking, context: &Context) -> Result<Plan> {
    match build(linking, context)? {
        Planned::Plan(plan) => Ok(plan),
        Planned::Refused(answer) => {
            Err(Error::new(String::from_utf8_lossy(&answer.printed.stderr).trim()))
        }
        Planned::Bare => Err(Error::new("the compiler does not show the steps of this link")),
    }
}

fn work(step: &Step) -> impl PartialEq + use<> {
    (step.tool_path().map(PathBuf::from), step.words())
}
