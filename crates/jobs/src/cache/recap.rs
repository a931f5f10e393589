//! The results of a whole graph as one entry, so that an unchanged compile reads one manifest and
//! not one for each job. It holds while all that its jobs depend on does.

use std::collections::HashSet;

use super::facts::Fact;
use super::files::Survey;
use super::store::Kind;
use super::variables::Scope;
use super::{Cache, Candidate, Entry};
use crate::digest::{Digest, Encoded};
use crate::work::is_work;
use crate::{Action, Caching, Command, Graph, Job, Outcome, Report};

/// Stands for the graph where a job is asked for. It sets no variable, so it depends on them all.
fn stand_in() -> Job {
    Job::new("", Action::Command(Command::default()), Caching::Observed)
}

impl Cache {
    /// The inputs' contents are left out: those in the work folder follow from the jobs, and the
    /// others are among the facts.
    fn recap_name(&self, graph: &Graph) -> Option<Digest> {
        let (mut keys, mut written) = (Vec::new(), HashSet::new());
        for job in &graph.jobs {
            let is_self_contained = job.outputs.iter().all(is_work)
                && job.inputs.iter().all(|input| !is_work(input) || written.contains(input));
            let key = self.key(job, vec![None; job.inputs.len()]).ok();
            keys.push(key.filter(|_| is_self_contained && job.is_cacheable())?);
            written.extend(&job.outputs);
        }
        Some(Digest::of(&keys))
    }

    /// An entry for each job.
    pub fn find_recap(&self, graph: &Graph, survey: &mut Survey) -> Option<Vec<Entry>> {
        let found = self.find(&stand_in(), self.recap_name(graph)?, survey, &|_| false);
        found.ok().map(|recap| recap.entry)
    }

    pub fn remove_recap(&self, graph: &Graph) {
        self.recap_name(graph).inspect(|&name| self.store.remove(Kind::Manifest, name));
    }

    /// `None` unless every job succeeded and is in the cache.
    pub fn insert_recap(&self, graph: &Graph, report: &Report) -> Option<()> {
        let name = self.recap_name(graph)?;
        let (mut parts, mut entries) = (Vec::new(), Vec::new());
        for job in &report.jobs {
            let part = job.kept.as_deref().filter(|_| job.outcome == Outcome::Succeeded)?;
            let mut entry = part.entry.clone();
            (entry.stdout, entry.stderr) = (job.printed.stdout.clone(), job.printed.stderr.clone());
            entries.push(entry);
            parts.push(part);
        }
        let mut scope = Scope::default();
        parts.iter().for_each(|part| scope.include(&part.scope));
        let recap = Candidate {
            variables: self.variables.values(&scope, &stand_in()),
            scope,
            unwatched: parts.iter().any(|part| part.unwatched),
            cpu: parts.iter().find_map(|part| part.cpu),
            place: parts.iter().find_map(|part| part.place),
            missing: Vec::new(),
            facts: all_facts(&parts)?,
            entry: entries,
        };
        self.add(name, &recap);
        Some(())
    }
}

fn all_facts(parts: &[&Candidate]) -> Option<Encoded> {
    let lists: HashSet<&Encoded> = parts.iter().map(|part| &part.facts).collect();
    let mut facts = HashSet::new();
    for list in lists {
        facts.extend(list.decode::<Vec<Fact>>()?);
    }
    // What was edited last is likeliest to be edited next, and the first change ends a check.
    let mut facts: Vec<_> = facts.into_iter().collect();
    facts.sort_by_key(|fact| std::cmp::Reverse(fact.state.second()));
    Some(Encoded::of(&facts))
}
