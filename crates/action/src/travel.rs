//! What it takes for an action to run on another machine.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

/// Ways to guess which files an action will read, which are sent with it. A wrong guess costs time
/// and nothing else, since the run is watched, and stands only if it saw what it would see here.
#[derive(Clone, Debug, Default)]
pub struct Portable {
    pub first: Vec<Guess>,
    /// Added for a second try.
    pub second: Vec<Guess>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Guess {
    /// What the action's program reads with these arguments, which is the same for every source.
    Tool(Vec<OsString>),
    /// What it reads with these. Actions that have the same guess share one run.
    Run(Vec<OsString>),
    /// The files that the directives in its inputs name.
    Named,
    /// Those of these words that name a file.
    Words(Vec<OsString>),
}

/// Where an executor would have an action run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Home,
    /// Here if a core is idle.
    Either,
    Away,
}

/// An action that is sent away starts with no core, memory or token of make's. It asks for them
/// before any work that it does here.
pub trait Away: Sync {
    /// `None` leaves the queue, and gives them back.
    fn set_need(&self, need: Option<Need>);

    /// Waits this long at most.
    fn has_core(&self, patience: Duration) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// In its turn.
    Core,
    /// Only if one is idle now.
    IdleCore,
}

/// How an action fared on another machine.
#[derive(Clone, Debug, Default)]
pub struct Trip {
    /// Empty if the server does not tell.
    pub worker: String,
    /// The result came from the server's action cache, and `run` is what it took then.
    pub is_cached: bool,
    pub queue: Duration,
    /// All that is neither the queue nor the run: hashing, sending, staging and fetching.
    pub transfer: Duration,
    pub run: Duration,
    /// In bytes.
    pub sent: u64,
    pub received: u64,
}

impl fmt::Display for Trip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [queue, transfer, run] =
            [self.queue, self.transfer, self.run].map(|it| it.as_secs_f64());
        let [sent, received] = [self.sent, self.received].map(|bytes| bytes.div_ceil(1000));
        let bytes = format!("{sent} kB up, {received} kB down");
        if self.is_cached {
            return write!(f, "from the cluster's cache: transfer {transfer:.2} s ({bytes})");
        }
        let worker: String = self.worker.chars().filter(|it| !it.is_control()).collect();
        let worker = if worker.is_empty() { worker } else { format!(" ({worker})") };
        write!(f, "on the cluster{worker}: queue {queue:.2} s, ")?;
        write!(f, "transfer {transfer:.2} s ({bytes}), run {run:.2} s")
    }
}
