//! Runs a plan and those that follow from it, shows what their steps said, and delivers what they made.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use warpcc_plan::Memory;

use warpcc_action::{ActionResult, CacheResult, Caching, Event, Graph, Outcome, Site};
use warpcc_base::Result;
use warpcc_plan::model::{Delivery, Kind, Meaning, Plan, Round, Step};
use warpcc_plan::print::Printer;
use warpcc_plan::{Context, lower, mark_portable};

use crate::bisect::exchange::Exchange;
use crate::failure;
use crate::history::Journal;
use crate::session::Session;

/// Returns the exit status, which is that of the first failure.
pub fn run(first: Plan, context: &Context, session: &Session) -> Result<i32> {
    let (mut next, mut status, mut journal) = (Some(first), 0, Journal::default());
    while let Some(mut plan) = next {
        if let Some(exchange) = Exchange::of(context.environment) {
            exchange.record(&mut plan, context.environment)?;
        }
        let (round, mut starts);
        starts = vec![None; plan.steps.len()];
        (round, next) = run_once(plan, &mut starts, context, session)?;
        show(&round, context, session)?;
        deliver(&round, context, session)?;
        let failed = round.failure().map(|at| (&round.plan.steps[at], &round.results[at]));
        let code =
            failed.map(|(step, result)| failure::report(step, result, context, session.console));
        status = if status == 0 { code.unwrap_or(0) } else { status };
        journal.add(round, starts);
    }
    journal.write(context, session);
    Ok(status)
}

/// `starts` gets the time at which each step that runs starts.
fn run_once(
    mut plan: Plan,
    starts: &mut [Option<Duration>],
    context: &Context,
    session: &Session,
) -> Result<(Round, Option<Plan>)> {
    if let Some(results) = plan.recalled.take() {
        return Ok((Round::new(plan, results), None));
    }
    let mut graph = lower(&plan);
    // Only a round that needed no sequel is remembered.
    if let Some(results) = session.recall(&graph) {
        return Ok((Round::new(plan, results), None));
    }
    if session.engine.borrow().site() != Site::Home {
        mark_portable(&mut graph, &plan);
    }
    let results = execute(&graph, &plan, starts, session)?;
    let mut round = Round::new(plan, results);
    let next = round.next(context);
    remove_void_programs(&round, context);
    if matches!(next, Ok(None)) {
        session.engine.borrow().remember(&graph, &round.results);
    }
    Ok((round, next?))
}

fn execute(
    graph: &Graph,
    plan: &Plan,
    starts: &mut [Option<Duration>],
    session: &Session,
) -> Result<Vec<ActionResult>> {
    let (console, total) = (session.console, plan.steps.len());
    let (mut running, mut done) = (BTreeSet::new(), 0);
    let report = session.engine.borrow_mut().run(graph, &mut |event| match event {
        Event::Started(index) => {
            running.insert(index);
            starts[index] = Some(session.start.elapsed());
        }
        Event::Finished(index, _) => {
            running.remove(&index);
            done += 1;
        }
        Event::Tick => {
            let labels: Vec<String> = running.iter().map(|&at| plan.steps[at].label()).collect();
            console.progress(&labels, done, total);
        }
    });
    console.progress(&[], total, total);
    Ok(report?)
}

/// Linkers write in place, and such a program may lack kernels.
fn remove_void_programs(round: &Round, context: &Context) {
    let void = round.steps().zip(&round.void).filter(|(_, is_void)| **is_void);
    for ((step, result), _) in void.filter(|((step, _), _)| step.kind == Kind::Link) {
        let name = step.value(Meaning::Output).unwrap_or(OsStr::new("a.out").into());
        if result.outcome == Outcome::Succeeded {
            remove_file(&context.environment.cwd.join(name));
        }
    }
}

fn show(round: &Round, context: &Context, session: &Session) -> Result<()> {
    let (request, console) = (context.request, session.console);
    let printer = Printer::new(request, context.environment);
    // What ran beside a failure depends on timing, so its messages are not shown.
    let last = round.failure().unwrap_or(usize::MAX);
    for (index, (step, result)) in round.steps().enumerate() {
        if request.explain && result.outcome != Outcome::Skipped {
            console.note(&format!("{}: {}", step.label(), explanation(step, result)));
        }
        if index <= last && !round.void[index] {
            if request.verbose {
                console.diagnostics(&printer.line(step), false);
            }
            console.diagnostics(&result.printed.stderr, !request.no_colour);
            console.stdout(&result.printed.stdout)?;
        }
    }
    round.reason.iter().filter(|_| request.explain).for_each(|reason| console.note(reason));
    Ok(())
}

fn explanation(step: &Step, result: &ActionResult) -> String {
    let what = match &result.cache {
        CacheResult::Hit => "cached".into(),
        CacheResult::Miss(reason) => format!("ran: {reason}"),
        CacheResult::Off if step.caching == Caching::Never => "ran: never cached".into(),
        CacheResult::Off => "ran: the cache is off".into(),
    };
    let trip = result.trip.iter().map(ToString::to_string);
    result.remark.iter().cloned().chain(trip).fold(what, |what, remark| format!("{what}; {remark}"))
}

/// On a failure, the compilers keep the depfile, and what they made of earlier sources.
fn deliver(round: &Round, context: &Context, session: &Session) -> Result<()> {
    let steps = &round.plan.steps;
    let is_whole = |at: usize| {
        let is_done = |failed: usize| steps[at].source != steps[failed].source;
        let is_depfile = steps[at].kind == Kind::Dependencies;
        round.failure().is_none_or(|failed| at < failed && (is_done(failed) || is_depfile))
    };
    let files = round.plan.deliveries.iter().filter(|delivery| {
        let producer = round.plan.producer(&delivery.artifact);
        producer.is_none_or(|at| !round.void[at] && (delivery.kept || is_whole(at)))
    });
    let mut files: Vec<_> = files.map(|it| (it.artifact.clone(), it.destination.clone())).collect();
    if let Some(pass) = round.failure().map(|at| &steps[at]).filter(|step| step.is_clang_pass()) {
        files.extend(clear_up_after(pass, &round.plan, context));
    }
    Ok(session.engine.borrow_mut().publish(&files)?)
}

/// A clang pass that fails removes the old files that it was to write. It may have a new depfile.
fn clear_up_after(pass: &Step, plan: &Plan, context: &Context) -> Option<(PathBuf, PathBuf)> {
    let mut depfile = None;
    for Delivery { artifact, destination, kept } in &plan.deliveries {
        let producer = plan.producer(artifact).map(|at| &plan.steps[at]);
        let Some(producer) = producer.filter(|step| step.source == pass.source) else { continue };
        if producer.kind == Kind::Dependencies {
            depfile = pass.file(Meaning::Depfile).map(|part| (part.into(), destination.clone()));
        } else if !pass.writes(artifact) && (pass.kind != Kind::HostCompile || *kept) {
            continue;
        }
        remove_file(&context.environment.cwd.join(destination));
    }
    depfile
}

fn remove_file(path: &Path) {
    if path.symlink_metadata().is_ok_and(|file| file.is_file()) {
        let _ = std::fs::remove_file(path);
    }
}
