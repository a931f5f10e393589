//! What the jobs of one engine share, and one job's way through the cache.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::artifacts::{Artifacts, unshare};
use crate::cache::files::Survey;
use crate::cache::miss::Miss;
use crate::cache::store::{Kind, Store};
use crate::cache::{Cache, Candidate, Entry, Key};
use crate::digest::Digest;
use crate::execute::Execution;
use crate::observe::Recorder;
use crate::publish::{Contents, is_sole_name, publish};
use crate::sys::child::Stopper;
use crate::work::{WorkFolder, is_work};
use crate::{CacheResult, Error, Graph, Job, JobReport, Outcome, Placement, Report, Settings};

pub struct Session {
    pub settings: Settings,
    pub cache: Option<Cache>,
    artifacts: Artifacts,
    work: OnceLock<WorkFolder>,
    /// A hit may leave its outputs in the cache until they are needed.
    promises: bool,
}

pub enum Lookup {
    Hit(JobReport),
    /// The name is that of the job's key, if it has one.
    Run {
        name: Option<Digest>,
        miss: Option<Miss>,
    },
}

impl Session {
    pub fn new(settings: Settings) -> Self {
        let cache = Cache::open(&settings);
        let (artifacts, work) = Default::default();
        Self { settings, cache, artifacts, work, promises: true }
    }

    /// Forgets every work file. From now on a hit delivers its outputs at once, so none can be lost.
    pub fn start_over(&mut self) {
        (self.artifacts, self.work) = Default::default();
        self.promises = false;
        self.cache.iter().for_each(Cache::retract_hits);
    }

    pub fn work(&self) -> Result<&WorkFolder, Error> {
        if let Some(work) = self.work.get() {
            return Ok(work);
        }
        let work = WorkFolder::create(&self.settings.temp_dir)?;
        Ok(self.work.get_or_init(|| work))
    }

    /// Makes the work folder, from which point a signal waits for it to be removed.
    pub fn prepare(&self) -> Result<(), Error> {
        self.work().map(drop)
    }

    /// `None` for a work file while there is no work folder.
    fn locate(&self, path: &Path) -> Option<PathBuf> {
        match self.work.get() {
            Some(work) => Some(work.locate(path, &self.settings.cwd)),
            None => (!is_work(path)).then(|| self.settings.cwd.join(path)),
        }
    }

    pub fn open(&self, path: &Path) -> Result<Option<Contents>, Error> {
        match (&self.cache, self.artifacts.get(path)) {
            (Some(cache), Some(artifact)) if !artifact.is_on_disk() => artifact.open(&cache.store),
            _ => {
                let contents = self.locate(path).map_or(Ok(None), |path| Contents::open(&path));
                contents.map_err(Error::io("read", path))
            }
        }
    }

    fn key(&self, cache: &Cache, job: &Job) -> Result<Key, Miss> {
        let digest = |input: &PathBuf| match self.artifacts.get(input) {
            Some(artifact) => Ok(artifact.blob.map(|blob| blob.digest)),
            None => self.locate(input).map_or(Ok(None), |path| cache.digest(&path)),
        };
        cache.key(job, job.inputs.iter().map(digest).collect::<Result<_, _>>()?)
    }

    pub fn look_up(&self, job: &Job, survey: &mut Survey) -> Lookup {
        let Some(cache) = self.cache.as_ref().filter(|_| job.is_cacheable()) else {
            return Lookup::Run { name: None, miss: None };
        };
        let key = match self.key(cache, job) {
            Ok(key) => key,
            Err(miss) => return Lookup::Run { name: None, miss: Some(miss) },
        };
        let name = Digest::of(&key);
        let last = cache.swap_history(job, &key);
        let stale = match self.take(job, name, survey) {
            Ok(report) => return Lookup::Hit(report),
            Err(stale) => stale,
        };
        let last: Option<Key> = last.and_then(|last| last.decode());
        let miss = last.as_ref().and_then(|last| key.change_from(last)).or(stale);
        let unexplained = if last.is_some() { Miss::UNKEPT } else { Miss::FIRST };
        Lookup::Run { name: Some(name), miss: miss.or(Some(Miss::plain(unexplained))) }
    }

    /// Takes a key's result from the cache.
    pub fn take(
        &self,
        job: &Job,
        name: Digest,
        survey: &mut Survey,
    ) -> Result<JobReport, Option<Miss>> {
        let cache = self.cache.as_ref().ok_or(None)?;
        // Only the job's program knows whether it replaces a link or writes through it.
        let is_linked =
            |path: &PathBuf| !is_work(path) && !is_sole_name(&self.settings.cwd.join(path));
        if job.outputs.iter().any(is_linked) {
            return Err(Some(Miss::uncacheable("an output is a link or a device")));
        }
        let work_has = |path: &Path| match self.artifacts.get(path) {
            Some(artifact) => artifact.blob.is_some(),
            None => self.locate(path).is_some_and(|path| path.exists()),
        };
        let found: Candidate = cache.find(job, name, survey, &work_has)?;
        if job.outputs.iter().any(|output| !is_work(output)) {
            survey.forget();
        }
        self.restore(cache, job, &found.entry).ok_or_else(|| {
            cache.store.remove(Kind::Manifest, name);
            Miss::plain(Miss::LOST)
        })?;
        cache.tally(job, Ok(found.entry.time));
        let report = found.entry.report();
        Ok(JobReport { kept: Some(found.into()), ..report })
    }

    /// Takes the results of all of a graph's jobs from the cache at once.
    pub fn take_all(&self, graph: &Graph, survey: &mut Survey) -> Option<Report> {
        let cache = self.cache.as_ref()?;
        let entries = cache.find_recap(graph, survey)?;
        let results = || graph.jobs.iter().zip(&entries);
        results().try_for_each(|(job, entry)| self.restore(cache, job, entry))?;
        results().for_each(|(job, entry)| cache.tally(job, Ok(entry.time)));
        Some(Report { jobs: entries.iter().map(Entry::report).collect() })
    }

    /// Writes the outputs outside the work folder. The rest are only promised, if losing one
    /// would not repeat a job that is never cached.
    fn restore(&self, cache: &Cache, job: &Job, entry: &Entry) -> Option<()> {
        let is_promised = self.promises && self.artifacts.lists_inputs_of(job);
        let mut files = Vec::new();
        for (path, blob) in &entry.outputs {
            if !is_promised || !is_work(path) {
                files.push((cache.store.load(blob)?, Path::new(path)));
            }
        }
        let (inside, outside): (Vec<_>, _) = files.into_iter().partition(|(_, path)| is_work(path));
        let outside =
            outside.into_iter().map(|(contents, path)| (contents, path, Placement::Overwrite));
        publish(outside.collect(), &self.settings.cwd).ok()?;
        if is_promised {
            self.artifacts.add(job, &entry.outputs, false);
            return Some(());
        }
        let work = self.work().ok()?;
        self.artifacts.forget(&job.outputs);
        for output in job.outputs.iter().filter(|output| is_work(output)) {
            work.make_room(output).ok()?;
        }
        inside
            .into_iter()
            .try_for_each(|(contents, path)| contents.replace(&work.make_room(path)?))
            .ok()
    }

    /// Runs a job, and keeps its result if it missed the cache.
    pub fn run(
        &self,
        job: &Job,
        miss: Option<&Miss>,
        stopper: &Stopper,
    ) -> Result<JobReport, Error> {
        let work = self.work()?;
        let execution = Execution { job, settings: &self.settings, work, stopper };
        let Some(cache) = &self.cache else { return execution.run(None) };
        let exposed = self.place_inputs(job, &cache.store, work)?;
        let Some(miss) = miss else {
            self.artifacts.forget(&exposed);
            return execution.run(None);
        };
        let (mut report, refusal) = self.record(cache, &execution, &exposed)?;
        let miss = refusal.as_ref().unwrap_or(miss);
        if report.outcome != Outcome::Skipped && !report.was_killed() {
            cache.tally(job, Err(miss));
        }
        report.cache = CacheResult::Miss(miss.reason.clone());
        Ok(report)
    }

    /// Returns the work files that the job may change. For a barrier, that is all of them.
    fn place_inputs(
        &self,
        job: &Job,
        store: &Store,
        work: &WorkFolder,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut exposed = job.outputs.clone();
        let mut needed: Vec<_> =
            job.inputs.iter().filter_map(|path| self.artifacts.get(path)).collect();
        if job.barrier {
            needed = self.artifacts.all();
            exposed.extend(needed.iter().map(|artifact| artifact.path.clone()));
        }
        for artifact in needed {
            artifact.place(store, work)?;
            if exposed.iter().any(|path| *path == artifact.path) {
                unshare(&work.locate(&artifact.path, &self.settings.cwd))?;
            }
        }
        Ok(exposed)
    }

    /// Runs a job under watch. Also returns why its result was not kept.
    fn record(
        &self,
        cache: &Cache,
        execution: &Execution,
        exposed: &[PathBuf],
    ) -> Result<(JobReport, Option<Miss>), Error> {
        let Execution { job, settings, work, .. } = *execution;
        let undeclared = std::sync::Mutex::new(Vec::new());
        let undelivered = std::sync::Mutex::new(None);
        let fetch = |path: &Path| match self
            .artifacts
            .get(path)
            .map(|artifact| artifact.place(&cache.store, work))
        {
            Some(Ok(())) => undeclared.lock().unwrap().push(path.to_owned()),
            Some(Err(error)) => *undelivered.lock().unwrap() = Some(error),
            None => {}
        };
        let mut recorder = Recorder::new(job, settings, &cache.files, work, &fetch);
        // Taken again, now that the inputs are in place and any change to them will be noticed.
        let name = self.key(cache, job).map(|key| Digest::of(&key));
        let is_listed = self.artifacts.lists_inputs_of(job);
        let mut report = execution.run(Some(&mut recorder))?;
        undelivered.lock().unwrap().take().map_or(Ok(()), Err)?;
        self.artifacts.forget(exposed);
        self.artifacts.forget(&undeclared.lock().unwrap());
        if !report.is_worth_keeping(job) {
            return Ok((report, None));
        }
        let kept = name.and_then(|name| {
            let kept =
                recorder.finish().and_then(|found| cache.insert(job, name, found, &report, work));
            kept.map_err(|why| Miss::uncacheable(&why))
        });
        if let (Ok(kept), true) = (&kept, is_listed) {
            self.artifacts.add(job, &kept.entry.outputs, true);
        }
        let refusal = kept.map(|kept| report.kept = Some(kept.into())).err();
        Ok((report, refusal))
    }
}
