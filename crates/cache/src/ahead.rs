//! For actions that run ahead of their usual input: its last value, and what they gave.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, ActionResult, CacheResult, Digest, Failure, Graph, Miss, Outcome};

use crate::Cache;
use crate::artifacts::{Artifact, Artifacts, Input};
use crate::backend::Kind;
use crate::manifest::Candidate;

const TAKEN: &str = "steps run ahead of an input";
const IN_VAIN: &str = "steps run ahead in vain";

/// A result, and why the cache had none.
type Run = (ActionResult, Option<Miss>);

/// By the key that each had.
#[derive(Default)]
pub struct Runs(Mutex<HashMap<Digest, Run>>);

impl Runs {
    pub fn insert(&self, key: Digest, run: Run) {
        self.0.lock().unwrap().insert(key, run);
    }

    /// `None` unless `deliver` takes its outputs, or it failed through the source's fault.
    pub fn take(
        &self,
        cache: &Cache,
        key: Digest,
        deliver: impl FnOnce(&Candidate) -> bool,
    ) -> Option<Run> {
        let (result, stale) = self.0.lock().unwrap().remove(&key)?;
        let has_errors = matches!(result.outcome, Outcome::Failed(Failure::Status(_)));
        let kept = result.kept.as_deref().and_then(|kept| kept.downcast_ref());
        let holds = kept.map_or(has_errors && !result.was_killed(), deliver);
        cache.count(if holds { TAKEN } else { IN_VAIN });
        holds.then_some((result, stale))
    }

    pub fn discard(&self, cache: &Cache) {
        self.0.lock().unwrap().drain().for_each(|_| cache.count(IN_VAIN));
    }
}

/// It only says what is worth starting on.
#[derive(Serialize, Deserialize)]
struct Last {
    input: Option<Input>,
    /// False if it was another the time before.
    is_steady: bool,
}

impl Cache {
    fn usual_name(&self, action: &Action, input: &Path) -> Digest {
        Digest::of(&("usual", self.cwd.as_os_str(), &action.subject, input.as_os_str()))
    }

    pub(crate) fn usual_input(&self, action: &Action) -> Option<Artifact> {
        let name = self.usual_name(action, action.usual_input.as_ref()?);
        let last: Last = self.store.read(Kind::Note, name)?;
        last.input.filter(|_| last.is_steady)?.artifact(action)
    }

    pub(crate) fn note_usual_inputs(
        &self,
        graph: &Graph,
        results: &[ActionResult],
        artifacts: &Artifacts,
    ) {
        let mut noted = HashSet::new();
        let ran = graph.actions.iter().zip(results);
        for (action, _) in ran.filter(|(_, it)| matches!(it.cache, CacheResult::Miss(_))) {
            let Some(path) = action.usual_input.as_ref().filter(|it| noted.insert(*it)) else {
                continue;
            };
            let (name, now) = (self.usual_name(action, path), artifacts.get(path));
            let key = |last: Last| last.input?.artifact(action)?.key(action);
            let last = self.store.read(Kind::Note, name).map(key);
            let is_steady =
                last.is_none_or(|last| last == now.as_ref().and_then(|it| it.key(action)));
            let input = now.as_deref().map(Input::of);
            self.store.write(Kind::Note, name, &Last { input, is_steady });
        }
    }
}
