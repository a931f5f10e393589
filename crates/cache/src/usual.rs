//! The value that an action's usual input had last time. It only says what is worth starting on.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, ActionResult, CacheResult, Digest, Graph};

use crate::Cache;
use crate::artifacts::{Artifact, Artifacts, Input};
use crate::backend::Kind;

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
