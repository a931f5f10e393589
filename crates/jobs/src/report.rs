//! What became of each job.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::cache::Candidate;
use crate::{Caching, Job, Printed};

/// Indexes are positions in the graph.
#[derive(Debug)]
pub enum Event<'a> {
    /// Not sent for a cache hit.
    Started(usize),
    Finished(usize, &'a JobReport),
    /// Sent a few times a second while jobs run or wait.
    Tick,
}

/// One report per job, in the graph's order.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub jobs: Vec<JobReport>,
}

#[derive(Clone, Debug)]
pub struct JobReport {
    pub outcome: Outcome,
    pub printed: Printed,
    pub cache: CacheResult,
    pub time: Duration,
    pub peak_memory: u64,
    /// The real paths of the undeclared files that a watched job made or replaced outside the work folder.
    pub side_files: Vec<PathBuf>,
    /// The result as the cache has it.
    pub(crate) kept: Option<Arc<Candidate>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed(Failure),
    /// Not run, or stopped, because another job failed.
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
    /// Why the job ran: `value.h changed`.
    Miss(String),
    Off,
}

impl JobReport {
    pub(crate) fn new(outcome: Outcome) -> Self {
        Self {
            outcome,
            printed: Printed::default(),
            cache: CacheResult::Off,
            time: Duration::ZERO,
            peak_memory: 0,
            side_files: Vec::new(),
            kept: None,
        }
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self::new(Outcome::Failed(Failure::Message(message.to_string())))
    }

    /// True if the job did what it was for. A probe's answer may be a refusal.
    pub(crate) fn is_result_of(&self, job: &Job) -> bool {
        match self.outcome {
            Outcome::Succeeded => true,
            Outcome::Failed(Failure::Status(_)) => job.caching == Caching::Probe,
            _ => false,
        }
    }

    /// SIGKILL is how the kernel ends a job for its memory. A driver only tells of its child's.
    pub(crate) fn was_killed(&self) -> bool {
        match self.outcome {
            Outcome::Failed(Failure::Signal(signal)) => signal == libc::SIGKILL,
            Outcome::Failed(Failure::Status(status)) => {
                status == 128 + libc::SIGKILL
                    || self.says(&["Killed signal terminated program", "command: Killed"])
            }
            _ => false,
        }
    }

    /// Any failure may be the machine's, unless it is a refusal that the asker expects.
    pub(crate) fn is_worth_keeping(&self, job: &Job) -> bool {
        self.outcome == Outcome::Succeeded || (self.is_result_of(job) && self.says(job.refusals))
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases
            .iter()
            .any(|phrase| memchr::memmem::find(&self.printed.stderr, phrase.as_bytes()).is_some())
    }
}
