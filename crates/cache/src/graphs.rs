//! The results of a whole graph as one entry, so that an unchanged compile reads one manifest and
//! not one for each action. It holds while all that its actions depend on does.

use std::collections::HashSet;

use warpcc_action::{
    Action, ActionResult, Bindings, Caching, Command, Digest, Graph, Miss, Outcome, Program,
    is_work,
};

use crate::Cache;
use crate::backend::Kind;
use crate::dependencies::Dependency;
use crate::encoded::Encoded;
use crate::entry::Entry;
use crate::files::StatCache;
use crate::manifest::{Candidate, folders_of};
use crate::variables::Scope;

/// Stands for the graph where an action is asked for. It sets no variable, so it depends on them all.
pub(crate) fn stand_in(actions: &[Action]) -> Action {
    let relocation = actions.first().map(|first| first.relocation.clone()).unwrap_or_default();
    Action {
        relocation,
        ..Action::new("", Program::Command(Command::default()), Caching::Observed)
    }
}

impl Cache {
    /// The inputs' contents are left out: those in the work folder follow from the actions, and the
    /// others are among the dependencies.
    fn graph_key(&self, graph: &Graph) -> Option<Digest> {
        let (mut keys, mut written) = (Vec::new(), HashSet::new());
        for action in &graph.actions {
            let is_self_contained = action.outputs.iter().all(is_work)
                && action.inputs.iter().all(|input| !is_work(input) || written.contains(input));
            (is_self_contained && action.is_cacheable()).then_some(())?;
            keys.push(self.key(action, vec![None; action.inputs.len()]));
            written.extend(&action.outputs);
        }
        Some(Digest::of(&keys))
    }

    /// An entry for each action.
    pub(crate) fn find_graph(
        &self,
        graph: &Graph,
        stat_cache: &mut StatCache,
    ) -> Option<Candidate<Vec<Entry>>> {
        let name = self.graph_key(graph)?;
        let fit = |whole: &mut Candidate<Vec<Entry>>| {
            let is_own = |(entry, action): (&Entry, _)| entry.could_be_of(action);
            if whole.entry.len() != graph.actions.len()
                || !whole.entry.iter().zip(&graph.actions).all(is_own)
            {
                return Err(Miss::plain(Miss::LOST));
            }
            whole
                .entry
                .iter_mut()
                .zip(&graph.actions)
                .try_for_each(|(entry, action)| self.fit(entry, action))
        };
        let whole = stand_in(&graph.actions);
        let found = self.find_waiting(name, || self.find(&whole, name, stat_cache, &fit).ok());
        found.inspect(|found| self.mend_pack(name, found))
    }

    pub fn remove_graph(&self, graph: &Graph) {
        self.graph_key(graph).inspect(|&name| self.store.remove(Kind::Manifest, name));
    }

    /// `None` unless every action succeeded and is in the cache.
    pub(crate) fn insert_graph(&self, graph: &Graph, results: &[ActionResult]) -> Option<()> {
        let name = self.graph_key(graph)?;
        let (mut parts, mut entries) = (Vec::new(), Vec::new());
        for (action, result) in graph.actions.iter().zip(results) {
            let kept = result.kept.as_deref().filter(|_| result.outcome == Outcome::Succeeded)?;
            let part: &Candidate = kept.downcast_ref()?;
            let mut entry = part.entry.clone();
            // A precompiled header has no readers but these actions, which do not run.
            if action.is_precompiled_header && !part.scope.everything {
                entry.tied = Bindings::default();
            }
            entry.set_messages(&result.printed, &action.relocation.bindings);
            entries.push(entry);
            parts.push(part.clone().with(()));
        }
        let whole = self.unite(&parts, &stand_in(&graph.actions))?.with(entries);
        self.add(name, &whole);
        self.share_graph(name, &whole);
        Some(())
    }

    /// The conditions of all the parts, which hold here.
    pub(crate) fn unite(&self, parts: &[Candidate<()>], action: &Action) -> Option<Candidate<()>> {
        let (mut scope, folders) = (Scope::default(), folders_of(action));
        parts.iter().for_each(|part| scope.include(&part.scope));
        parts.iter().all(|part| part.folders == folders).then_some(())?;
        Some(Candidate {
            variables: self.variables.values(&scope, action),
            scope,
            unwatched: parts.iter().any(|part| part.unwatched),
            cpu: parts.iter().find_map(|part| part.cpu),
            place: parts.iter().find_map(|part| part.place),
            missing: Vec::new(),
            folders,
            dependencies: all_dependencies(parts)?,
            entry: (),
            is_from_team: false,
        })
    }
}

fn all_dependencies(parts: &[Candidate<()>]) -> Option<Encoded> {
    let lists: HashSet<&Encoded> = parts.iter().map(|part| &part.dependencies).collect();
    let mut dependencies = HashSet::new();
    for list in lists {
        dependencies.extend(list.decode::<Vec<Dependency>>()?);
    }
    // What was edited last is likeliest to be edited next, and the first change ends a check.
    let mut dependencies: Vec<_> = dependencies.into_iter().collect();
    dependencies.sort_by_key(|dependency| std::cmp::Reverse(dependency.state.second()));
    Some(Encoded::of(&dependencies))
}
