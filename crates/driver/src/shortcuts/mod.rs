//! Quicker ways to the same output.
//!
//! A shortcut rewrites a copy of the plan and marks the steps that it changed. If one of those goes
//! wrong, the plain plan decides, so that users only ever see the real compiler's verdict.

mod device_bodies;
mod early_host;
mod pch;

use warpcc_jobs::{CacheResult, Engine, JobReport, Outcome, Report};

use self::pch::Headers;
use crate::plan::{Plan, Step};
use crate::request::Request;
use crate::session::Session;
use crate::{Result, execution};

const REDONE: &str = "compiled again without shortcuts";

/// Why a plan with shortcuts cannot stand.
struct Doubt {
    /// The count to raise, unless that was done when the step first ran.
    count: Option<&'static str>,
    why: String,
}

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
    headers.apply(&mut quick, session);

    let mut report = execution::run(&quick, session)?;
    let Some(doubt) = doubt(&quick, &mut report, &mut headers, &mut session.engine) else {
        session.engine.remember(&quick.graph(), &report);
        return Ok((quick, report));
    };
    doubt.count.inspect(|count| session.engine.count(count));
    if request.explain {
        session.console.note(&headers.explanation().unwrap_or(doubt.why));
    }
    let report = execution::run(&plain, session)?;
    headers.learn(&report, &session.engine);
    Ok((plain, report))
}

fn doubt(
    plan: &Plan,
    report: &mut Report,
    headers: &mut Headers,
    engine: &mut Engine,
) -> Option<Doubt> {
    let rejection = headers.accept(plan, report, engine);
    let failure =
        plan.steps.iter().zip(&report.jobs).find(|(step, job)| {
            step.shortcut.is_some() && matches!(job.outcome, Outcome::Failed(_))
        });
    match (failure, rejection) {
        (Some(failure), _) => Some(Doubt::about(failure)),
        (None, Some(count)) => Some(Doubt { count: Some(count), why: REDONE.into() }),
        (None, None) => None,
    }
}

impl Doubt {
    fn about((step, job): (&Step, &JobReport)) -> Self {
        let said = String::from_utf8_lossy(&job.printed.stderr);
        let mut lines = said.lines();
        let is_message = |line: &&str| line.contains("error") || line.contains("warning");
        let message = lines.clone().find(is_message).or(lines.next()).unwrap_or("it failed");
        Self {
            count: step.shortcut.filter(|_| job.cache != CacheResult::Hit),
            why: format!("{REDONE}, after {}: {message}", step.label()),
        }
    }
}
