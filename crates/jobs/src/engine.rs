//! Runs graphs over one private work folder.

mod foresight;

use std::io;
use std::path::{Path, PathBuf};

use crate::cache::files::Survey;
use crate::publish::{Contents, publish};
use crate::session::Session;
use crate::{
    CacheResult, Caching, Error, Event, Graph, Job, JobReport, Outcome, Placement, Report,
    Settings, schedule, signals,
};

/// Dropping it removes the work folder and saves the statistics, so drop it before exiting.
pub struct Engine {
    session: Session,
    /// Outlives a graph only if that was all questions, and ran nothing.
    survey: Survey,
    /// The graphs that have written files, and which of their jobs succeeded.
    finished: Vec<(Graph, Vec<bool>)>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        signals::survive_size_limit();
        Self { session: Session::new(settings), survey: Survey::default(), finished: Vec::new() }
    }

    /// Runs a graph. Its jobs may use the outputs of earlier graphs, or write them again.
    pub fn run(&mut self, graph: &Graph, on_event: &mut dyn FnMut(Event)) -> Result<Report, Error> {
        let report = self
            .despite_loss(|this| schedule::run(graph, &this.session, &mut this.survey, on_event));
        report.iter().for_each(|report| self.finish(graph, report));
        let is_answered = |(job, report): (&Job, &JobReport)| {
            job.caching == Caching::Probe && report.cache == CacheResult::Hit
        };
        if !report.as_ref().is_ok_and(|it| graph.jobs.iter().zip(&it.jobs).all(is_answered)) {
            self.survey.forget();
        }
        report
    }

    fn finish(&mut self, graph: &Graph, report: &Report) {
        if graph.jobs.iter().any(|job| !job.outputs.is_empty()) {
            let succeeded = report.jobs.iter().map(|job| job.outcome == Outcome::Succeeded);
            self.finished.push((graph.clone(), succeeded.collect()));
        }
    }

    /// A lost output may come out differently when it is made again, and then nothing that was made
    /// from the old one fits it. So every graph starts over, and each job is keyed by what is there.
    fn despite_loss<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        match attempt(self) {
            Err(Error::Lost) => self.session.start_over(),
            result => return result,
        }
        self.survey.forget();
        for (graph, succeeded) in &self.finished {
            self.session.cache.iter().for_each(|cache| cache.remove_recap(graph));
            let again = schedule::run(graph, &self.session, &mut self.survey, &mut |_| {})?;
            self.survey.forget();
            for ((job, report), &succeeded) in graph.jobs.iter().zip(again.jobs).zip(succeeded) {
                if succeeded && matches!(report.outcome, Outcome::Failed(_)) {
                    let doing =
                        format!("{} failed when it ran again for {}", job.stage, job.subject);
                    let said = String::from_utf8_lossy(&report.printed.stderr);
                    return Err(Error::Io { doing, source: io::Error::other(said.trim_end()) });
                }
            }
        }
        attempt(self)
    }

    /// Lets [`Self::recall`] give this report, with its messages as they now are, for as long as
    /// every job would be a hit.
    pub fn remember(&self, graph: &Graph, report: &Report) {
        self.session.cache.iter().for_each(|cache| _ = cache.insert_recap(graph, report));
    }

    /// Does what [`Self::run`] would, but sooner, if the graph is remembered and nothing has changed.
    pub fn recall(&mut self, graph: &Graph) -> Option<Report> {
        // A trace shows the time of each job's look-up.
        if self.session.settings.trace.is_some() {
            return None;
        }
        let report = self.session.take_all(graph, &mut self.survey)?;
        self.finish(graph, &report);
        Some(report)
    }

    /// The contents of a job's output, or `None` if it was not written.
    pub fn read(&mut self, artifact: &Path) -> Result<Option<Vec<u8>>, Error> {
        let bytes =
            self.despite_loss(|this| this.session.open(artifact))?.map(Contents::into_bytes);
        bytes.transpose().map_err(Error::io("read", artifact))
    }

    /// As [`Self::read`], for text that may name the work folder.
    pub fn read_scrubbed(&mut self, artifact: &Path) -> Result<Option<Vec<u8>>, Error> {
        let Some(text) = self.read(artifact)? else { return Ok(None) };
        Ok(Some(self.session.work()?.scrub(&text)))
    }

    /// Puts outputs where the user wants them, as `(artifact, destination)`: each one whole, and none
    /// until all are ready. Artifacts that were not written are passed over.
    pub fn publish(&mut self, files: &[(PathBuf, PathBuf)]) -> Result<(), Error> {
        let written = self.despite_loss(|this| {
            let mut written = Vec::new();
            for (artifact, destination) in files {
                if let Some(contents) = this.session.open(artifact)? {
                    written.push((contents, destination.as_path(), this.placement(artifact)));
                }
            }
            Ok(written)
        })?;
        publish(written, &self.session.settings.cwd)
    }

    fn placement(&self, artifact: &PathBuf) -> Placement {
        let mut jobs = self.finished.iter().flat_map(|(graph, _)| &graph.jobs);
        let writer = jobs.rfind(|job| job.outputs.contains(artifact));
        writer.map_or(Placement::Overwrite, |job| job.placement)
    }

    /// Adds one to a named count in the cache's statistics.
    pub fn count(&mut self, name: &str) {
        self.session.cache.iter().for_each(|cache| cache.count(name));
    }
}
