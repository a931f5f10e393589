//! Quicker ways to the same output.
//!
//! A shortcut rewrites a copy of the plan and marks the steps that it changed. If one of those goes
//! wrong, the plain plan decides, so that users only ever see the real compiler's verdict.

mod early_host;
mod pch;
mod trimming;

use warpcc_jobs::{CacheResult, JobReport, Outcome, Report};

use crate::plan::{Plan, Step};
use crate::request::Request;
use crate::session::Session;
use crate::{Result, execution};

/// Runs a staged plan. Returns the plan that gave the result.
pub fn run(plain: Plan, request: &Request, session: &mut Session) -> Result<(Plan, Report)> {
    let mut headers = pch::Headers::default();
    // These show the user the steps or their files, which must then be the compiler's own.
    if request.keep.is_none() && !request.verbose {
        let mut quick = plain.clone();
        early_host::apply(&mut quick);
        trimming::apply(&mut quick, request, &session.environment.cwd);
        if !request.no_pch {
            headers = pch::Headers::of(&quick, session);
        }
        if let Some(last) = headers.as_last_time(&quick)
            && let Some(report) = session.engine.recall(&last.graph())
        {
            return Ok((last, report));
        }
        headers.apply(&mut quick, session);

        let mut report = execution::run(&quick, session)?;
        let rejection = headers.accept(&quick, &mut report, &mut session.engine);
        let mut jobs = quick.steps.iter().zip(&report.jobs);
        let failure = jobs.find_map(|(step, job)| doubt(step, job).zip(Some(&job.cache)));
        match failure.or(rejection.zip(Some(&CacheResult::Off))) {
            // Counted when it first failed.
            Some((_, CacheResult::Hit)) => {}
            Some((count, _)) => session.engine.count(count),
            None if trimming::messages_are_suspect(&quick, &report, session)? => {}
            None => {
                session.engine.remember(&quick.graph(), &report);
                return Ok((quick, report));
            }
        }
    }
    if let Some(why) = headers.explanation().filter(|_| request.explain) {
        session.console.note(&why);
    }
    let report = execution::run(&plain, session)?;
    headers.learn(&report, &session.engine);
    Ok((plain, report))
}

fn doubt(step: &Step, job: &JobReport) -> Option<&'static str> {
    step.shortcut.filter(|_| matches!(job.outcome, Outcome::Failed(_)))
}
