//! Runs graphs over one private work folder.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpcc_action::{
    Action, ActionResult, CacheResult, Caching, Contents, Error, Event, Executor, Graph, Outcome,
    Placement, Site,
};
use warpcc_cache::Cache;
use warpcc_exec::budget::MachineBudget;
use warpcc_exec::publish::publish;
use warpcc_exec::{Settings, Workspace, schedule, signals};

use crate::cluster::Cluster;
use crate::stack;

/// Dropping it removes the work folder and saves the statistics, so drop it before exiting.
pub struct Engine {
    executor: Box<dyn Executor>,
    cluster: Option<Arc<Cluster>>,
    workspace: Arc<Workspace>,
    /// Dropped after the work folder, so that a signal can end its wait for uploads.
    cache: Option<Arc<Cache>>,
    /// The graphs that have written files, and which of their actions succeeded.
    finished: Vec<(Graph, Vec<bool>)>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        signals::survive_size_limit();
        let (cache, workspace) = (stack::cache(&settings), Arc::new(Workspace::new(settings)));
        let cluster = Cluster::of(&workspace.settings).map(Arc::new);
        let executor = stack::executor(&workspace, cache.as_ref(), cluster.as_ref(), true);
        Self { executor, cache, cluster, workspace, finished: Vec::new() }
    }

    /// Runs a graph. Its actions may use the outputs of earlier graphs, or write them again.
    pub fn run(
        &mut self,
        graph: &Graph,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<Vec<ActionResult>, Error> {
        let result = self
            .despite_loss(|this| schedule::run(graph, &*this.executor, &this.workspace, on_event));
        if let Ok(result) = &result {
            self.finish(graph, result);
            self.executor.results().inspect(|results| results.conclude(graph, result));
        }
        let is_answered = |(action, result): (&Action, &ActionResult)| {
            action.caching == Caching::Probe && result.cache == CacheResult::Hit
        };
        // What was seen of the files outlives only a graph of questions that ran nothing.
        if !result.as_ref().is_ok_and(|it| graph.actions.iter().zip(it).all(is_answered)) {
            self.refresh();
        }
        result
    }

    fn refresh(&self) {
        self.executor.results().inspect(|results| results.refresh());
    }

    /// Forgets every work file. From now on a hit delivers its outputs at once, so none can be lost.
    fn start_over(&mut self) {
        self.workspace = Arc::new(Workspace::new(self.workspace.settings.clone()));
        self.executor =
            stack::executor(&self.workspace, self.cache.as_ref(), self.cluster.as_ref(), false);
        self.cache.iter().for_each(|cache| cache.retract_hits());
    }

    fn finish(&mut self, graph: &Graph, result: &[ActionResult]) {
        if graph.actions.iter().any(|action| !action.outputs.is_empty()) {
            let succeeded = result.iter().map(|result| result.outcome == Outcome::Succeeded);
            self.finished.push((graph.clone(), succeeded.collect()));
        }
    }

    /// A lost output may come out differently when it is made again, and then nothing that was made
    /// from the old one fits it. So every graph starts over, and each action is keyed by what is there.
    fn despite_loss<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match attempt(self) {
            Err(Error::Lost) => self.start_over(),
            result => return result,
        }
        self.refresh();
        for (graph, succeeded) in &self.finished {
            self.cache.iter().for_each(|cache| cache.remove_graph(graph));
            let again = schedule::run(graph, &*self.executor, &self.workspace, &mut |_| {})?;
            self.refresh();
            for ((action, result), &succeeded) in graph.actions.iter().zip(again).zip(succeeded) {
                if succeeded && matches!(result.outcome, Outcome::Failed(_)) {
                    let doing =
                        format!("{} failed when it ran again for {}", action.stage, action.subject);
                    let said = String::from_utf8_lossy(&result.printed.stderr);
                    return Err(Error::Io { doing, source: io::Error::other(said.trim_end()) });
                }
            }
        }
        attempt(self)
    }

    /// Lets [`Self::recall`] give these results, with their messages as they now are, for as long as
    /// every action would be a hit.
    pub fn remember(&self, graph: &Graph, result: &[ActionResult]) {
        self.executor.results().inspect(|results| results.remember(graph, result));
    }

    /// Does what [`Self::run`] would, but sooner, if the graph is remembered and nothing has changed.
    pub fn recall(&mut self, graph: &Graph) -> Option<Vec<ActionResult>> {
        // A trace shows the time of each action's look-up.
        if self.workspace.settings.trace.is_some() {
            return None;
        }
        let result = self.executor.results()?.recall(graph)?;
        self.finish(graph, &result);
        Some(result)
    }

    /// The contents of an action's output, or `None` if it was not written.
    pub fn read(&mut self, artifact: &Path) -> Result<Option<Vec<u8>>, Error> {
        let bytes =
            self.despite_loss(|this| this.executor.open(artifact))?.map(Contents::into_bytes);
        bytes.transpose().map_err(Error::io("read", artifact))
    }

    /// As [`Self::read`], for text that may name the work folder.
    pub fn read_scrubbed(&mut self, artifact: &Path) -> Result<Option<Vec<u8>>, Error> {
        let Some(text) = self.read(artifact)? else { return Ok(None) };
        Ok(Some(self.workspace.work()?.scrub(&text)))
    }

    /// Puts outputs where the user wants them, as `(artifact, destination)`: each one whole, and none
    /// until all are ready. Artifacts that were not written are passed over.
    pub fn publish(&mut self, files: &[(PathBuf, PathBuf)]) -> Result<(), Error> {
        let artifacts: Vec<&Path> = files.iter().map(|(artifact, _)| artifact.as_path()).collect();
        let written = self.despite_loss(|this| {
            this.executor.results().inspect(|results| results.prepare_delivery(&artifacts));
            let mut written = Vec::new();
            for (artifact, destination) in files {
                if let Some(contents) = this.executor.open(artifact)? {
                    written.push((contents, destination.as_path(), this.placement(artifact)));
                }
            }
            Ok(written)
        })?;
        publish(written, &self.workspace.settings.cwd)
    }

    fn placement(&self, artifact: &PathBuf) -> Placement {
        let mut actions = self.finished.iter().flat_map(|(graph, _)| &graph.actions);
        let writer = actions.rfind(|action| action.outputs.contains(artifact));
        writer.map_or(Placement::Overwrite, |action| action.placement)
    }

    /// `None` if there is no usable cache.
    pub fn cache(&self) -> Option<&Cache> {
        self.cache.as_deref()
    }

    /// For each action, whether it and those that it waits for would be hits.
    pub fn cached(&self, graph: &Graph) -> Vec<bool> {
        let cached = self.executor.results().map(|results| results.cached(graph));
        cached.unwrap_or_else(|| vec![false; graph.actions.len()])
    }

    /// Makes a recalled graph's results the last ones, which the next miss is explained against.
    pub fn revisit(&self, graph: &Graph) {
        self.executor.results().inspect(|results| results.revisit(graph));
    }

    /// Where the actions that could run on a cluster will.
    pub fn site(&self) -> Site {
        self.cluster.as_ref().map_or(Site::Home, |cluster| cluster.site())
    }

    /// How many actions can make progress at once.
    pub fn cores(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.workspace.settings.jobs.map_or(cores, |actions| actions.min(cores))
    }

    /// Whether another process is running actions on the same budget, or waiting to.
    pub fn others_are_running(&self) -> bool {
        MachineBudget::open(&self.workspace.settings, 1).is_ok_and(|budget| budget.is_in_use())
    }
}
