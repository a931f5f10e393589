//! The trial link, and what follows from it.

use std::path::Path;

use warpcc_jobs::{Failure, JobReport, Outcome, Report};

use super::Linking;
use super::trace::{self, Trace};
use crate::plan::{Plan, Role, Step};
use crate::request::{Dialect, Request};
use crate::session::{AT_FILE, Session, command};
use crate::tools::Tools;
use crate::words::contains;
use crate::{Environment, Result, execution, shortcuts};

impl Linking {
    /// Where no device code is in sight, the trial is clang's own command. Returns its exit status
    /// if that was all that there was to do.
    pub fn try_bare(
        &mut self,
        request: &mut Request,
        tools: &Tools,
        session: &mut Session,
    ) -> Result<Option<i32>> {
        if !self.is_trial || self.needs_plan {
            return Ok(None);
        }
        let environment = session.environment;
        let mut clang = command(&tools.compiler, &request.direct_args);
        clang.args.insert(0, trace::FOR_COMPILER.into());
        clang.env.extend(environment.calling(&tools.compiler));
        clang.response_file = Some(AT_FILE);
        let plan = Plan { steps: vec![Step::command(Role::Link, clang)], ..Plan::default() };
        let mut job = execution::run(&plan, session)?.jobs.remove(0);
        let can_stand = self.hear(&mut job, environment);
        let status = match job.outcome {
            Outcome::Succeeded => Some(0),
            Outcome::Failed(Failure::Status(status)) => Some(status),
            _ => None,
        };
        // A link that worked has found a runtime, under whatever name.
        if status != Some(0) || self.survey.as_ref().is_some_and(|it| it.needs_device_link()) {
            self.amend(request, tools, environment)?;
        }
        if self.needs_plan {
            remove(request.output.as_deref().unwrap_or("a.out".as_ref()), environment);
        }
        let status = status.filter(|_| can_stand && !self.needs_plan);
        if status.is_some() {
            session.console.diagnostics(&job.printed.stderr, !request.no_colour);
        }
        Ok(status)
    }

    /// Makes a trial of a plan that is ready to run.
    pub fn start(&mut self, plan: &mut Plan) {
        let link = plan.steps.iter().rposition(|step| step.role == Role::Link);
        let Some(link) = link.filter(|_| self.is_trial) else { return };
        self.trial.clone_from(&plan.steps);
        trace::ask(&mut plan.steps[link], self.given.dialect);
    }

    /// Learns from a run. Returns whether to plan the request again.
    pub fn revise(
        &mut self,
        (plan, report): (&Plan, &mut Report),
        request: &mut Request,
        tools: &Tools,
        environment: &Environment,
    ) -> Result<bool> {
        let has_failed = |job: &JobReport| matches!(job.outcome, Outcome::Failed(_));
        let mut failures = plan.steps.iter().zip(&report.jobs).filter(|(_, job)| has_failed(job));
        if !self.is_trial {
            let is_open = |job: &JobReport| contains(&job.printed.stderr, "Undefined reference to");
            self.defers = self.has_linked
                && request.dialect == Dialect::Clang
                && super::is_shared(request)
                && failures.any(|(step, job)| step.role == Role::DeviceLink && is_open(job));
            return Ok(self.defers);
        }
        let link = plan.steps.iter().rposition(|step| step.role == Role::Link);
        let Some(link) = link.filter(|_| failures.all(|(step, _)| step.source.is_none())) else {
            return Ok(false);
        };
        self.can_stand = self.hear(&mut report.jobs[link], environment);
        self.amend(request, tools, environment)?;
        Ok(true)
    }

    /// Takes the trace out of a link's report. Returns whether the rest is as it would have been.
    fn hear(&mut self, link: &mut JobReport, environment: &Environment) -> bool {
        let trace = Trace::read(&std::mem::take(&mut link.printed.stdout), &environment.cwd);
        let has_linked = link.outcome == Outcome::Succeeded;
        let is_shared = super::is_shared(&self.given);
        let is_clang = self.given.dialect == Dialect::Clang;
        self.is_trial = false;
        self.has_linked = has_linked;
        if let Some(survey) = &mut self.survey {
            survey.learn(&trace, &environment.cwd);
            if is_clang && trace.lists_unused && has_linked && !is_shared {
                // The program would have lacked the registration of any module that it took.
                survey.modules.retain(|module| !module.in_archive);
            }
        }
        link.outcome == Outcome::Skipped
            || !(trace.entries.is_empty() || trace.has_other_text || trace::is_noticed(&self.given))
    }

    /// Whether the trial has already done all that a plan would do.
    pub fn is_done(&mut self, plan: &Plan) -> bool {
        let mut steps = plan.steps.clone();
        let wraps_nothing = plan.with_role(Role::Package).next().is_none()
            && self.survey.as_ref().is_some_and(|survey| survey.packed_files().next().is_none());
        // The wrapper has its own words for some failures.
        if wraps_nothing && self.has_linked {
            steps.iter_mut().for_each(trace::unwrap);
        }
        std::mem::take(&mut self.can_stand)
            && steps.iter().map(work).eq(self.trial.iter().map(work))
    }

    /// Runs a revised plan, but for the compiles that have been done.
    pub fn run_rest(
        &self,
        mut plan: Plan,
        ran: (Plan, Report),
        request: &Request,
        session: &mut Session,
    ) -> Result<(Plan, Report)> {
        let compiles = |steps: &[Step]| -> Vec<_> {
            steps.iter().filter(|step| step.source.is_some()).map(work).collect()
        };
        if compiles(&plan.steps) != compiles(&self.trial) {
            return shortcuts::run(plan, request, session);
        }
        plan.steps.retain(|step| step.source.is_none());
        let (mut plan, mut report) = shortcuts::run(plan, request, session)?;
        let earlier = ran.0.steps.into_iter().zip(ran.1.jobs);
        let (steps, jobs): (Vec<_>, Vec<_>) =
            earlier.filter(|(step, _)| step.source.is_some()).unzip();
        plan.steps.splice(..0, steps);
        report.jobs.splice(..0, jobs);
        Ok((plan, report))
    }
}

/// Removes the program of a link that may lack kernels.
pub fn discard(plan: &Plan, environment: &Environment) {
    plan.with_role(Role::Link).filter_map(Step::output).for_each(|it| remove(it, environment));
}

fn remove(program: &Path, environment: &Environment) {
    let program = environment.cwd.join(program);
    if program.symlink_metadata().is_ok_and(|file| file.is_file()) {
        let _ = std::fs::remove_file(program);
    }
}

fn work(step: &Step) -> impl PartialEq + use<> {
    (step.as_command().map(|tool| tool.program.clone()), step.args().to_vec())
}
