//! After a run: may each pass's result stand, and what should later compiles know?

use std::fs;
use std::path::Path;

use warpcc_action::{ActionResult, CacheResult, Failure, Outcome};
use warpcc_base::words::{fingerprint, lines, word};

use super::candidate::{Candidate, Fault};
use super::ir_checks::is_unknown_to;
use super::steps::Files;
use crate::context::{Machine, Memory};
use crate::lower::lower;
use crate::model::Round;

const COUNT: &str = "compiles redone without a precompiled header";

fn complaint(job: &ActionResult) -> Option<String> {
    let Outcome::Failed(failure) = &job.outcome else { return None };
    if let Failure::Message(why) = failure {
        return Some(why.clone());
    }
    let said = anstream::adapter::strip_bytes(&job.printed.stderr).into_vec();
    let said = String::from_utf8_lossy(&said);
    let error = said.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    Some(error.unwrap_or("clang failed").into())
}

/// Takes the header from each pass whose result cannot stand. If there is one, says why.
pub fn reject(
    candidates: &mut [Candidate],
    round: &Round,
    machine: &dyn Machine,
    memory: &dyn Memory,
) -> Option<String> {
    let mut why = None;
    let is_first = candidates.iter().all(|candidate| candidate.rejected.is_none());
    for candidate in candidates {
        let (Some(cut), Some(files)) = (candidate.choice, &candidate.placed.1) else {
            continue;
        };
        if let Some(fault) = candidate.fault(files, round, machine, memory) {
            let (source, reason) = (candidate.pass.source.display(), fault.why());
            let text = format!("{source}: compiled again without a precompiled header: {reason}");
            why.get_or_insert(text);
            (candidate.choice, candidate.rejected) = (None, Some((cut, fault)));
        }
    }
    why.inspect(|_| _ = is_first.then(|| memory.count(COUNT)))
}

/// Gives each pass the messages that it would have had without its header.
pub fn restore_messages(candidates: &[Candidate], round: &mut Round) {
    for candidate in candidates {
        let said = &mut round.results[candidate.placed.0].printed.stderr;
        if let Some(plain) = candidate.cut().and_then(|cut| cut.plain_messages(said)) {
            *said = plain;
        }
    }
}

/// Notes what the passes that succeeded have shown about their headers.
pub fn learn(candidates: &[Candidate], round: &Round, memory: &dyn Memory) {
    let mut cached = None;
    for candidate in candidates {
        let (pass, chooser) = (&round.results[candidate.placed.0], candidate.chooser(memory));
        if pass.outcome != Outcome::Succeeded {
            continue;
        }
        if let Some((cut, fault)) = &candidate.rejected {
            chooser.remember(None);
            match fault {
                Fault::Header(_) => chooser.refuse(*cut),
                Fault::Source(_) | Fault::Error(_) => chooser.refuse_for_source(*cut),
                Fault::Messages => chooser.set_noisy(true),
                Fault::Suspects(notes) => notes.iter().for_each(|it| memory.set_value(it, &true)),
                Fault::Edited => {}
            }
        } else if let (Some(cut), Some(files)) = (candidate.choice, &candidate.placed.1) {
            // A header that the cache will not keep is pure cost.
            if let Some(build) = round.plan.producer(&files.header)
                && round.results[build].cache != CacheResult::Hit
                && !cached.get_or_insert_with(|| memory.cached(&lower(&round.plan)))[build]
            {
                chooser.refuse(cut);
            }
        } else if pass.printed.stderr.is_empty() && chooser.is_noisy() {
            chooser.set_noisy(false);
        }
    }
}

impl Candidate {
    /// There is none either if an earlier failure stopped the pass or its checks.
    fn fault(
        &self,
        files: &Files,
        round: &Round,
        machine: &dyn Machine,
        memory: &dyn Memory,
    ) -> Option<Fault> {
        let job = |output: &Path| round.plan.producer(output).map(|index| &round.results[index]);
        let mut of_header = files.checked.iter().filter_map(|output| job(output));
        let (pass, search) = (&round.results[self.placed.0], job(&files.suspects)?);
        if let Some(why) = of_header.clone().find_map(complaint) {
            return Some(Fault::Header(why));
        } else if of_header.any(|job| !job.printed.stderr.is_empty()) {
            return Some(Fault::Header("it has warnings".into()));
        } else if pass.cache != CacheResult::Hit && self.was_edited() {
            return Some(Fault::Edited);
        } else if let Some(why) = complaint(pass) {
            return Some(Fault::Error(why));
        } else if let Some(why) = complaint(search) {
            return Some(Fault::Source(why));
        } else if search.outcome != Outcome::Succeeded {
            return None;
        } else if self.cut()?.plain_messages(&pass.printed.stderr).is_none() {
            return Some(Fault::Messages);
        }
        let read = |file| machine.read(file).ok().flatten();
        let (Some(suspects), Some(digest)) = (read(&files.suspects), read(&files.digest)) else {
            return Some(Fault::Edited);
        };
        let note =
            |name: &[u8]| fingerprint([self.pass.family.as_ref(), word(&digest), word(name)]);
        let is_new = |name: &&[u8]| memory.value(&note(name)) != Some(true);
        let new: Vec<_> = lines(&suspects).filter(is_new).collect();
        let header = (!new.is_empty()).then(|| read(&files.header))?;
        let is_foreign = |name: &&[u8]| header.as_ref().is_some_and(|it| is_unknown_to(it, name));
        let (cleared, new): (Vec<_>, Vec<_>) = new.into_iter().partition(is_foreign);
        cleared.into_iter().for_each(|name| memory.set_value(&note(name), &true));
        (!new.is_empty()).then(|| Fault::Suspects(new.into_iter().map(note).collect()))
    }

    /// A pass skips as many bytes as the source had when it was planned.
    fn was_edited(&self) -> bool {
        let mut read = self.start.cuts.read.iter();
        read.any(|(path, hash)| !fs::read(path).is_ok_and(|text| blake3::hash(&text) == *hash))
    }
}
