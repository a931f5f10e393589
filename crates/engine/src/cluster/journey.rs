//! Takes one request to the cluster, and brings back what a worker made of it.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use warpcc_action::{
    Action, ActionResult, Attempt, Away, Digest, Error, Executor, Need, Outcome, Site, Stopper,
    Trip,
};
use warpcc_remote::Fault;
use warpcc_remote::grpc::{
    Blob, Client, Code, Finished, Operation, Request, Source, Stage, Status, is_passing,
};

use super::job::{self, REPORT, Report};
use super::server::Cluster;
use super::setback::Setback;

const TRIES: usize = 3;
const POLL: Duration = Duration::from_millis(50);
/// How long an action stays in the queue before an idle core takes it back, unless the cluster is
/// preferred. It is also how often an action looks for one.
const SHORT_WAIT: Duration = Duration::from_secs(1);
/// One compile at a time sends this much of tools and headers, since the others need the same.
const SHARED_UPLOAD: u64 = 1 << 20;

pub struct Journey<'a, 'b> {
    pub cluster: &'a Cluster,
    pub client: &'a Client<'a>,
    /// Runs the action here.
    pub home: &'a dyn Executor,
    pub action: &'a Action,
    pub attempt: &'a mut Attempt<'b>,
    pub away: &'a dyn Away,
    pub trip: &'a mut Trip,
}

pub struct Delivery {
    pub report: Report,
    /// For each of the action's outputs that was written. They are still packed.
    pub outputs: Vec<Option<Vec<u8>>>,
}

impl Journey<'_, '_> {
    pub fn make(&mut self, request: &Request) -> Result<Delivery, Setback> {
        let cached = self.client.cached(request)?;
        // A failure may have been the worker's, and some servers keep those too.
        let mut afresh = cached.is_some();
        if let Some(cached) = cached.filter(|cached| cached.status == 0)
            && let Some(delivery) = self.fetch(&cached)?
        {
            return Ok(delivery);
        }
        let mut tries = 1..TRIES;
        loop {
            self.upload(request)?;
            let trouble = match self.wait(self.client.execute(request, afresh))? {
                Ok(finished) => match self.fetch(&finished)? {
                    Some(delivery) => return Ok(delivery),
                    None => self.describe(&finished),
                },
                Err(status) if may_pass(&status) => warpcc_remote::Error::from(status),
                Err(status) => return Err(status.into()),
            };
            if tries.next().is_none() {
                return Err(Setback::Server(trouble));
            }
            if trouble.fault != Fault::Damaged || tries.is_empty() {
                let hint = "it is sent again, and then run here; `warpcc doctor` tests the cluster";
                self.cluster.warn(&format!("a step was lost: {trouble}"), hint);
            }
            afresh = true;
        }
    }

    fn upload(&mut self, request: &Request) -> Result<(), Status> {
        let mut missing = self.client.missing(&request.blobs)?;
        let is_file = |blob: &&&Blob| matches!(blob.source, Source::File(_));
        let shared: u64 = missing.iter().filter(is_file).map(|blob| blob.digest.size).sum();
        let mut _turn = None;
        if shared > SHARED_UPLOAD {
            if !self.client.capabilities()?.executes {
                return Err(Status::unimplemented("it is a cache that runs no actions"));
            }
            let name = Digest::of(&self.cluster.settings.endpoint.url.as_str());
            _turn = self.cluster.notes.turn(name, self.attempt.stopper);
            if self.cluster.site() == Site::Home {
                return Err(Status::unavailable("it has just failed"));
            }
            missing = self.client.missing(missing)?;
        }
        self.trip.sent += self.client.send(&missing)?;
        Ok(())
    }

    /// `None` if the worker left no report, or the server has lost a file.
    fn fetch(&mut self, finished: &Finished) -> Result<Option<Delivery>, Status> {
        let Some(&report) = finished.outputs.get(REPORT) else { return Ok(None) };
        let output = |index| finished.outputs.get(&job::output_name(index)).copied();
        let outputs: Vec<_> = (0..self.action.outputs.len()).map(output).collect();
        let digests: Vec<_> = outputs.iter().flatten().copied().chain([report]).collect();
        let Some(mut blobs) = self.client.download(&digests)? else { return Ok(None) };
        self.trip.received += digests.iter().map(|digest| digest.size).sum::<u64>();
        (self.trip.is_cached, self.trip.worker) = (finished.is_cached, finished.worker.clone());
        let report = blobs.pop().and_then(|it| postcard::from_bytes(&job::unpack(&it).ok()?).ok());
        let mut blobs = blobs.into_iter();
        let outputs = outputs.iter().map(|digest| digest.and_then(|_| blobs.next())).collect();
        Ok(report.map(|report| Delivery { report, outputs }))
    }

    fn describe(&self, finished: &Finished) -> warpcc_remote::Error {
        if finished.outputs.contains_key(REPORT) {
            return warpcc_remote::Error::new(Fault::Damaged, "it lost a step's outputs");
        }
        let said = String::from_utf8_lossy(&self.client.stderr(finished)).into_owned();
        let said = said.lines().rfind(|line| !line.is_empty()).map(|line| format!(": {line}"));
        let message =
            format!("a worker ended with status {}{}", finished.status, said.unwrap_or_default());
        warpcc_remote::Error::new(Fault::Other, message)
    }

    /// An action that is overdue takes an idle core here, so no queue or worker can hold up a build.
    fn wait(&mut self, mut operation: Operation) -> Result<Result<Finished, Status>, Setback> {
        let (settings, start) = (&self.cluster.settings, Instant::now());
        let (mut queued, mut is_queued) = (Duration::ZERO, false);
        let finished = loop {
            let news = operation.wait(settings.patience.clamp(POLL, SHORT_WAIT));
            queued = if is_queued { start.elapsed() } else { queued };
            is_queued = operation.stage == Stage::Queued;
            if self.attempt.stopper.is_stopped() {
                return Err(Setback::Stopped);
            } else if let Some(finished) = news.transpose() {
                break finished;
            }
            let waited = if is_queued { queued } else { start.elapsed() - queued };
            let is_late = waited > settings.patience;
            if is_late || (is_queued && settings.site == Site::Either && waited > SHORT_WAIT) {
                self.away.set_need(Some(Need::IdleCore));
                if self.away.has_core(POLL) {
                    break Ok(self.race(operation, is_late)?);
                }
                self.away.set_need(None);
            }
        };
        self.away.set_need(None);
        self.trip.queue += finished.as_ref().ok().and_then(|it| it.queued).unwrap_or(queued);
        Ok(finished)
    }

    /// Runs the action here. A worker that has started on it may still be first.
    fn race(&mut self, operation: Operation, is_late: bool) -> Result<Finished, Setback> {
        let is_queued = operation.stage == Stage::Queued;
        let mut operation = Some(operation).filter(|_| !is_queued);
        let (stopper, outer) = (Stopper::default(), self.attempt.stopper);
        let (home, action) = (self.home, self.action);
        let observer = self.attempt.observer.as_deref_mut();
        let (mut finished, ran) = (None, Mutex::new(None::<Result<ActionResult, Error>>));
        thread::scope(|scope| {
            let run = || {
                let observer = observer.map(|observer| observer as _);
                let mut attempt =
                    Attempt { miss: None, stopper: &stopper, away: None, spare: None, observer };
                *ran.lock().unwrap() = Some(home.run(action, &mut attempt));
            };
            let Ok(racer) = thread::Builder::new().spawn_scoped(scope, run) else { return };
            while !racer.is_finished() {
                match operation.as_mut().map(|operation| operation.wait(POLL)) {
                    Some(Ok(None)) => {}
                    Some(end) => {
                        (operation, finished) =
                            (None, end.ok().flatten().filter(|it| it.status == 0));
                    }
                    None => thread::sleep(POLL),
                }
                if finished.is_some() || outer.is_stopped() {
                    stopper.stop();
                }
            }
        });
        let is_stopped = |result: &ActionResult| result.outcome == Outcome::Skipped;
        let ran = ran.into_inner().unwrap().filter(|ran| !ran.as_ref().is_ok_and(is_stopped));
        let Some(ran) = ran else { return finished.ok_or(Setback::stays("no thread was free")) };
        let why = if is_queued { "it was still queued" } else { "its worker was slow" };
        if is_late {
            let seconds = self.cluster.settings.patience.as_secs_f64();
            let what = if is_queued { "was queued" } else { "had no answer from its worker" };
            let hint =
                "check the workers and WARPCC_REMOTE_PLATFORM, or raise WARPCC_REMOTE_PATIENCE";
            self.cluster.warn(&format!("a step {what} for over {seconds} s, so it ran here"), hint);
        }
        Err(Setback::Overtaken(Box::new(ran), why))
    }
}

/// An input was evicted, a worker died or timed out, or the server restarted.
fn may_pass(status: &Status) -> bool {
    is_passing(status)
        || matches!(
            status.code(),
            Code::FailedPrecondition | Code::NotFound | Code::DeadlineExceeded
        )
}
