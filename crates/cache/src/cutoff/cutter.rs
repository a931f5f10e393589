//! Finds out whether one action's IR is that of an earlier version.

use std::ffi::OsString;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use warpcc_action::{
    Action, ActionResult, Attempt, Command, Cutoff, Digest, Error, Miss, Need, Outcome, Program,
    Stopper,
};

use super::version::{Version, Versions};
use crate::artifacts::{Artifact, Input};
use crate::entry::Entry;
use crate::manifest::Candidate;

/// How often to ask for an idle core while the probes run.
const IDLE_POLL: Duration = Duration::from_millis(25);

const STAGE: &str = "device code unchanged";

/// A result, and why it was not kept.
pub type Recorded = Result<(ActionResult, Option<Miss>), Error>;

/// Gives an action's result for these inputs, and leaves the work folder alone.
pub type Beside<'a> = &'a (dyn Fn(&Action, Vec<Artifact>, &Attempt) -> Option<Candidate> + Sync);

/// What a probe found.
#[derive(Clone)]
pub struct Probed {
    pub subject: String,
    pub variant: String,
    pub ir: Digest,
    pub candidate: Candidate,
    pub is_unchanged: bool,
}

pub struct Cutter<'a> {
    /// Of the action's key.
    pub name: Digest,
    pub versions: Versions<'a>,
    pub last: Candidate<Version>,
    pub inputs: Vec<Input>,
    pub beside: Beside<'a>,
    pub log: &'a Mutex<Vec<Probed>>,
    pub start: Instant,
}

impl Cutter<'_> {
    /// Probes, and runs the whole action beside that if a core is idle.
    pub fn race(
        &self,
        attempt: &Attempt,
        run: &(dyn Fn(&Attempt) -> Recorded + Sync),
        deliver: impl FnOnce(&Entry) -> Option<()>,
    ) -> Recorded {
        let stoppers: Arc<[Stopper; 2]> = Arc::default();
        let both = stoppers.clone();
        attempt.stopper.on_stop(Some(Box::new(move || both.iter().for_each(Stopper::stop))));
        let Attempt { miss, away, spare, .. } = *attempt;
        // A forced probe may well take longer than the action.
        let spare = spare.filter(|_| !self.versions.cutoff.is_forced);
        let part = |index: usize| Attempt {
            miss,
            stopper: &stoppers[index],
            away,
            spare: None,
            observer: None,
        };
        let (unchanged, ran) = thread::scope(|scope| {
            let (probing, probed) = mpsc::channel::<()>();
            let (part, stoppers) = (&part, &stoppers);
            let early = spare.and_then(|spare| {
                let early = move || loop {
                    spare.set_need(Some(Need::IdleCore));
                    (probed.recv_timeout(IDLE_POLL) == Err(RecvTimeoutError::Timeout))
                        .then_some(())?;
                    if spare.has_core(Duration::ZERO) {
                        let ran = run(&part(0));
                        stoppers[1].stop();
                        return Some(ran);
                    }
                };
                thread::Builder::new().spawn_scoped(scope, early).ok()
            });
            let unchanged = self.compare(&part(1));
            drop(probing);
            // From here on, that run has the action's own core.
            spare.inspect(|spare| spare.set_need(None));
            unchanged.iter().for_each(|_| stoppers[0].stop());
            (unchanged, early.and_then(|early| early.join().ok()?))
        });
        spare.inspect(|spare| spare.set_need(None));
        match (unchanged, ran) {
            (_, Some(Ok(ran))) if ran.0.outcome == Outcome::Succeeded => Ok(ran),
            (None, Some(ran)) => ran,
            (unchanged, _) => match unchanged.and_then(|it| self.reuse(it, deliver)) {
                Some(reused) => Ok((reused, None)),
                None => run(attempt),
            },
        }
    }

    /// The probe's result, and the version that had its IR.
    fn compare(&self, attempt: &Attempt) -> Option<(Candidate, Candidate<Version>)> {
        let Versions { action, cutoff, .. } = self.versions;
        let (new, ir) = self.probe(&self.inputs, attempt)?;
        // Messages that the probe does not repeat may be the back end's, which name lines.
        let is_same = |version: &Version| {
            let (old, new) = (&version.entry, &new.entry);
            let is_silent = old.stdout.is_empty() && old.stderr.is_empty();
            version.ir == Some(ir)
                && (is_silent || (&old.stdout, &old.stderr) == (&new.stdout, &new.stderr))
        };
        let has_code = |version: &Candidate<Version>| {
            let code = version.entry.entry.output(&cutoff.code);
            code.is_some_and(|(blob, _)| self.versions.cache.store.load(&blob).is_some())
        };
        let same = self
            .versions
            .find_here(is_same)
            .or_else(|| self.probe_last(attempt).filter(|it| is_same(&it.entry)));
        let same = same.filter(has_code);
        let (subject, variant) = (action.subject.clone(), action.variant.clone());
        let (candidate, is_unchanged) = (new.clone(), same.is_some());
        self.log.lock().unwrap().push(Probed { subject, variant, ir, candidate, is_unchanged });
        Some((new, same?))
    }

    /// Works out the last version's IR, which a first build does not spend time on.
    fn probe_last(&self, attempt: &Attempt) -> Option<Candidate<Version>> {
        let (action, mut last) = (self.versions.action, self.last.clone());
        let (version, bindings) = (&mut last.entry, &*action.relocation.bindings);
        let is_known = version.ir.is_some() && version.probed == *bindings;
        (!is_known && !version.inputs.is_empty()).then_some(())?;
        self.versions.cache.fit(&mut version.entry, action).ok()?;
        let (mut old, ir) = self.probe(&version.inputs, attempt)?;
        if version.ir.is_some() {
            (old.entry.stdout, old.entry.stderr) = Default::default();
        }
        self.versions.agree(&version.entry, &old.entry).then_some(())?;
        (version.entry.stdout, version.entry.stderr) = Default::default();
        (version.ir, version.probed) = (Some(ir), bindings.clone());
        version.probe_time = Some(old.entry.time);
        self.versions.add(&last);
        Some(last)
    }

    fn probe(&self, inputs: &[Input], attempt: &Attempt) -> Option<(Candidate, Digest)> {
        let Versions { action, cutoff, .. } = self.versions;
        let command = Command { args: cutoff.probe.clone(), ..action.command()?.clone() };
        let mut probe =
            Action { program: Program::Command(command), cutoff: None, ..action.clone() };
        probe.outputs.retain(|output| Some(output) != cutoff.dump.as_ref());
        let format = cutoff.dump.as_ref().and_then(|dump| action.relocation.format(dump));
        probe.relocation.texts.retain(|(path, _)| *path != cutoff.code);
        probe.relocation.texts.extend(format.map(|format| (cutoff.code.clone(), format)));
        probe.relocation.copied &= !cutoff.hidden;
        probe.renamed = None;
        let inputs = inputs.iter().map(|input| input.artifact(action)).collect::<Option<_>>()?;
        let found = (self.beside)(&probe, inputs, attempt)?;
        let ir = self.versions.digest(&found, &cutoff.code)?;
        Some((found, ir))
    }

    /// Keeps the probe's files and messages, with the earlier code, as the action's result.
    fn reuse(
        &self,
        (probe, version): (Candidate, Candidate<Version>),
        deliver: impl FnOnce(&Entry) -> Option<()>,
    ) -> Option<ActionResult> {
        let Versions { cache, action, cutoff, .. } = self.versions;
        let (old, bindings) = (version.entry.entry.clone(), &action.relocation.bindings);
        let mut entry = Entry { name: self.name, time: old.time, ..probe.entry.clone() };
        replace(&mut entry.outputs, &old.outputs, cutoff);
        replace(&mut entry.texts, &old.texts, cutoff);
        entry.tied = bindings.only((entry.tied.slots() & !cutoff.hidden) | old.tied.slots());
        cache.fit(&mut entry, action).ok()?;
        let is_from_team = version.is_from_team;
        let found = cache.unite(&[probe.with(()), version.with(())], action)?.with(entry);
        deliver(&found.entry)?;
        cache.keep(action, &found);

        let saved = old.time.saturating_sub(self.start.elapsed());
        cache.tally(&Action { stage: STAGE.into(), ..action.clone() }, Ok(saved));
        let remark =
            if is_from_team { format!("{STAGE}, from the team cache") } else { STAGE.into() };
        let result = ActionResult {
            remark: Some(remark),
            time: self.start.elapsed(),
            saved,
            ..found.entry.result()
        };
        Some(ActionResult { kept: Some(Arc::new(found)), ..result })
    }
}

/// Of a probe's outputs, the IR moves to where the action dumps it, and the old code takes its place.
fn replace<T: Clone>(list: &mut Vec<(OsString, T)>, old: &[(OsString, T)], cutoff: &Cutoff) {
    let ir = list.iter().position(|(path, _)| *path == cutoff.code).map(|at| list.remove(at).1);
    list.extend(cutoff.dump.clone().map(Into::into).zip(ir));
    list.extend(old.iter().find(|(path, _)| *path == cutoff.code).cloned());
}
