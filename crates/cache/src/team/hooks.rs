//! Where the cache turns to the team: after a miss, and after it has stored a result.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpcc_action::{Action, ActionResult, Caching, Digest, Miss};

use super::exchange::NewGraph;
use super::pack::Outline;
use crate::Cache;
use crate::blob::Blob;
use crate::entry::Entry;
use crate::files::StatCache;
use crate::manifest::{Candidate, Fit};
use crate::record::{records, seal, unseal};

/// More than a pack and a manifest hold together.
const MOST_TRIED: usize = 32;

/// A probe's answer is about this machine, and a dry run is a list of commands to run on it. A
/// precompiled header is sooner made than moved.
fn is_shared(action: &Action) -> bool {
    action.caching != Caching::Probe && !action.is_precompiled_header
}

impl Cache {
    /// Says which compile this is, so that its first miss can fetch all that the team has of it.
    pub fn outline_compile(&self, program: &Path, args: &[OsString], sources: &[&Path]) {
        if let Some(team) = self.store.team.as_ref().filter(|_| !sources.is_empty()) {
            let sources: Vec<PathBuf> = sources.iter().map(|path| self.cwd.join(path)).collect();
            let _ =
                team.outline.set(Outline { program: program.into(), args: args.into(), sources });
        }
    }

    /// What teammates' planners chose for this compile, newest first. It may wait for the server.
    pub fn team_choices(&self) -> Vec<Vec<u8>> {
        let pack = self.store.team.as_ref().and_then(|team| team.wait_for_pack());
        let mut all = Vec::new();
        for graph in pack.iter().flat_map(|(_, pack)| &pack.graphs) {
            all.extend((!all.contains(&graph.choices)).then(|| graph.choices.clone()));
        }
        all
    }

    /// Goes to the team with the graph that is remembered next.
    pub fn set_choices(&self, choices: &[u8]) {
        self.store.team.as_ref().inspect(|team| *team.choices.lock().unwrap() = choices.into());
    }

    /// After a miss. It does not wait: once the answer is in, `find` tries it too.
    pub(crate) fn ask_team(&self, action: &Action, name: Digest) {
        match &self.store.team {
            Some(team) if is_shared(action) => team.ask(name),
            Some(team) => _ = team.ask_for_pack(),
            None => {}
        }
    }

    pub(crate) fn has_asked_team(&self, name: Digest) -> bool {
        self.store.team.as_ref().is_some_and(|team| team.has_answered(name).is_some())
    }

    pub(crate) fn awaits_team(&self, name: Digest) -> bool {
        self.store.team.as_ref().is_some_and(|team| team.has_answered(name) == Some(false))
    }

    /// Tries `find` here, then with the compile's pack, then with the team's manifest of this name.
    pub(crate) fn find_waiting<T>(
        &self,
        name: Digest,
        mut find: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        find().or_else(|| {
            let team = self.store.team.as_ref()?;
            if team.ask_for_pack() {
                team.ask(name);
            }
            team.wait_for_pack().and_then(|_| find()).or_else(|| {
                team.wait_for(name);
                find()
            })
        })
    }

    /// The first of the team's results that has arrived and holds here. It is kept here from now on.
    pub(crate) fn adopt<T: Serialize + DeserializeOwned>(
        &self,
        action: &Action,
        name: Digest,
        stat_cache: &mut StatCache,
        fit: Fit<T>,
    ) -> Option<Candidate<T>> {
        let team = self.store.team.as_ref()?;
        let offer = team.take_offer(name)?;
        let found = records(&offer).take(MOST_TRIED).find_map(|record| {
            let mut candidate = Candidate { is_from_team: true, ..unseal(record, name)? };
            let note =
                |miss: Miss| _ = team.misfits.lock().unwrap().entry(name).or_insert(miss.reason);
            self.check(action, &mut candidate, stat_cache, fit).map_err(note).ok()?;
            Some(candidate)
        });
        found.inspect(|candidate| self.add(name, candidate))
    }

    /// `None` if it must stay here: to depend on every variable is to hold the hashes of secrets.
    fn record_for_team(
        &self,
        name: Digest,
        candidate: &Candidate<impl Serialize>,
    ) -> Option<Vec<u8>> {
        let team = self.store.team.as_ref()?;
        (!candidate.scope.everything && team.takes_writes()).then(|| seal(candidate, name))
    }

    /// Begins to upload a result that has been stored, after the outputs that it names.
    pub(crate) fn share(
        &self,
        action: &Action,
        name: Digest,
        candidate: &Candidate<impl Serialize>,
        outputs: impl IntoIterator<Item = Blob>,
    ) {
        if let Some(team) = self.store.team.as_ref().filter(|_| is_shared(action))
            && let Some(record) = self.record_for_team(name, candidate)
        {
            team.share(name, record, outputs.into_iter().collect());
        }
    }

    /// It goes when its outputs are [delivered](Self::note_delivery).
    pub(crate) fn share_graph(&self, name: Digest, whole: &Candidate<Vec<Entry>>) {
        if let Some((team, record)) =
            self.store.team.as_ref().zip(self.record_for_team(name, whole))
        {
            let outputs = whole.entry.iter().flat_map(|entry| entry.outputs.clone()).collect();
            *team.graph.lock().unwrap() =
                Some(NewGraph { name, record, outputs, has_manifest: whole.is_from_team });
        }
    }

    /// A graph that the team had only as a manifest gets back the pack that it has lost.
    pub(crate) fn mend_pack(&self, name: Digest, whole: &Candidate<Vec<Entry>>) {
        let team = self.store.team.as_ref().filter(|_| whole.is_from_team);
        let pack = team.and_then(|team| team.wait_for_pack());
        if pack.is_some_and(|(_, pack)| pack.graphs.iter().all(|graph| graph.name != name)) {
            self.share_graph(name, whole);
        }
    }

    pub(crate) fn note_delivery(&self, outputs: &[&Path]) {
        self.store.team.as_ref().inspect(|team| team.share_graph(outputs));
    }

    /// Counts a hit that is the team's, and says so.
    pub(crate) fn credit_team<T>(&self, found: &Candidate<T>, hit: ActionResult) -> ActionResult {
        if !found.is_from_team {
            return hit;
        }
        let stats = &mut self.stats.lock().unwrap().team.steps;
        stats.hits += 1;
        stats.time_saved += hit.saved;
        ActionResult { remark: Some("from the team cache".into()), ..hit }
    }

    /// Counts an action that ran though the team was asked, and says what there is to know of that.
    pub(crate) fn note_team_miss(&self, name: Digest, result: &mut ActionResult) {
        let Some(team) = &self.store.team else { return };
        self.stats.lock().unwrap().team.steps.misses += 1;
        let misfit = team.misfits.lock().unwrap().remove(&name);
        let misfit = misfit.map(|why| format!("the team's result does not fit: {why}"));
        let kept = result.kept.as_deref().and_then(|kept| kept.downcast_ref::<Candidate>());
        let private = kept.filter(|kept| kept.scope.everything);
        let private = private.map(|_| "not shared: it may have read any variable".into());
        let remarks: Vec<String> =
            [result.remark.take(), misfit, private].into_iter().flatten().collect();
        result.remark = (!remarks.is_empty()).then(|| remarks.join("; "));
    }
}
