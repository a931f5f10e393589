//! Runs a plan, shows what its steps said, and delivers what they made.

use std::collections::BTreeSet;

use warpcc_jobs::{CacheResult, Event, Failure, JobReport, Outcome, Report};

use crate::plan::print::Printer;
use crate::plan::{Plan, Step};
use crate::request::{Dialect, Input, Request};
use crate::session::Session;
use crate::tools::Tools;
use crate::words::Words;
use crate::{Result, failure};

/// Steps that turn out to write one file run again in the compiler's order, so that the last has
/// the last word.
pub fn run(plan: &Plan, session: &mut Session) -> Result<Report> {
    let report = run_once(plan, session)?;
    let writers = || plan.steps.iter().zip(&report.jobs);
    let shares_file = |job: &JobReport| {
        let count = |file| writers().filter(|(_, job)| job.side_files.contains(file)).count();
        job.side_files.iter().any(|file| count(file) > 1)
    };
    if writers().all(|(step, job)| step.job.barrier || !shares_file(job)) {
        return Ok(report);
    }
    let mut in_order = plan.clone();
    in_order.steps.iter_mut().for_each(|step| step.job.barrier = true);
    run_once(&in_order, session)
}

fn run_once(plan: &Plan, session: &mut Session) -> Result<Report> {
    let console = session.console;
    let (mut running, mut done) = (BTreeSet::new(), 0);
    let report = session.engine.run(&plan.graph(), &mut |event| match event {
        Event::Started(index) => drop(running.insert(index)),
        Event::Finished(index, _) => {
            running.remove(&index);
            done += 1;
        }
        Event::Tick => {
            let labels: Vec<String> =
                running.iter().map(|&index| plan.steps[index].label()).collect();
            console.progress(&labels, done, plan.steps.len());
        }
    });
    console.progress(&[], plan.steps.len(), plan.steps.len());
    Ok(report?)
}

/// Returns the exit status.
pub fn finish(
    plan: &Plan,
    report: &Report,
    request: &Request,
    tools: &Tools,
    session: &mut Session,
) -> Result<i32> {
    let failed = report.jobs.iter().position(|job| matches!(job.outcome, Outcome::Failed(_)));
    let printer = Printer::new(request, session.environment);
    // What ran beside a failure depends on timing, so it is not shown.
    let shown = failed.map_or(plan.steps.len(), |index| index + 1);
    for (step, job) in plan.steps.iter().zip(&report.jobs).take(shown) {
        if request.explain {
            session.console.note(&format!("{}: {}", step.label(), explanation(step, job)));
        }
        if request.verbose {
            session.console.diagnostics(&printer.line(step), false);
        }
        session.console.diagnostics(&job.printed.stderr, !request.no_colour);
        session.console.stdout(&job.printed.stdout)?;
    }

    // The compilers keep what they made before a failure.
    let is_made =
        |file| failed.is_none_or(|failed| plan.producer(file).is_some_and(|at| at < failed));
    let deliveries = plan.deliveries.iter().filter(|it| it.kept || is_made(&it.artifact));
    let files: Vec<_> = deliveries
        .map(|delivery| (delivery.artifact.clone(), delivery.destination.clone()))
        .collect();
    session.engine.publish(&files)?;
    let Some(failed) = failed else { return Ok(0) };
    let status = report_failure(&plan.steps[failed], &report.jobs[failed], request, tools, session);
    let rest = after_failure(plan, failed, request);
    if !rest.steps.is_empty() {
        let report = run(&rest, session)?;
        finish(&rest, &report, request, tools, session)?;
    }
    Ok(status)
}

/// clang goes on with its other sources, apart from the CUDA ones. Under its newer offload driver,
/// all count as such if one is.
fn after_failure(plan: &Plan, failed: usize, request: &Request) -> Plan {
    let is_new = |step: &Step| step.args().has("--offload-new-driver");
    let stops = request.has_cuda_source() && plan.steps.iter().any(is_new);
    let goes_on = |step: &&Step| {
        let is_other = |input: &Input| !input.is_cuda && step.source.as_ref() == Some(&input.path);
        request.dialect == Dialect::Clang
            && !stops
            && step.source != plan.steps[failed].source
            && request.inputs.iter().any(is_other)
    };
    let steps = plan.steps[failed..].iter().filter(goes_on).cloned().collect();
    let mut rest = Plan { steps, ..Plan::default() };
    let deliveries = plan.deliveries.iter().filter(|it| rest.producer(&it.artifact).is_some());
    rest.deliveries = deliveries.cloned().collect();
    rest
}

fn explanation(step: &Step, job: &JobReport) -> String {
    match &job.cache {
        CacheResult::Hit => "cached".into(),
        CacheResult::Miss(reason) => format!("ran: {reason}"),
        CacheResult::Off if step.job.caching == warpcc_jobs::Caching::Never => {
            "ran: never cached".into()
        }
        CacheResult::Off => "ran: the cache is off".into(),
    }
}

fn report_failure(
    step: &Step,
    job: &JobReport,
    request: &Request,
    tools: &Tools,
    session: &Session,
) -> i32 {
    let Outcome::Failed(cause) = &job.outcome else { return 0 };
    let said = [job.printed.stderr.as_slice(), &job.printed.stdout].concat();
    let status = match cause {
        Failure::Status(status) => Some(*status),
        _ => None,
    };
    let is_tool_of_clang =
        request.dialect == Dialect::Clang && step.as_command().is_some() && !step.is_clang_pass();
    if let Some(status) = status.filter(|_| is_tool_of_clang) {
        let line = failure::clang_line(step, status, tools);
        session.console.diagnostics(line.as_bytes(), !request.no_colour);
    } else if status.is_none() || said.is_empty() {
        // Otherwise the tool has said why it gave up.
        session.console.error(&failure::describe(&step.label(), cause));
    }
    let for_link = || crate::link::hints::of_step(step, &said, request, session.environment);
    if let Some(hint) = failure::step_hint(step, &said, request, tools).or_else(for_link) {
        session.console.hint(&hint);
    }
    // clang takes a high status for a crash.
    let reports_crashes = is_tool_of_clang && !request.args.has("-fno-crash-diagnostics");
    status.filter(|&status| !reports_crashes || status <= 128).unwrap_or(1)
}
