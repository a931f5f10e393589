//! Runs graphs over one private work folder.

mod foresight;

use std::path::{Path, PathBuf};

use crate::cache::files::Survey;
use crate::publish::{Contents, publish};
use crate::session::Session;
use crate::{
    CacheResult, Caching, Error, Event, Graph, Job, JobReport, Report, Settings, schedule,
};

/// Dropping it removes the work folder and saves the statistics, so drop it before exiting.
pub struct Engine {
    session: Session,
    /// Outlives a graph only if that was all questions, and ran nothing.
    survey: Survey,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self { session: Session::new(settings), survey: Survey::default() }
    }

    /// Runs a graph. Its jobs may use the outputs of earlier graphs, or write them again.
    pub fn run(&mut self, graph: &Graph, on_event: &mut dyn FnMut(Event)) -> Result<Report, Error> {
        let report = schedule::run(graph, &self.session, &mut self.survey, on_event);
        let is_answered = |(job, report): (&Job, &JobReport)| {
            job.caching == Caching::Probe && report.cache == CacheResult::Hit
        };
        if !report.as_ref().is_ok_and(|it| graph.jobs.iter().zip(&it.jobs).all(is_answered)) {
            self.survey.forget();
        }
        report
    }

    /// Lets [`Self::recall`] give this report, with its messages as they now are, for as long as
    /// every job would be a hit.
    pub fn remember(&self, graph: &Graph, report: &Report) {
        self.session.cache.iter().for_each(|cache| _ = cache.insert_recap(graph, report));
    }

    /// Does what [`Self::run`] would, but sooner, if the graph is remembered and nothing has changed.
    pub fn recall(&mut self, graph: &Graph) -> Option<Report> {
        // A trace shows the time of each job's look-up.
        self.session
            .settings
            .trace
            .is_none()
            .then(|| self.session.take_all(graph, &mut self.survey))?
    }

    /// The contents of a job's output, or `None` if it was not written.
    pub fn read(&mut self, artifact: &Path) -> Result<Option<Vec<u8>>, Error> {
        let bytes = self.session.open(artifact)?.map(Contents::into_bytes);
        bytes.transpose().map_err(Error::io("read", artifact))
    }

    /// Puts outputs where the user wants them, as `(artifact, destination)`: each one whole, and none
    /// until all are ready. Artifacts that were not written are passed over.
    pub fn publish(&mut self, files: &[(PathBuf, PathBuf)]) -> Result<(), Error> {
        let mut written = Vec::new();
        for (artifact, destination) in files {
            written.extend(
                self.session.open(artifact)?.map(|contents| (contents, destination.as_path())),
            );
        }
        publish(written, &self.session.settings.cwd)
    }

    /// Adds one to a named count in the cache's statistics.
    pub fn count(&mut self, name: &str) {
        self.session.cache.iter().for_each(|cache| cache.count(name));
    }
}
