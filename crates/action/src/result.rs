//! What became of each action.

use std::any::Any;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::{Action, Caching, Printed, Trip};

const SIGKILL: i32 = 9;

/// Indexes are positions in the graph.
#[derive(Debug)]
pub enum Event<'a> {
    /// Not sent for a cache hit.
    Started(usize),
    Finished(usize, &'a ActionResult),
    /// Sent a few times a second while actions run or wait.
    Tick,
}

#[derive(Clone, Debug)]
pub struct ActionResult {
    pub outcome: Outcome,
    pub printed: Printed,
    pub cache: CacheResult,
    pub time: Duration,
    /// For a hit, the time that the action took when it ran.
    pub saved: Duration,
    /// With its children's, and on whichever machine it ran.
    pub cpu_time: Duration,
    pub peak_memory: u64,
    /// The real paths of the undeclared files that a watched action made or replaced outside the
    /// work folder.
    pub side_files: Vec<PathBuf>,
    /// What an executor has to say of how it ran the action, for `--explain`.
    pub remark: Option<String>,
    /// `None` if it ran on this machine.
    pub trip: Option<Box<Trip>>,
    /// The result as the executor that keeps it has it.
    pub kept: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed(Failure),
    /// Not run, or stopped, because another action failed.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    Status(i32),
    Signal(i32),
    /// The program could not start, or a builtin gave this message.
    Message(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheResult {
    Hit,
    /// Why the action ran: `value.h changed`.
    Miss(String),
    Off,
}

impl ActionResult {
    pub fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            printed: Printed::default(),
            cache: CacheResult::Off,
            time: Duration::ZERO,
            saved: Duration::ZERO,
            cpu_time: Duration::ZERO,
            peak_memory: 0,
            side_files: Vec::new(),
            remark: None,
            trip: None,
            kept: None,
        }
    }

    pub fn failed(message: impl ToString) -> Self {
        Self::new(Outcome::Failed(Failure::Message(message.to_string())))
    }

    /// True if the action did what it was for. A probe's answer may be a refusal.
    pub fn is_result_of(&self, action: &Action) -> bool {
        match self.outcome {
            Outcome::Succeeded => true,
            Outcome::Failed(Failure::Status(_)) => action.caching == Caching::Probe,
            _ => false,
        }
    }

    /// Without a cluster's queue and transfers, which say nothing of what the action costs.
    pub fn run_time(&self) -> Duration {
        self.trip.as_ref().map_or(self.time, |trip| trip.run)
    }

    /// SIGKILL is how the kernel ends an action for its memory. A driver only tells of its child's.
    pub fn was_killed(&self) -> bool {
        match self.outcome {
            Outcome::Failed(Failure::Signal(signal)) => signal == SIGKILL,
            Outcome::Failed(Failure::Status(status)) => {
                status == 128 + SIGKILL
                    || self.says(&["Killed signal terminated program", "command: Killed"])
            }
            _ => false,
        }
    }

    /// Any failure may be the machine's, unless it is a refusal that the asker expects.
    pub fn is_worth_keeping(&self, action: &Action) -> bool {
        self.outcome == Outcome::Succeeded
            || (self.is_result_of(action) && self.says(action.refusals))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases
            .iter()
            .any(|phrase| memchr::memmem::find(&self.printed.stderr, phrase.as_bytes()).is_some())
    }
}

/// Why an action has to run.
#[derive(Clone, Debug)]
pub struct Miss {
    /// What the statistics count it as.
    pub kind: &'static str,
    pub reason: String,
}

impl Miss {
    pub const FIRST: &str = "first build";
    pub const UNKEPT: &str = "last result not kept, or evicted";
    pub const TIED: &str = "result holds another path";
    pub const LOST: &str = "entry evicted or damaged";

    pub fn plain(kind: &'static str) -> Self {
        Self { kind, reason: kind.into() }
    }

    pub fn changed(kind: &'static str, what: impl Display) -> Self {
        Self { kind, reason: format!("{what} changed") }
    }

    pub fn uncacheable(why: &str) -> Self {
        Self { kind: "not cacheable", reason: format!("not cached: {why}") }
    }

    pub fn new_file(path: &Path) -> Self {
        Self { kind: "new file", reason: format!("new file {}", path.display()) }
    }
}
