//! Decides which actions are worth a probe, and notes the versions of those that are.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use warpcc_action::{
    Action, ActionResult, Bindings, CacheResult, Cutoff, Digest, Graph, Outcome, is_work,
};

use super::cutter::{Beside, Cutter, Probed};
use super::version::{Version, Versions};
use crate::Cache;
use crate::artifacts::{Artifacts, Input};
use crate::dependencies::{Dependency, State};
use crate::encoded::Encoded;
use crate::entry::Entry;
use crate::manifest::Candidate;

/// A shorter action is not worth the two more processes.
const SHORTEST: Duration = Duration::from_millis(400);
/// The front end's time, where no other action hints at it.
const USUAL_FRONT_END: Duration = Duration::from_secs(1);
/// The least that a probe takes for a byte of preprocessed text. A resumed yardstick does not show it.
const PER_BYTE: Duration = Duration::from_nanos(150);
/// After this many of a source's variants have changed, and none has not, the rest are not probed.
const CHANGED_ENOUGH: usize = 2;

/// What this compile's probes have found.
#[derive(Default)]
pub struct Probes(Mutex<Vec<Probed>>);

impl Probes {
    /// `None` if the action is simply to run.
    pub fn cutter<'a>(
        &'a self,
        cache: &'a Cache,
        (action, name): (&'a Action, Digest),
        artifacts: &Artifacts,
        beside: Beside<'a>,
    ) -> Option<Cutter<'a>> {
        let (start, versions) = (Instant::now(), Versions::of(cache, action)?);
        let last = versions.find(|_| true)?;
        let log = self.0.lock().unwrap();
        let others =
            || log.iter().filter(|it| it.subject == action.subject && it.variant != action.variant);
        let has_changed = others().count() >= CHANGED_ENOUGH && others().all(|it| !it.is_unchanged);
        let Version { entry, probe_time, .. } = &last.entry;
        let pays = !has_changed && probe_time.is_none_or(|time| time * 2 < entry.time);
        let inputs = inputs(action, artifacts).filter(|_| pays || versions.cutoff.is_forced)?;
        Some(Cutter { name, versions, last, inputs, beside, log: &self.0, start })
    }

    pub fn add_versions(
        &self,
        cache: &Cache,
        graph: &Graph,
        results: &[ActionResult],
        artifacts: &Artifacts,
    ) {
        let entries = || {
            let succeeded = graph
                .actions
                .iter()
                .zip(results)
                .filter(|(_, it)| it.outcome == Outcome::Succeeded);
            succeeded.filter_map(|(action, result)| {
                Some((action, result, result.kept.as_deref()?.downcast_ref::<Candidate>()?))
            })
        };
        for (action, result, kept) in entries() {
            let Some(cutoff) = &action.cutoff else { continue };
            let mut yardsticks = entries()
                .filter(|(other, ..)| cutoff.yardstick.iter().any(|it| other.outputs.contains(it)));
            let front_end = yardsticks.next().map_or(USUAL_FRONT_END, |(.., kept)| kept.entry.time);
            let texts = action.inputs.iter().filter_map(|input| artifacts.get(input)?.blob);
            let reading = PER_BYTE.mul_f64(texts.map(|blob| blob.size).sum::<u64>() as f64);
            // The first use takes a second probe, unless the action leaves its own IR.
            let worth =
                if cutoff.dump.is_some() { front_end * 2 } else { front_end.max(reading) * 3 };
            if cutoff.is_forced || kept.entry.time >= SHORTEST.max(worth) {
                self.add_version(cache, action, kept, result.cache != CacheResult::Hit, artifacts);
            }
        }
        self.0.lock().unwrap().clear();
    }

    fn add_version(
        &self,
        cache: &Cache,
        action: &Action,
        kept: &Candidate,
        has_run: bool,
        artifacts: &Artifacts,
    ) -> Option<()> {
        let (versions, mut entry) = (Versions::of(cache, action)?, kept.entry.clone());
        let (cutoff, last) = (versions.cutoff, versions.find_here(|_| true).map(|last| last.entry));
        let code = |entry: &Entry| entry.output(&cutoff.code).map(|(blob, _)| blob);
        (has_run || last.as_ref().is_none_or(|last| code(&last.entry) != code(&entry)))
            .then_some(())?;

        let log = self.0.lock().unwrap();
        let probed =
            log.iter().rfind(|it| (&it.subject, &it.variant) == (&action.subject, &action.variant));
        // A probe that was slow only by chance must not rule out all later ones.
        let earlier = last.and_then(|last| last.probe_time).map(|time| time * 3 / 4);
        let probe_time = probed.map(|it| it.candidate.entry.time).or(earlier);
        let probed = probed.filter(|probed| versions.agree(&entry, &probed.candidate.entry));
        if probed.is_some() {
            (entry.stdout, entry.stderr) = Default::default();
        }
        let (ir, inputs) = match &cutoff.dump {
            Some(dump) => (Some(versions.digest(kept, dump)?), Vec::new()),
            None => (probed.map(|probed| probed.ir), inputs(action, artifacts)?),
        };
        let probed = Bindings::clone(&action.relocation.bindings);
        let mut version = kept.clone().with(Version { entry, inputs, ir, probed, probe_time });
        version.dependencies = of_tool(&kept.dependencies, action, cutoff, &cache.cwd)?;
        versions.add(&version);
        Some(())
    }
}

/// `None` if one is not in the cache.
fn inputs(action: &Action, artifacts: &Artifacts) -> Option<Vec<Input>> {
    let work_files = action.inputs.iter().filter(|input| is_work(input));
    work_files.map(|input| artifacts.get(input).map(|artifact| Input::of(&artifact))).collect()
}

/// A compiler that finds its sources by itself has loaded all its parts by the time it meets the first.
fn of_tool(all: &Encoded, action: &Action, cutoff: &Cutoff, cwd: &Path) -> Option<Encoded> {
    let mut dependencies: Vec<Dependency> = all.decode()?;
    if cutoff.dump.is_some() {
        let source = cwd.join(&action.subject).metadata().ok()?;
        let is_source = |dependency: &Dependency| match dependency.state {
            State::Contents { stamp, .. } => stamp.inode == (source.dev(), source.ino()),
            _ => false,
        };
        let sources = dependencies.split_off(dependencies.iter().position(is_source)?);
        dependencies.extend(sources.into_iter().filter(|it| matches!(it.state, State::Lacks(_))));
    }
    Some(Encoded::of(&dependencies))
}
