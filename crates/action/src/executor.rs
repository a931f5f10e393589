//! What turns an action into a result.

use std::path::Path;
use std::time::Duration;

use crate::{
    Action, ActionResult, Away, Contents, Digest, Error, Graph, Miss, Observer, Site, Stopper,
};

/// Executors stack. What one leaves out is passed to the one [below](Self::inner).
pub trait Executor: Send + Sync {
    fn inner(&self) -> Option<&dyn Executor>;

    /// Called on a thread of the action's own, once the budget has room for it.
    fn run(&self, action: &Action, attempt: &mut Attempt) -> Result<ActionResult, Error>;

    /// Runs an action on the last value of its [usual input](Action::usual_input), and leaves the work
    /// folder alone. Its look-up gives that result, if the input turns out to be the same.
    fn run_ahead(&self, action: &Action, attempt: &mut Attempt) -> Option<ActionResult> {
        self.inner()?.run_ahead(action, attempt)
    }

    /// The memory to set aside for an action, given what it took last time.
    fn memory(&self, action: &Action, usual: u64) -> u64 {
        self.inner().map_or(usual, |inner| inner.memory(action, usual))
    }

    /// Where to run an action that is expected to take this long.
    fn site(&self, action: &Action, time: Duration) -> Site {
        self.inner().map_or(Site::Home, |inner| inner.site(action, time))
    }

    /// An output, or `None` if it was not written.
    fn open(&self, path: &Path) -> Result<Option<Contents>, Error> {
        self.inner().map_or(Ok(None), |inner| inner.open(path))
    }

    /// The topmost executor that has results without running anything.
    fn results(&self) -> Option<&dyn Results> {
        self.inner()?.results()
    }
}

/// Results that are there already, or that another process is making. No method starts a process.
pub trait Results {
    /// A hit's outputs count as written.
    fn look_up(&self, action: &Action) -> Result<ActionResult, Pending>;

    /// Looks again, for an action that has had to wait.
    fn take(&self, action: &Action, key: Digest) -> Option<ActionResult>;

    /// Whether the action's usual input has a last value, which it has not been written to differ from.
    fn is_as_usual(&self, action: &Action) -> bool;

    /// Files may have changed since the last look-up.
    fn refresh(&self);

    /// The process that is making this key's result. It is this one while that is being fetched.
    fn claimant(&self, key: Digest) -> Option<i32>;

    /// `None` if another process has the claim.
    fn claim(&self, key: Digest) -> Option<Claim>;

    /// A graph has run, as far as it could.
    fn conclude(&self, graph: &Graph, results: &[ActionResult]);

    /// Lets [`Self::recall`] give these results for as long as every action would be a hit.
    fn remember(&self, graph: &Graph, results: &[ActionResult]);

    /// Looks up a whole graph at once.
    fn recall(&self, graph: &Graph) -> Option<Vec<ActionResult>>;

    /// These outputs are about to be opened, for the user.
    fn prepare_delivery(&self, outputs: &[&Path]);

    /// For each action, whether it and those that it waits for would be hits. Nothing is counted.
    fn cached(&self, graph: &Graph) -> Vec<bool>;

    /// Makes a recalled graph's results the last ones, which the next miss is explained against.
    fn revisit(&self, _graph: &Graph) {}
}

/// An action that has to run.
#[derive(Default)]
pub struct Pending {
    pub key: Option<Digest>,
    /// `None` if its result is not to be kept.
    pub miss: Option<Miss>,
}

/// Until it is dropped, tells other processes that this one is making a key's result.
pub type Claim = Box<dyn Send>;

/// One run of one action.
pub struct Attempt<'a> {
    pub miss: Option<&'a Miss>,
    pub stopper: &'a Stopper,
    /// Set if the action is to run on another machine.
    pub away: Option<&'a dyn Away>,
    /// A second core, for work that is worth doing only if that is idle.
    pub spare: Option<&'a dyn Away>,
    /// Set by an executor above that wants to know what the action reads.
    pub observer: Option<&'a mut dyn Observer>,
}
