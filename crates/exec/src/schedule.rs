//! Decides which action starts when.
//!
//! One thread looks actions up and admits them, and each action that runs has a thread of its own.
//! An action takes its token, its share and its claim together, so nothing waits for a claim while
//! holding one. An action that is sent away takes only its claim, and borrows the rest when it has
//! work to do here, before the actions that have not started. A core that is still idle runs an action
//! [ahead](Ahead) of its last input.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant, SystemTime};

use warpcc_action::{
    ActionResult, Attempt, CacheResult, Caching, Claim, Error, Event, Executor, Graph, Need, Order,
    Outcome, Pending, Site, Stopper, is_work,
};

use crate::admission::{Admission, Refusal};
use crate::ahead::Ahead;
use crate::budget::Share;
use crate::cores::Cores;
use crate::loan::Loan;
use crate::sys::{heap, procfs, signals};
use crate::{Workspace, trace};

const TICK: Duration = Duration::from_millis(100);
/// How often to see whether another process has finished an action that this one wants too.
const CLAIM_POLL: Duration = Duration::from_millis(5);
/// How often to see whether make has a token to spare.
const TOKEN_POLL: Duration = Duration::from_millis(20);
/// If this many others left no result that fits, the action is not one that can be shared.
const MOST_CLAIMANTS: usize = 2;

enum Message {
    Done(usize, Box<Result<ActionResult, Error>>),
    /// A share was released, or a loan is wanted or over.
    Wake,
}

/// An action that has to run.
#[derive(Default)]
struct Task {
    pending: Pending,
    /// The processes that it has waited for.
    claimants: BTreeSet<i32>,
    waiting: bool,
    /// It was killed once.
    alone: bool,
    is_ahead: bool,
}

struct Running {
    task: Task,
    stopper: Arc<Stopper>,
}

struct Scheduler<'a> {
    graph: &'a Graph,
    executor: &'a dyn Executor,
    on_event: &'a mut dyn FnMut(Event),
    order: Order,
    /// For each action, the length of the longest path from it.
    urgency: Vec<u64>,
    queue: BTreeMap<usize, Task>,
    running: BTreeMap<usize, Running>,
    cores: Cores,
    ahead: Ahead,
    results: Vec<ActionResult>,
    starts: Vec<Option<SystemTime>>,
    /// Actions from here on are not wanted, because this one failed.
    cutoff: usize,
    fault: Option<Error>,
    sender: Sender<Message>,
}

pub fn run(
    graph: &Graph,
    executor: &dyn Executor,
    workspace: &Workspace,
    on_event: &mut dyn FnMut(Event),
) -> Result<Vec<ActionResult>, Error> {
    let (sender, receiver) = mpsc::channel();
    let mut scheduler = Scheduler {
        graph,
        executor,
        on_event,
        order: Order::new(graph),
        urgency: Vec::new(),
        queue: BTreeMap::new(),
        running: BTreeMap::new(),
        cores: Cores::default(),
        ahead: Ahead::default(),
        results: vec![ActionResult::new(Outcome::Skipped); graph.actions.len()],
        starts: vec![None; graph.actions.len()],
        cutoff: usize::MAX,
        fault: None,
        sender,
    };
    // A hit writes such outputs before there is a work folder to hold the signals back.
    let mut outputs = graph.actions.iter().flat_map(|action| &action.outputs);
    let _signals = outputs.any(|output| !is_work(output)).then(signals::Hold::new);
    signals::check()?;
    scheduler.look_up_ready();
    if !scheduler.queue.is_empty() {
        workspace.work()?;
        heap::share_between_threads();
        let mut admission = Admission::new(&workspace.settings, graph)
            .map_err(|source| Error::Io { doing: "cannot set up the budget".into(), source })?;
        scheduler.urgency = scheduler.order.remaining(admission.times.clone());
        scheduler.ahead = Ahead::new(graph, |index| scheduler.starts[index].is_some());
        thread::scope(|scope| scheduler.drive(&mut admission, scope, &receiver));
    }
    let Scheduler { results, starts, fault, .. } = scheduler;
    let traced = workspace.settings.trace.as_ref().map_or(Ok(()), |path| {
        trace::append(path, graph, &results, &starts).map_err(Error::io("write the trace", path))
    });
    signals::check().and(fault.map_or(traced, Err)).map(|()| results)
}

impl<'a> Scheduler<'a> {
    fn drive<'s>(
        &mut self,
        admission: &mut Admission,
        scope: &'s Scope<'s, 'a>,
        receiver: &Receiver<Message>,
    ) {
        let mut ticked = Instant::now();
        loop {
            if let Err(error) = signals::check() {
                self.abandon(error);
            }
            self.running.range(self.cutoff..).for_each(|(_, action)| action.stopper.stop());
            let refusal = self.start_actions(admission, scope);
            if self.running.is_empty() && self.queue.is_empty() {
                return;
            }
            let waits_for_claim = self.queue.values().any(|task| task.waiting);
            let first = receiver.recv_timeout(match refusal {
                _ if waits_for_claim => CLAIM_POLL,
                Some(Refusal::NoToken) => TOKEN_POLL,
                _ => TICK,
            });
            self.executor.results().inspect(|results| results.refresh());
            for message in first.into_iter().chain(receiver.try_iter()) {
                match message {
                    Message::Done(index, result) => self.collect(admission, index, *result),
                    Message::Wake => {}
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
            } else if let Some(ahead) = self.running.get(&index) {
                // It comes up again when that run ends.
                (!self.is_as_usual(index)).then(|| ahead.stopper.stop());
                continue;
            }
            let start = Instant::now();
            let found =
                self.executor.results().map(|results| results.look_up(&self.graph.actions[index]));
            match found.unwrap_or(Err(Pending::default())) {
                Ok(ahead) if ahead.cache != CacheResult::Hit => self.finish(index, ahead),
                Ok(result) => self.finish_hit(index, result, start),
                Err(pending) => _ = self.queue.insert(index, Task { pending, ..Task::default() }),
            }
        }
        self.queue.split_off(&self.cutoff);
    }

    fn is_as_usual(&self, index: usize) -> bool {
        self.executor.results().is_some_and(|it| it.is_as_usual(&self.graph.actions[index]))
    }

    fn start_ahead<'s>(&mut self, admission: &mut Admission, scope: &'s Scope<'s, 'a>) {
        let mut candidates = self.ahead.candidates(&self.order);
        candidates.sort_by_key(|&index| Reverse(self.urgency[index]));
        candidates.retain(|&index| index < self.cutoff);
        for index in candidates {
            if self.site(admission, index) == Site::Home && self.is_as_usual(index) {
                let Some(share) = self.admit_if_idle(admission, index) else { return };
                self.queue.insert(index, Task { is_ahead: true, ..Task::default() });
                self.spawn(scope, index, Some(share), None, false);
            }
            self.ahead.note_tried(index);
        }
    }

    /// Starts the most urgent actions, as far as there is room.
    fn start_actions<'s>(
        &mut self,
        admission: &mut Admission,
        scope: &'s Scope<'s, 'a>,
    ) -> Option<Refusal> {
        self.cores.call_in(&mut *admission.budget);
        let mut refusal = self.lend_cores(admission);
        while let Some(urgent) = self.most_urgent() {
            let admitted = match self.site(admission, urgent) {
                _ if refusal.is_some() => None,
                Site::Home => self.admit(admission, urgent).map_err(|why| refusal = Some(why)).ok(),
                Site::Either => self.admit_if_idle(admission, urgent).map(Some),
                Site::Away => None,
            };
            let can_go = |&index: &usize| {
                !self.queue[&index].waiting && self.site(admission, index) != Site::Home
            };
            let next = || [urgent].into_iter().chain(self.queue.keys().copied()).find(can_go);
            let Some(index) = admitted.as_ref().map(|_| urgent).or_else(next) else { break };
            let (is_away, share) = (admitted.is_none(), admitted.flatten());
            match self.claim(index) {
                Some(claim) => self.spawn(scope, index, share, claim, is_away),
                None => share.into_iter().for_each(|share| admission.budget.release(share)),
            }
        }
        if refusal.is_none() {
            self.start_ahead(admission, scope);
        }
        for (index, _) in self.cores.requests(false) {
            let spare = refusal.is_none().then(|| self.admit_if_idle(admission, index));
            self.cores.answer(index, spare.flatten());
        }
        admission.trim(self.cores.users().count(), refusal);
        refusal
    }

    fn site(&self, admission: &Admission, index: usize) -> Site {
        let time = Duration::from_millis(admission.times[index]);
        let is_alone = self.queue.get(&index).is_some_and(|task| task.alone);
        if is_alone { Site::Home } else { self.executor.site(&self.graph.actions[index], time) }
    }

    /// Serves the actions that are away.
    fn lend_cores(&mut self, admission: &mut Admission) -> Option<Refusal> {
        let mut requests = self.cores.requests(true);
        requests.sort_by_key(|&(index, need)| (need != Need::Core, Reverse(self.urgency[index])));
        for (index, need) in requests {
            let share = match need {
                Need::IdleCore => self.admit_if_idle(admission, index),
                Need::Core => match self.admit(admission, index) {
                    Ok(share) => share,
                    Err(refusal) => return Some(refusal),
                },
            };
            self.cores.answer(index, share);
        }
        None
    }

    fn admit_if_idle(&self, admission: &mut Admission, index: usize) -> Option<Share> {
        let running = self.cores.users().count();
        admission.admit_if_idle(&self.graph.actions[index], self.executor, running)
    }

    /// Passes over the actions that another process is running, and takes the results of those it
    /// has run.
    fn most_urgent(&mut self) -> Option<usize> {
        loop {
            self.look_up_ready();
            let mut released = Vec::new();
            for (&index, task) in &mut self.queue {
                let claimant =
                    task.pending.key.and_then(|key| self.executor.results()?.claimant(key));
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
                    .max_by_key(|&index| (self.urgency[index], Reverse(index)));
            }
        }
    }

    fn admit(&mut self, admission: &mut Admission, index: usize) -> Result<Option<Share>, Refusal> {
        let (action, task) = (&self.graph.actions[index], self.queue.get(&index));
        let is_last = task.is_some()
            && admission.would_run_alone(index, self.queue.keys().copied(), self.cores.users());
        let (running, alone) = (self.cores.users().count(), task.is_some_and(|task| task.alone));
        let share = admission.admit(action, self.executor, running, alone, is_last);
        if matches!(share, Err(Refusal::NoBudget)) {
            let sender = self.sender.clone();
            admission.budget.listen(Box::new(move || _ = sender.send(Message::Wake)));
        }
        share
    }

    /// `None` if another process has run the action since it was looked up, or has just started to.
    fn claim(&mut self, index: usize) -> Option<Option<Claim>> {
        let task = &self.queue[&index];
        let (Some(results), Some(key)) = (self.executor.results(), task.pending.key) else {
            return Some(None);
        };
        let claim = results.claim(key);
        let is_news = |pid| !task.claimants.contains(&pid);
        if claim.is_none() && results.claimant(key).is_some_and(is_news) {
            return None;
        }
        (!self.take_late(index)).then_some(claim)
    }

    /// Tries the cache again for an action in the queue.
    fn take_late(&mut self, index: usize) -> bool {
        let start = Instant::now();
        let take = |key| self.executor.results()?.take(&self.graph.actions[index], key);
        let Some(result) = self.queue[&index].pending.key.and_then(take) else { return false };
        self.queue.remove(&index);
        self.finish_hit(index, result, start);
        true
    }

    fn spawn<'s>(
        &mut self,
        scope: &'s Scope<'s, 'a>,
        index: usize,
        share: Option<Share>,
        claim: Option<Claim>,
        is_away: bool,
    ) {
        let task = self.queue.remove(&index).expect("only queued actions are admitted");
        if self.starts[index].replace(SystemTime::now()).is_none() {
            (self.on_event)(Event::Started(index));
        }
        let (executor, action, miss) =
            (self.executor, &self.graph.actions[index], task.pending.miss.clone());
        let is_ahead = task.is_ahead;
        let (stopper, sender) = (Arc::new(Stopper::default()), self.sender.clone());
        let waker = sender.clone();
        let loan = Arc::new(Loan::new(Box::new(move || _ = waker.send(Message::Wake))));
        self.cores.add(index, is_away, share, loan.clone());
        self.running.insert(index, Running { task, stopper: stopper.clone() });
        let spawned = thread::Builder::new().spawn_scoped(scope, move || {
            let (miss, loan) = (miss.as_ref(), Some(&*loan as _));
            let (away, spare) = if is_away { (loan, None) } else { (None, loan) };
            let mut attempt = Attempt { miss, stopper: &stopper, away, spare, observer: None };
            let skipped = || ActionResult::new(Outcome::Skipped);
            let run = AssertUnwindSafe(|| match is_ahead {
                true => Ok(executor.run_ahead(action, &mut attempt).unwrap_or_else(skipped)),
                false => executor.run(action, &mut attempt),
            });
            let result = panic::catch_unwind(run).unwrap_or_else(|_| {
                Ok(ActionResult::failed(format!("internal error in {}", action.stage)))
            });
            drop(claim);
            let _ = sender.send(Message::Done(index, Box::new(result)));
        });
        if let Err(source) = spawned {
            let error = Error::Io { doing: "cannot start a thread".into(), source };
            let _ = self.sender.send(Message::Done(index, Box::new(Err(error))));
        }
    }

    fn collect(
        &mut self,
        admission: &mut Admission,
        index: usize,
        result: Result<ActionResult, Error>,
    ) {
        let Running { task, .. } = self.running.remove(&index).expect("an action ends once");
        let (was_away, had_share) = self.cores.remove(index, &mut *admission.budget);
        let action = &self.graph.actions[index];
        if let Ok(result) = &result
            && (had_share || was_away)
            && (result.outcome == Outcome::Succeeded || result.was_killed())
        {
            admission.costs.remember(action, result);
        }
        // An action that came back to run here starts in the trace when it did so.
        if let Some(result) = result.as_ref().ok().filter(|it| was_away && it.trip.is_none()) {
            self.starts[index] = Some(SystemTime::now() - result.time);
        }
        match result {
            Ok(_) if task.is_ahead => self.order.put_back(index),
            Ok(result) if result.was_killed() && !task.alone && action.can_run_twice() => {
                self.queue.insert(index, Task { alone: true, ..task });
            }
            Ok(result) => self.finish(index, result),
            Err(error) => {
                self.abandon(error);
                self.finish(index, ActionResult::new(Outcome::Skipped));
            }
        }
    }

    fn finish_hit(&mut self, index: usize, result: ActionResult, start: Instant) {
        let time = start.elapsed();
        self.starts[index] = Some(SystemTime::now() - time);
        self.finish(index, ActionResult { time, ..result });
    }

    fn finish(&mut self, index: usize, result: ActionResult) {
        if result.outcome != Outcome::Succeeded
            && self.graph.actions[index].caching != Caching::Probe
        {
            self.cutoff = self.cutoff.min(index);
        }
        (self.on_event)(Event::Finished(index, &result));
        self.results[index] = result;
        self.order.finish(index);
        self.ahead.note_finished(index);
    }
}
