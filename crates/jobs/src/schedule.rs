//! Decides which job starts when.
//!
//! One thread looks jobs up and admits them, and each job that runs has a thread of its own. A job
//! takes its token, its share and its claim together, so nothing waits for a claim while holding one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant, SystemTime};

use crate::budget::{ALONE, Budget, Share, Tokens};
use crate::cache::Claim;
use crate::cache::files::Survey;
use crate::cache::miss::Miss;
use crate::digest::Digest;
use crate::order::Order;
use crate::session::{Lookup, Session};
use crate::sys::child::{self, Stopper};
use crate::sys::{heap, procfs, signals};
use crate::work::is_work;
use crate::{Caching, Error, Event, Graph, JobReport, Outcome, Report, trace};

const TICK: Duration = Duration::from_millis(100);
/// How often to see whether another process has finished a job that this one wants too.
const CLAIM_POLL: Duration = Duration::from_millis(5);
/// How often to see whether make has a token to spare.
const TOKEN_POLL: Duration = Duration::from_millis(20);
/// If this many others left no result that fits, the job is not one that can be shared.
const MOST_CLAIMANTS: usize = 2;

enum Message {
    Done(usize, Result<JobReport, Error>),
    ShareReleased,
}

/// A job that has to run.
struct Task {
    name: Option<Digest>,
    miss: Option<Miss>,
    /// The processes that it has waited for.
    claimants: BTreeSet<i32>,
    waiting: bool,
    /// It was killed once.
    alone: bool,
}

struct Running {
    task: Task,
    stopper: Arc<Stopper>,
    share: Option<Share>,
}

/// What running takes. A graph of hits never needs it.
struct Means {
    limit: usize,
    budget: Budget,
    tokens: Tokens,
    /// The limit is the number of cores, and not the user's or make's.
    may_overbook: bool,
    /// For each job, the time that it is expected to take, and the length of the longest path from it.
    times: Vec<u64>,
    urgency: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusal {
    Full,
    NoToken,
    NoBudget,
}

struct Scheduler<'a> {
    graph: &'a Graph,
    session: &'a Session,
    on_event: &'a mut dyn FnMut(Event),
    order: Order,
    survey: &'a mut Survey,
    queue: BTreeMap<usize, Task>,
    running: BTreeMap<usize, Running>,
    reports: Vec<JobReport>,
    starts: Vec<Option<SystemTime>>,
    /// Jobs from here on are not wanted, because this one failed.
    cutoff: usize,
    fault: Option<Error>,
    sender: Sender<Message>,
}

pub fn run(
    graph: &Graph,
    session: &Session,
    survey: &mut Survey,
    on_event: &mut dyn FnMut(Event),
) -> Result<Report, Error> {
    let (sender, receiver) = mpsc::channel();
    let mut scheduler = Scheduler {
        graph,
        session,
        on_event,
        order: Order::new(graph),
        survey,
        queue: BTreeMap::new(),
        running: BTreeMap::new(),
        reports: vec![JobReport::new(Outcome::Skipped); graph.jobs.len()],
        starts: vec![None; graph.jobs.len()],
        cutoff: usize::MAX,
        fault: None,
        sender,
    };
    // A hit writes such outputs before there is a work folder to hold the signals back.
    let mut outputs = graph.jobs.iter().flat_map(|job| &job.outputs);
    let _signals = outputs.any(|output| !is_work(output)).then(signals::Hold::new);
    signals::check()?;
    scheduler.look_up_ready();
    if !scheduler.queue.is_empty() {
        session.prepare()?;
        heap::share_between_threads();
        let mut means = scheduler.means()?;
        thread::scope(|scope| scheduler.drive(&mut means, scope, &receiver));
    }
    let Scheduler { reports, starts, fault, .. } = scheduler;
    let traced = session.settings.trace.as_ref().map_or(Ok(()), |path| {
        trace::append(path, graph, &reports, &starts).map_err(Error::io("write the trace", path))
    });
    signals::check().and(fault.map_or(traced, Err)).map(|()| Report { jobs: reports })
}

impl<'a> Scheduler<'a> {
    fn means(&self) -> Result<Means, Error> {
        let settings = &self.session.settings;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let limit = settings.jobs.unwrap_or(cores).max(1);
        let budget = Budget::open(settings, cores.max(limit))
            .map_err(|source| Error::Io { doing: "cannot set up the budget".into(), source })?;
        let times: Vec<_> =
            self.graph.jobs.iter().map(|job| budget.costs.milliseconds(job)).collect();
        let tokens = Tokens::new(settings);
        Ok(Means {
            limit: limit.min(child::most_at_once()),
            budget,
            may_overbook: settings.jobs.is_none()
                && !tokens.are_limited()
                && (2..child::most_at_once()).contains(&cores),
            urgency: self.order.remaining(times.clone()),
            times,
            tokens,
        })
    }

    fn drive<'s>(
        &mut self,
        means: &mut Means,
        scope: &'s Scope<'s, 'a>,
        receiver: &Receiver<Message>,
    ) {
        let mut ticked = Instant::now();
        loop {
            if let Err(error) = signals::check() {
                self.abandon(error);
            }
            self.running.range(self.cutoff..).for_each(|(_, job)| job.stopper.stop());
            let refusal = self.start_jobs(means, scope);
            if self.running.is_empty() && self.queue.is_empty() {
                return;
            }
            let waits_for_claim = self.queue.values().any(|task| task.waiting);
            let first = receiver.recv_timeout(match refusal {
                _ if waits_for_claim => CLAIM_POLL,
                Some(Refusal::NoToken) => TOKEN_POLL,
                _ => TICK,
            });
            self.survey.forget();
            for message in first.into_iter().chain(receiver.try_iter()) {
                match message {
                    Message::Done(index, result) => self.collect(means, index, result),
                    Message::ShareReleased => {}
                }
            }
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                (self.on_event)(Event::Tick);
            }
        }
    }

    fn abandon(&mut self, error: Error) {
        self.cutoff = 0;
        self.fault.get_or_insert(error);
    }

    fn look_up_ready(&mut self) {
        while let Some(index) = self.order.next_ready() {
            if index >= self.cutoff {
                continue;
            }
            let start = Instant::now();
            match self.session.look_up(&self.graph.jobs[index], self.survey) {
                Lookup::Hit(report) => self.finish_hit(index, report, start),
                Lookup::Run { name, miss } => {
                    let claimants = BTreeSet::new();
                    self.queue.insert(
                        index,
                        Task { name, miss, claimants, waiting: false, alone: false },
                    );
                }
            }
        }
        self.queue.split_off(&self.cutoff);
    }

    /// Starts the most urgent jobs, as far as there is room.
    fn start_jobs<'s>(&mut self, means: &mut Means, scope: &'s Scope<'s, 'a>) -> Option<Refusal> {
        let refusal = loop {
            let Some(index) = self.most_urgent(means) else { break None };
            let share = match self.admit(means, index) {
                Ok(share) => share,
                Err(refusal) => break Some(refusal),
            };
            match self.claim(index) {
                Some(claim) => self.spawn(scope, index, share, claim),
                None => share.into_iter().for_each(|share| means.budget.release(share)),
            }
        };
        let wants_budget = refusal == Some(Refusal::NoBudget);
        if !wants_budget {
            means.budget.leave_queue();
        }
        means.tokens.keep_for(self.running.len() + usize::from(wants_budget));
        refusal
    }

    /// Passes over the jobs that another process is running, and takes the results of those it has run.
    fn most_urgent(&mut self, means: &Means) -> Option<usize> {
        loop {
            self.look_up_ready();
            let mut released = Vec::new();
            for (&index, task) in &mut self.queue {
                let claimant =
                    task.name.and_then(|name| self.session.cache.as_ref()?.claimant(name));
                task.claimants.extend(claimant);
                let waited = task.waiting;
                task.waiting = task.claimants.len() <= MOST_CLAIMANTS
                    && claimant.is_some_and(|pid| !procfs::is_stopped(pid));
                released.extend((waited && !task.waiting).then_some(index));
            }
            if released.into_iter().filter(|&index| self.take_late(index)).count() == 0 {
                let free = self.queue.iter().filter(|(_, task)| !task.waiting);
                return free
                    .map(|(&index, _)| index)
                    .max_by_key(|&index| (means.urgency[index], Reverse(index)));
            }
        }
    }

    fn admit(&mut self, means: &mut Means, index: usize) -> Result<Option<Share>, Refusal> {
        let (job, sender) = (&self.graph.jobs[index], self.sender.clone());
        if self.running.len() >= means.limit {
            let is_spare = self.running.len() == means.limit && self.would_run_alone(means, index);
            let memory = is_spare.then(|| means.budget.costs.memory(job));
            let share = memory.and_then(|memory| means.budget.request_beyond_cores(memory));
            return share.map(Some).ok_or(Refusal::Full);
        }
        if !means.tokens.allow_another(self.running.len()) {
            return Err(Refusal::NoToken);
        }
        if job.caching == Caching::Probe {
            return Ok(None);
        }
        let memory = if self.queue[&index].alone { ALONE } else { means.budget.costs.memory(job) };
        let share = means.budget.request(memory);
        if share.is_some() {
            return Ok(share);
        }
        means.budget.listen(move || _ = sender.send(Message::ShareReleased));
        Err(Refusal::NoBudget)
    }

    /// Five equal jobs on two cores take three rounds, or two and a half if the last three share them.
    fn would_run_alone(&self, means: &Means, index: usize) -> bool {
        let time = |index: &usize| means.times[*index];
        let others: u64 = self.queue.keys().filter(|&&other| other != index).map(time).sum();
        means.may_overbook
            && !self.queue[&index].alone
            && others < time(&index)
            && self.running.keys().all(|running| time(running) <= 2 * time(&index))
    }

    /// `None` if another process has run the job since it was looked up, or has just started to.
    fn claim(&mut self, index: usize) -> Option<Option<Claim>> {
        let task = &self.queue[&index];
        let (Some(cache), Some(name)) = (&self.session.cache, task.name) else { return Some(None) };
        let claim = cache.claim(name);
        let is_news = |pid| !task.claimants.contains(&pid);
        if claim.is_none() && cache.claimant(name).is_some_and(is_news) {
            return None;
        }
        (!self.take_late(index)).then_some(claim)
    }

    /// Tries the cache again for a job in the queue.
    fn take_late(&mut self, index: usize) -> bool {
        let start = Instant::now();
        let take = |name| self.session.take(&self.graph.jobs[index], name, self.survey).ok();
        let Some(report) = self.queue[&index].name.and_then(take) else { return false };
        self.queue.remove(&index);
        self.finish_hit(index, report, start);
        true
    }

    fn spawn<'s>(
        &mut self,
        scope: &'s Scope<'s, 'a>,
        index: usize,
        share: Option<Share>,
        claim: Option<Claim>,
    ) {
        let task = self.queue.remove(&index).expect("only queued jobs are admitted");
        if self.starts[index].replace(SystemTime::now()).is_none() {
            (self.on_event)(Event::Started(index));
        }
        let (session, job, miss) = (self.session, &self.graph.jobs[index], task.miss.clone());
        let (stopper, sender) = (Arc::new(Stopper::default()), self.sender.clone());
        self.running.insert(index, Running { task, stopper: stopper.clone(), share });
        let spawned = thread::Builder::new().spawn_scoped(scope, move || {
            let run = AssertUnwindSafe(|| session.run(job, miss.as_ref(), &stopper));
            let result = panic::catch_unwind(run).unwrap_or_else(|_| {
                Ok(JobReport::failed(format!("internal error in {}", job.stage)))
            });
            drop(claim);
            let _ = sender.send(Message::Done(index, result));
        });
        if let Err(source) = spawned {
            let error = Error::Io { doing: "cannot start a thread".into(), source };
            let _ = self.sender.send(Message::Done(index, Err(error)));
        }
    }

    fn collect(&mut self, means: &mut Means, index: usize, result: Result<JobReport, Error>) {
        let Running { task, share, .. } = self.running.remove(&index).expect("a job ends once");
        let job = &self.graph.jobs[index];
        if let Ok(report) = &result
            && share.is_some()
            && (report.outcome == Outcome::Succeeded || report.was_killed())
        {
            means.budget.costs.remember(job, report);
        }
        share.into_iter().for_each(|share| means.budget.release(share));
        match result {
            Ok(report) if report.was_killed() && !task.alone && job.can_run_twice() => {
                self.queue.insert(index, Task { alone: true, ..task });
            }
            Ok(report) => self.finish(index, report),
            Err(error) => {
                self.abandon(error);
                self.finish(index, JobReport::new(Outcome::Skipped));
            }
        }
    }

    fn finish_hit(&mut self, index: usize, report: JobReport, start: Instant) {
        let time = start.elapsed();
        self.starts[index] = Some(SystemTime::now() - time);
        self.finish(index, JobReport { time, ..report });
    }

    fn finish(&mut self, index: usize, report: JobReport) {
        if report.outcome != Outcome::Succeeded && self.graph.jobs[index].caching != Caching::Probe
        {
            self.cutoff = self.cutoff.min(index);
        }
        (self.on_event)(Event::Finished(index, &report));
        self.reports[index] = report;
        self.order.finish(index);
    }
}
