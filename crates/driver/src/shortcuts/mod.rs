//! Quicker ways to the same output.
//!
//! A shortcut rewrites a copy of the plan and marks the steps that it changed. If one of those goes
//! wrong, the plain plan decides, so that users only ever see the real compiler's verdict.

mod device_bodies;
mod early_host;
mod pch;

use warpcc_jobs::{CacheResult, JobReport, Outcome, Report};

use self::pch::Headers;
use crate::plan::{Plan, Step};
use crate::request::Request;
use crate::session::Session;
use crate::{Result, execution};

/// Runs a staged plan. Returns the plan that gave the result.
pub fn run(plain: Plan, request: &Request, session: &mut Session) -> Result<(Plan, Report)> {
    // These show the user the steps or their files, which must then be the compiler's own.
    if request.keep.is_some() || request.verbose {
        return execution::run(&plain, session).map(|report| (plain, report));
    }
    let mut quick = plain.clone();
    early_host::apply(&mut quick);
    device_bodies::apply(&mut quick);
    let mut headers =
        if request.no_pch { Headers::default() } else { Headers::of(&quick, session) };
    if let Some(last) = headers.as_last_time(&quick)
        && let Some(report) = session.engine.recall(&last.graph())
    {
        return Ok((last, report));
    }
    headers.choose(&quick, session);

    let (plan, mut report) = loop {
        let plan = headers.apply(&quick);
        let report = execution::run(&plan, session)?;
        match headers.reject(&plan, &report, &mut session.engine) {
            Some(why) if request.explain => session.console.note(&why),
            Some(_) => {}
            None => break (plan, report),
        }
    };
    headers.restore_messages(&mut report);
    headers.learn(&plan, &report, &session.engine);
    let has_failed = |(step, job): &(&Step, &JobReport)| {
        step.shortcut.is_some() && matches!(job.outcome, Outcome::Failed(_))
    };
    let Some((step, job)) = plan.steps.iter().zip(&report.jobs).find(has_failed) else {
        session.engine.remember(&plan.graph(), &report);
        return Ok((plan, report));
    };
    // A failure from the cache was counted when it first happened.
    if let Some(count) = step.shortcut.filter(|_| job.cache != CacheResult::Hit) {
        session.engine.count(count);
    }
    if request.explain {
        session.console.note(&explanation(step, job));
    }
    execution::run(&plain, session).map(|report| (plain, report))
}

fn explanation(step: &Step, job: &JobReport) -> String {
    let said = String::from_utf8_lossy(&job.printed.stderr);
    let mut lines = said.lines();
    let is_message = |line: &&str| line.contains("error") || line.contains("warning");
    let message = lines.clone().find(is_message).or(lines.next()).unwrap_or("it failed");
    format!("compiled again without shortcuts, after {}: {message}", step.label())
}
