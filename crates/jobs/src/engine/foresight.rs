//! What a planner can learn before it runs a graph, and leave for the next one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Engine;
use crate::budget::Budget;
use crate::cache::Entry;
use crate::cache::files::Survey;
use crate::cache::store::Kind;
use crate::digest::Digest;
use crate::work::is_work;
use crate::{Graph, Job};

impl Engine {
    /// The cache's limit in bytes, or `None` if there is no usable cache.
    pub fn cache_size(&self) -> Option<u64> {
        self.session.cache.as_ref()?;
        self.session.settings.cache.as_ref().map(|cache| cache.max_size)
    }

    /// How many jobs can make progress at once.
    pub fn cores(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.session.settings.jobs.map_or(cores, |jobs| jobs.min(cores))
    }

    /// Whether another process is running jobs on the same budget, or waiting to.
    pub fn others_are_running(&self) -> bool {
        Budget::open(&self.session.settings, 1).is_ok_and(|budget| budget.is_in_use())
    }

    /// A value kept in the cache, which may lose it at any time.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.session.cache.as_ref()?.store.read(Kind::Note, Digest::of(&name))
    }

    pub fn set_note(&self, name: &str, value: &impl Serialize) {
        if let Some(cache) = &self.session.cache {
            cache.store.write(Kind::Note, Digest::of(&name), value);
        }
    }

    /// For each job, whether it and the jobs that it waits for are in the cache. Nothing is counted.
    pub fn cached(&self, graph: &Graph) -> Vec<bool> {
        let mut survey = Survey::default();
        let mut written: HashMap<PathBuf, Option<Digest>> = HashMap::new();
        let is_cached = |job: &Job| {
            let cache = self.session.cache.as_ref().filter(|_| job.is_cacheable())?;
            let digest = |input: &PathBuf| match written.get(input) {
                None if !is_work(input) => {
                    cache.digest(&self.session.settings.cwd.join(input)).ok()
                }
                digest => digest.copied(),
            };
            let key = cache.key(job, job.inputs.iter().map(digest).collect::<Option<_>>()?).ok()?;
            let work_has = |path: &Path| written.get(path).is_some_and(Option::is_some);
            let entry: Entry =
                cache.find(job, Digest::of(&key), &mut survey, &work_has).ok()?.entry;
            written.extend(job.outputs.iter().map(|path| (path.clone(), None)));
            written
                .extend(entry.outputs.iter().map(|(path, blob)| (path.into(), Some(blob.digest))));
            Some(())
        };
        graph.jobs.iter().map(is_cached).map(|found| found.is_some()).collect()
    }
}
