//! Whether there is room for one more action. A graph of hits never asks.

use std::{io, thread};

use warpcc_action::{Action, Caching, Executor, Graph};

use crate::Settings;
use crate::budget::{ALONE, Budget, Costs, MachineBudget, Share, Tokens};
use crate::sys::child;

pub struct Admission {
    pub budget: Box<dyn Budget>,
    pub costs: Costs,
    tokens: Tokens,
    limit: usize,
    /// The limit is the number of cores, and not the user's or make's.
    may_overbook: bool,
    /// For each action, the time that it is expected to take.
    pub times: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Full,
    NoToken,
    NoBudget,
}

impl Admission {
    pub fn new(settings: &Settings, graph: &Graph) -> io::Result<Self> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let limit = settings.jobs.unwrap_or(cores).max(1);
        let (costs, tokens) = (Costs::open(settings)?, Tokens::new(settings));
        Ok(Self {
            budget: Box::new(MachineBudget::open(settings, cores.max(limit))?),
            limit: limit.min(child::most_at_once()),
            may_overbook: settings.jobs.is_none()
                && !tokens.are_limited()
                && (2..child::most_at_once()).contains(&cores),
            times: graph.actions.iter().map(|action| costs.milliseconds(action)).collect(),
            costs,
            tokens,
        })
    }

    /// Five equal actions on two cores take three rounds, or two and a half if the last three share
    /// them.
    pub fn would_run_alone(
        &self,
        index: usize,
        queued: impl Iterator<Item = usize>,
        mut running: impl Iterator<Item = usize>,
    ) -> bool {
        let time = |index: usize| self.times[index];
        queued.filter(|&other| other != index).map(time).sum::<u64>() * 2 < time(index)
            && running.all(|running| time(running) <= 2 * time(index))
    }

    /// `alone` is for an action that was killed once, and `is_last` for one that [would run
    /// alone](Self::would_run_alone).
    pub fn admit(
        &mut self,
        action: &Action,
        executor: &dyn Executor,
        running: usize,
        alone: bool,
        is_last: bool,
    ) -> Result<Option<Share>, Refusal> {
        let memory = || executor.memory(action, self.costs.memory(action));
        if running >= self.limit {
            let is_spare = running == self.limit && self.may_overbook && is_last && !alone;
            let share = is_spare.then(|| self.budget.request_beyond_cores(memory()));
            return share.flatten().map(Some).ok_or(Refusal::Full);
        }
        if !self.tokens.allow_another(running) {
            return Err(Refusal::NoToken);
        }
        if action.caching == Caching::Probe {
            return Ok(None);
        }
        self.budget.request(if alone { ALONE } else { memory() }).map(Some).ok_or(Refusal::NoBudget)
    }

    /// For an action that could as well run elsewhere.
    pub fn admit_if_idle(
        &mut self,
        action: &Action,
        executor: &dyn Executor,
        running: usize,
    ) -> Option<Share> {
        (running < self.limit && self.tokens.allow_another(running)).then_some(())?;
        self.budget.request_idle(executor.memory(action, self.costs.memory(action)))
    }

    /// Gives back what neither the running actions need, nor the one that was refused.
    pub fn trim(&mut self, running: usize, refusal: Option<Refusal>) {
        let wants_budget = refusal == Some(Refusal::NoBudget);
        if !wants_budget {
            self.budget.leave_queue();
        }
        self.tokens.keep_for(running + usize::from(wants_budget));
    }
}
