//! The executor that sends an action to the cluster, and runs it here if that comes to nothing.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpcc_action::{
    Action, ActionResult, Attempt, Away, Body, Contents, Error, Executor, Outcome, Printed, Site,
    Trip, is_work,
};
use warpcc_exec::Workspace;
use warpcc_exec::publish::publish;

use super::guesses::{Runs, Scout, wait_for_core};
use super::job;
use super::journey::{Delivery, Journey};
use super::parcel::Parcel;
use super::server::Cluster;
use super::setback::Setback;
use super::verify::{check_unchanged, verify};

/// A shorter action does not repay the trip.
const SHORTEST: Duration = Duration::from_millis(250);

pub struct ClusterExecutor {
    inner: Box<dyn Executor>,
    cluster: Arc<Cluster>,
    workspace: Arc<Workspace>,
    runs: Runs,
}

impl Executor for ClusterExecutor {
    fn inner(&self) -> Option<&dyn Executor> {
        Some(&*self.inner)
    }

    fn site(&self, action: &Action, time: Duration) -> Site {
        match can_go(action).then(|| self.cluster.site()) {
            Some(Site::Either) if time < SHORTEST => Site::Home,
            site => site.unwrap_or(Site::Home),
        }
    }

    fn run(&self, action: &Action, attempt: &mut Attempt) -> Result<ActionResult, Error> {
        let Some(away) = attempt.away else { return self.inner.run(action, attempt) };
        let (stopper, skipped) = (attempt.stopper, ActionResult::new(Outcome::Skipped));
        let sent = self.send(action, attempt, away);
        let has_failed = matches!(sent, Err(Setback::Failed));
        let (ran, why) = match sent {
            Ok(result) => return Ok(result),
            Err(Setback::Overtaken(ran, why)) => (Some(*ran), why.into()),
            Err(Setback::Stopped) => return Ok(skipped),
            Err(_) if stopper.is_stopped() => return Ok(skipped),
            Err(Setback::Stays(why)) => (None, why),
            Err(Setback::Lacks(what)) => (None, format!("the worker lacked {what}")),
            Err(Setback::Failed) => (None, "it failed there".into()),
            Err(Setback::Server(error)) => {
                self.cluster.fail(&error);
                (None, self.cluster.settings.endpoint.redact(&error.message))
            }
        };
        let ran =
            ran.or_else(|| wait_for_core(away, stopper).then(|| self.inner.run(action, attempt)));
        away.set_need(None);
        let mut result = ran.unwrap_or(Ok(skipped))?;
        if has_failed && result.outcome == Outcome::Succeeded {
            let what = format!("{} failed, though it works here", action.stage);
            self.cluster.warn(&what, "the workers may lack memory or disk space");
        }
        let remarks =
            result.remark.take().into_iter().chain([format!("not on the cluster: {why}")]);
        result.remark = Some(remarks.collect::<Vec<_>>().join("; "));
        Ok(result)
    }
}

fn can_go(action: &Action) -> bool {
    action.portable.is_some() && !action.barrier && action.can_run_twice()
}

impl ClusterExecutor {
    pub fn new(inner: Box<dyn Executor>, cluster: Arc<Cluster>, workspace: Arc<Workspace>) -> Self {
        Self { inner, cluster, workspace, runs: Runs::default() }
    }

    fn send(
        &self,
        action: &Action,
        attempt: &mut Attempt,
        away: &dyn Away,
    ) -> Result<ActionResult, Setback> {
        let (Some(portable), Some(command), true) =
            (&action.portable, action.command(), can_go(action))
        else {
            return Err(Setback::stays("it must run here"));
        };
        let (home, cluster, stopper) = (&*self.inner, &*self.cluster, attempt.stopper);
        let (workspace, runs, notes) = (&*self.workspace, &self.runs, &cluster.notes);
        let (start, work) = (Instant::now(), workspace.work().map_err(Setback::stays)?.path());
        let scout = Scout { executor: home, workspace, runs, notes, command, away, stopper };
        let mut parcel = Parcel::new(action, scout)?;
        parcel.add_guesses(&portable.first, false)?;
        let client = &cluster.client().map_err(Setback::Server)?.until(stopper);
        let (mut trip, mut may_guess_again) = (Trip::default(), true);
        loop {
            let (left, queued) = (Instant::now(), trip.queue);
            if cluster.site() == Site::Home {
                return Err(Setback::stays("it has just failed"));
            }
            let request = parcel.request(&cluster.settings.platform)?;
            let mut journey =
                Journey { cluster, client, home, action, attempt, away, trip: &mut trip };
            let delivery = journey.make(&request).map_err(|setback| match setback {
                // A server refuses a file that has changed since it was hashed.
                Setback::Server(_) => check_unchanged(&parcel).err().unwrap_or(setback),
                setback => setback,
            })?;
            match verify(&delivery.report, &parcel, work, attempt.observer.as_deref_mut()) {
                Err(lack @ Setback::Lacks(_)) if std::mem::take(&mut may_guess_again) => {
                    let all = [&portable.first[..], &portable.second].concat();
                    parcel.add_guesses(&all, true)?.then_some(()).ok_or(lack)?;
                }
                verdict => {
                    let result = verdict.and_then(|()| self.accept(action, delivery))?;
                    trip.run = result.time;
                    let known = trip.queue - queued
                        + if trip.is_cached { Duration::ZERO } else { trip.run };
                    trip.transfer = left.elapsed().saturating_sub(known);
                    return Ok(ActionResult {
                        time: start.elapsed(),
                        trip: Some(trip.into()),
                        ..result
                    });
                }
            }
        }
    }

    fn accept(&self, action: &Action, delivery: Delivery) -> Result<ActionResult, Setback> {
        let (work, Delivery { report, outputs }) = (self.workspace.work(), delivery);
        let work = work.map_err(Setback::stays)?;
        for (output, packed) in action.outputs.iter().zip(outputs) {
            let bytes = packed.map(|it| job::unpack(&it)).transpose().map_err(Setback::stays)?;
            if is_work(output) {
                let path = work.make_room(output).map_err(Setback::stays)?;
                bytes.map_or(Ok(()), |bytes| fs::write(path, bytes)).map_err(Setback::stays)?;
            } else if let Some(bytes) = bytes {
                let contents = Contents { body: Body::Bytes(bytes), executable: false };
                let file = (contents, output.as_path(), action.placement);
                publish(vec![file], &self.workspace.settings.cwd).map_err(Setback::stays)?;
            }
        }
        Ok(ActionResult {
            printed: Printed { stdout: report.stdout, stderr: report.stderr },
            time: report.time,
            cpu_time: report.cpu_time,
            peak_memory: report.peak_memory,
            ..ActionResult::new(Outcome::Succeeded)
        })
    }
}
