//! The results of a whole graph as one entry, so that an unchanged compile reads one manifest and
//! not one for each action. It holds while all that its actions depend on does.

use std::collections::HashSet;

use warpcc_action::{
    Action, ActionResult, Caching, Command, Digest, Graph, Outcome, Program, is_work,
};

use crate::Cache;
use crate::backend::Kind;
use crate::dependencies::Dependency;
use crate::encoded::Encoded;
use crate::files::StatCache;
use crate::manifest::{Candidate, Entry};
use crate::variables::Scope;

/// Stands for the graph where an action is asked for. It sets no variable, so it depends on them all.
pub(crate) fn stand_in() -> Action {
    Action::new("", Program::Command(Command::default()), Caching::Observed)
}

impl Cache {
    /// The inputs' contents are left out: those in the work folder follow from the actions, and the
    /// others are among the dependencies.
    fn graph_key(&self, graph: &Graph) -> Option<Digest> {
        let (mut keys, mut written) = (Vec::new(), HashSet::new());
        for action in &graph.actions {
            let is_self_contained = action.outputs.iter().all(is_work)
                && action.inputs.iter().all(|input| !is_work(input) || written.contains(input));
            let key = self.key(action, vec![None; action.inputs.len()]).ok();
            keys.push(key.filter(|_| is_self_contained && action.is_cacheable())?);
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
        let whole: Candidate<Vec<Entry>> =
            self.find_waiting(name, || self.find(&stand_in(), name, stat_cache, &|_| false).ok())?;
        let is_own = |(entry, action): (&Entry, _)| entry.could_be_of(action);
        let is_whole = whole.entry.len() == graph.actions.len();
        (is_whole && whole.entry.iter().zip(&graph.actions).all(is_own)).then_some(())?;
        self.mend_pack(name, &whole);
        Some(whole)
    }

    pub fn remove_graph(&self, graph: &Graph) {
        self.graph_key(graph).inspect(|&name| self.store.remove(Kind::Manifest, name));
    }

    /// `None` unless every action succeeded and is in the cache.
    pub(crate) fn insert_graph(&self, graph: &Graph, results: &[ActionResult]) -> Option<()> {
        let name = self.graph_key(graph)?;
        let (mut parts, mut entries) = (Vec::new(), Vec::new());
        for result in results {
            let kept = result.kept.as_deref().filter(|_| result.outcome == Outcome::Succeeded)?;
            let part: &Candidate = kept.downcast_ref()?;
            let mut entry = part.entry.clone();
            (entry.stdout, entry.stderr) =
                (result.printed.stdout.clone(), result.printed.stderr.clone());
            entries.push(entry);
            parts.push(part);
        }
        let mut scope = Scope::default();
        parts.iter().for_each(|part| scope.include(&part.scope));
        let whole = Candidate {
            variables: self.variables.values(&scope, &stand_in()),
            scope,
            unwatched: parts.iter().any(|part| part.unwatched),
            cpu: parts.iter().find_map(|part| part.cpu),
            place: parts.iter().find_map(|part| part.place),
            missing: Vec::new(),
            dependencies: all_dependencies(&parts)?,
            entry: entries,
            is_from_team: false,
        };
        self.add(name, &whole);
        self.share_graph(name, &whole);
        Some(())
    }
}

fn all_dependencies(parts: &[&Candidate]) -> Option<Encoded> {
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
