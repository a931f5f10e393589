//! The executor that takes results from the cache, and keeps those of the executor below.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use warpcc_action::{
    Action, ActionResult, Attempt, CacheResult, Claim, Contents, Digest, Error, Executor, Graph,
    Miss, Outcome, Pending, Placement, Results, is_work,
};
use warpcc_exec::Workspace;
use warpcc_exec::publish::{is_sole_name, publish, replace};

use crate::Cache;
use crate::ahead::Runs;
use crate::artifacts::{Artifact, Artifacts, Input, unshare};
use crate::backend::Kind;
use crate::cutoff::{Probes, Recorded};
use crate::entry::Entry;
use crate::files::StatCache;
use crate::key::Key;
use crate::manifest::Candidate;
use crate::observe::Recorder;
use crate::store::Blob;

/// Makes the executors that a miss goes to.
pub type Below = Arc<dyn Fn(&Arc<Workspace>) -> Box<dyn Executor> + Send + Sync>;

pub struct CachingExecutor {
    below: Below,
    inner: Box<dyn Executor>,
    cache: Arc<Cache>,
    workspace: Arc<Workspace>,
    artifacts: Artifacts,
    stat_cache: Mutex<StatCache>,
    /// A hit may leave its outputs in the cache until they are needed, at the risk of [`Error::Lost`].
    promises: bool,
    probes: Arc<Probes>,
    ahead: Runs,
}

impl Executor for CachingExecutor {
    fn inner(&self) -> Option<&dyn Executor> {
        Some(&*self.inner)
    }

    fn run(&self, action: &Action, attempt: &mut Attempt) -> Result<ActionResult, Error> {
        let Some(miss) = attempt.miss else {
            self.artifacts.forget(&self.place_inputs(action)?);
            return self.inner.run(action, attempt);
        };
        let (result, refusal) = self.run_unless_unchanged(action, attempt)?;
        Ok(self.tally_run(action, result, refusal.as_ref().unwrap_or(miss)))
    }

    fn run_ahead(&self, action: &Action, attempt: &mut Attempt) -> Option<ActionResult> {
        let usual = self.cache.usual_input(action)?;
        let others = action.inputs.iter().filter(|input| **input != usual.path);
        let others = others.map(|input| Input::of(&*self.artifacts.get(input)?).artifact(action));
        let inputs = others.collect::<Option<Vec<_>>>()?.into_iter().chain([usual]);
        action.outputs.iter().all(is_work).then_some(())?;
        let other = self.apart(inputs);
        let name = Digest::of(&other.key(action).ok()?);
        let find = || self.cache.find_entry(action, name, &mut StatCache::default(), &|_| false);
        let stale = find().err()?;
        self.cache.ask_team(action, name);
        self.cache.find_waiting(name, || find().ok()).is_none().then_some(())?;
        let _claim = self.cache.claim(name)?;
        let (result, _) = other.run_unless_unchanged(action, attempt).ok()?;
        self.ahead.insert(name, (result.clone(), stale));
        Some(result)
    }

    fn open(&self, path: &Path) -> Result<Option<Contents>, Error> {
        match self.artifacts.get(path) {
            Some(artifact) if !artifact.is_on_disk() => artifact.open(&self.cache.store),
            _ => self.inner.open(path),
        }
    }

    fn results(&self) -> Option<&dyn Results> {
        Some(self)
    }
}

impl Results for CachingExecutor {
    fn look_up(&self, action: &Action) -> Result<ActionResult, Pending> {
        if !action.is_cacheable() {
            return Err(Pending::default());
        }
        let key = self.key(action).map_err(|miss| Pending { key: None, miss: Some(miss) })?;
        let name = Digest::of(&key);
        let last = self.cache.swap_history(action, &key);
        let explain = |stale: Option<Miss>| {
            let last: Option<Key> = last.as_ref().and_then(|last| last.decode());
            // Another checkout has the very same key, and the reason says how to share its result.
            let tie = stale.clone().filter(|stale| stale.kind == Miss::TIED);
            let miss = tie.or_else(|| key.change_from(last.as_ref()?)).or(stale);
            miss.unwrap_or(Miss::plain(if last.is_some() { Miss::UNKEPT } else { Miss::FIRST }))
        };
        let deliver = |Candidate { entry, missing, .. }: &Candidate| {
            !missing.iter().any(|path| self.work_has(path.as_ref()))
                && self.restore(action, entry).is_some()
        };
        if let Some((result, stale)) = self.ahead.take(&self.cache, name, deliver) {
            return Ok(self.tally_run(action, result, &explain(stale)));
        }
        self.find(action, name).map_err(|stale| {
            // A builtin that has its inputs is done before a server could answer.
            if action.command().is_some() || self.promised(&action.inputs).next().is_some() {
                self.cache.ask_team(action, name);
            }
            Pending { key: Some(name), miss: Some(explain(stale)) }
        })
    }

    fn take(&self, action: &Action, key: Digest) -> Option<ActionResult> {
        self.find(action, key).ok()
    }

    fn is_as_usual(&self, action: &Action) -> bool {
        self.cache.usual_input(action).is_some_and(|usual| {
            self.artifacts.get(&usual.path).is_none_or(|real| real.key(action) == usual.key(action))
        })
    }

    fn refresh(&self) {
        self.stat_cache.lock().unwrap().forget();
    }

    fn claimant(&self, key: Digest) -> Option<i32> {
        let is_fetching = self.cache.awaits_team(key);
        self.cache.claimant(key).or(is_fetching.then(|| std::process::id() as i32))
    }

    fn claim(&self, key: Digest) -> Option<Claim> {
        self.cache.claim(key)
    }

    fn conclude(&self, graph: &Graph, results: &[ActionResult]) {
        self.probes.add_versions(&self.cache, graph, results, &self.artifacts);
        self.ahead.discard(&self.cache);
        self.cache.note_usual_inputs(graph, results, &self.artifacts);
    }

    fn remember(&self, graph: &Graph, results: &[ActionResult]) {
        self.cache.insert_graph(graph, results);
    }

    fn recall(&self, graph: &Graph) -> Option<Vec<ActionResult>> {
        let whole = Arc::new(self.cache.find_graph(graph, &mut self.stat_cache.lock().unwrap())?);
        let results = || graph.actions.iter().zip(&whole.entry);
        results().try_for_each(|(action, entry)| self.restore(action, entry))?;
        results().for_each(|(action, entry)| self.cache.tally(action, Ok(entry.time)));
        let result = |entry: &Entry| ActionResult {
            kept: Some(whole.clone()),
            ..self.cache.credit_team(&whole, entry.result())
        };
        Some(whole.entry.iter().map(result).collect())
    }

    fn prepare_delivery(&self, outputs: &[&Path]) {
        self.cache.store.prefetch(self.promised(outputs));
        self.cache.note_delivery(outputs);
    }

    fn cached(&self, graph: &Graph) -> Vec<bool> {
        self.visit(graph, |_, _| {})
    }

    fn revisit(&self, graph: &Graph) {
        self.visit(graph, |action, key| drop(self.cache.swap_history(action, key)));
    }
}

impl CachingExecutor {
    /// Finds each action's result without taking it.
    fn visit(&self, graph: &Graph, on_key: impl Fn(&Action, &Key)) -> Vec<bool> {
        let mut stat_cache = StatCache::default();
        let written = Artifacts::default();
        let is_cached = |action: &Action| {
            let cache = Some(&self.cache).filter(|_| action.is_cacheable())?;
            let digest = |input: &PathBuf| match written.get(input) {
                None if !is_work(input) => cache.digest(&cache.cwd.join(input)).ok(),
                artifact => artifact.map(|artifact| artifact.key(action)),
            };
            let key = cache.key(action, action.inputs.iter().map(digest).collect::<Option<_>>()?);
            on_key(action, &key);
            let work_has = |path: &Path| written.get(path).is_some_and(|it| it.blob.is_some());
            let found =
                cache.find_entry(action, Digest::of(&key), &mut stat_cache, &work_has).ok()?;
            written.add(action, &found.entry, false);
            Some(())
        };
        graph.actions.iter().map(is_cached).map(|found| found.is_some()).collect()
    }

    pub fn new(below: Below, cache: Arc<Cache>, workspace: Arc<Workspace>, promises: bool) -> Self {
        let (inner, (artifacts, stat_cache, probes, ahead)) =
            (below(&workspace), Default::default());
        Self { below, inner, cache, workspace, artifacts, stat_cache, promises, probes, ahead }
    }

    fn tally_run(&self, action: &Action, result: ActionResult, miss: &Miss) -> ActionResult {
        if result.cache == CacheResult::Hit {
            return result;
        }
        if result.outcome != Outcome::Skipped && !result.was_killed() {
            self.cache.tally(action, Err(miss));
        }
        ActionResult { cache: CacheResult::Miss(miss.reason.clone()), ..result }
    }

    /// Runs an action, or its probe alone. Also returns why the result was not kept.
    fn run_unless_unchanged(&self, action: &Action, attempt: &Attempt) -> Recorded {
        let run = |attempt: &Attempt| self.record(action, attempt);
        let beside =
            |probe: &Action, inputs, attempt: &Attempt| self.beside(probe, inputs, attempt);
        let name =
            action.cutoff.as_ref().and_then(|_| self.key(action).ok()).map(|key| Digest::of(&key));
        match name.and_then(|name| {
            self.probes.cutter(&self.cache, (action, name), &self.artifacts, &beside)
        }) {
            Some(cutter) => cutter.race(attempt, &run, |entry| self.restore(action, entry)),
            None => run(attempt),
        }
    }

    /// An executor with a work folder of its own, in which these files are promised.
    fn apart(&self, files: impl IntoIterator<Item = Artifact>) -> Self {
        let workspace = Arc::new(Workspace::new(self.workspace.settings.clone()));
        let other = Self::new(self.below.clone(), self.cache.clone(), workspace, true);
        files.into_iter().for_each(|file| other.artifacts.insert(file));
        Self { probes: self.probes.clone(), ..other }
    }

    /// Takes an action's result from the cache, or runs it in a work folder of its own.
    fn beside(
        &self,
        action: &Action,
        inputs: Vec<Artifact>,
        attempt: &Attempt,
    ) -> Option<Candidate> {
        let other = self.apart(inputs);
        let name = Digest::of(&other.key(action).ok()?);
        let found =
            || self.cache.find_entry(action, name, &mut StatCache::default(), &|_| false).ok();
        self.cache.find_waiting(name, found).or_else(|| {
            let (result, _) = other.record(action, attempt).ok()?;
            result.kept?.downcast_ref().cloned()
        })
    }

    /// Those of these work files that are still in the cache.
    fn promised(&self, paths: &[impl AsRef<Path>]) -> impl Iterator<Item = Blob> {
        let artifacts = paths.iter().filter_map(|path| self.artifacts.get(path.as_ref()));
        artifacts.filter(|artifact| !artifact.is_on_disk()).filter_map(|artifact| artifact.blob)
    }

    fn key(&self, action: &Action) -> Result<Key, Miss> {
        let digest = |input: &PathBuf| match self.artifacts.get(input) {
            Some(artifact) => Ok(artifact.key(action)),
            None => self.workspace.locate(input).map_or(Ok(None), |path| self.cache.digest(&path)),
        };
        Ok(self.cache.key(action, action.inputs.iter().map(digest).collect::<Result<_, _>>()?))
    }

    fn work_has(&self, path: &Path) -> bool {
        match self.artifacts.get(path) {
            Some(artifact) => artifact.blob.is_some(),
            None => self.workspace.locate(path).is_some_and(|path| path.exists()),
        }
    }

    /// Takes a key's result from the cache.
    fn find(&self, action: &Action, name: Digest) -> Result<ActionResult, Option<Miss>> {
        // Only the action's program knows whether it replaces a link or writes through it.
        let is_linked = |path: &PathBuf| {
            !is_work(path) && !is_sole_name(&self.workspace.settings.cwd.join(path))
        };
        if action.outputs.iter().any(is_linked) {
            return Err(Some(Miss::uncacheable("an output is a link or a device")));
        }
        let work_has = |path: &Path| self.work_has(path);
        let found: Candidate =
            self.cache.find_entry(action, name, &mut self.stat_cache.lock().unwrap(), &work_has)?;
        if action.outputs.iter().any(|output| !is_work(output)) {
            self.refresh();
        }
        let entry = Some(&found.entry).filter(|entry| entry.could_be_of(action));
        entry.and_then(|entry| self.restore(action, entry)).ok_or_else(|| {
            self.cache.store.remove(Kind::Manifest, name);
            Miss::plain(Miss::LOST)
        })?;
        self.cache.tally(action, Ok(found.entry.time));
        let result = self.cache.credit_team(&found, found.entry.result());
        Ok(ActionResult { kept: Some(Arc::new(found)), ..result })
    }

    /// Writes the outputs outside the work folder. The rest are only promised, if losing one
    /// would not repeat an action that is never cached.
    fn restore(&self, action: &Action, entry: &Entry) -> Option<()> {
        let is_promised = self.promises && self.artifacts.lists_inputs_of(action);
        let mut files = Vec::new();
        for path in entry.outputs.iter().map(|(path, _)| Path::new(path)) {
            if !is_promised || !is_work(path) {
                let artifact = Artifact::new(path, entry.output(path), action);
                files.push((artifact.open(&self.cache.store).ok()??, path));
            }
        }
        let (inside, outside): (Vec<_>, _) = files.into_iter().partition(|(_, path)| is_work(path));
        let outside =
            outside.into_iter().map(|(contents, path)| (contents, path, Placement::Overwrite));
        publish(outside.collect(), &self.workspace.settings.cwd).ok()?;
        if is_promised {
            self.artifacts.add(action, entry, false);
            return Some(());
        }
        let work = self.workspace.work().ok()?;
        self.artifacts.forget(&action.outputs);
        for output in action.outputs.iter().filter(|output| is_work(output)) {
            work.make_room(output).ok()?;
        }
        inside
            .into_iter()
            .try_for_each(|(contents, path)| replace(contents, &work.make_room(path)?))
            .ok()
    }

    /// Returns the work files that the action may change. For a barrier, that is all of them.
    fn place_inputs(&self, action: &Action) -> Result<Vec<PathBuf>, Error> {
        let (store, work) = (&self.cache.store, self.workspace.work()?);
        store.prefetch(self.promised(&action.inputs));
        let mut exposed = action.outputs.clone();
        let mut needed: Vec<_> =
            action.inputs.iter().filter_map(|path| self.artifacts.get(path)).collect();
        if action.barrier {
            needed = self.artifacts.all();
            exposed.extend(needed.iter().map(|artifact| artifact.path.clone()));
        }
        for artifact in needed {
            artifact.place(store, work)?;
            if exposed.iter().any(|path| *path == artifact.path) {
                unshare(&work.locate(&artifact.path, &self.workspace.settings.cwd))?;
            }
        }
        Ok(exposed)
    }

    /// Runs an action under watch. Also returns why its result was not kept.
    fn record(&self, action: &Action, attempt: &Attempt) -> Recorded {
        let exposed = &self.place_inputs(action)?;
        let (settings, work) = (&self.workspace.settings, self.workspace.work()?);
        let undeclared = Mutex::new(Vec::new());
        let undelivered = Mutex::new(None);
        let fetch = |path: &Path| match self
            .artifacts
            .get(path)
            .map(|artifact| artifact.place(&self.cache.store, work))
        {
            Some(Ok(())) => undeclared.lock().unwrap().push(path.to_owned()),
            Some(Err(error)) => *undelivered.lock().unwrap() = Some(error),
            None => {}
        };
        let mut recorder = Recorder::new(action, settings, &self.cache.files, work, &fetch);
        // Taken again, now that the inputs are in place and any change to them will be noticed.
        let name = self.key(action).map(|key| Digest::of(&key));
        let given = self.artifacts.slots_given(action);
        let mut watched = Attempt { miss: None, observer: Some(&mut recorder), ..*attempt };
        let mut result = self.inner.run(action, &mut watched)?;
        result.side_files = recorder.side_files();
        undelivered.lock().unwrap().take().map_or(Ok(()), Err)?;
        self.artifacts.forget(exposed);
        self.artifacts.forget(&undeclared.lock().unwrap());
        if !result.is_worth_keeping(action) {
            return Ok((result, None));
        }
        let asked = name.as_ref().ok().copied().filter(|&name| self.cache.has_asked_team(name));
        let kept = name.and_then(|name| {
            let kept = recorder
                .finish(&result.printed)
                .and_then(|found| self.cache.insert(action, name, (found, given), &result, work));
            kept.map_err(|why| Miss::uncacheable(&why))
        });
        if let (Ok(kept), Some(_)) = (&kept, given) {
            self.artifacts.add(action, &kept.entry, true);
        }
        let refusal = kept.map(|kept| result.kept = Some(Arc::new(kept))).err();
        asked.inspect(|&name| self.cache.note_team_miss(name, &mut result));
        Ok((result, refusal))
    }
}
