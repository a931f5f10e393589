//! After a run: may each pass's result stand, and what should later compiles know?

use std::fs;
use std::path::Path;

use warpcc_jobs::{CacheResult, Engine, Failure, JobReport, Outcome, Report};

use super::jobs::Files;
use super::{Candidate, Headers};
use crate::plan::Plan;
use crate::words::{fingerprint, lines, word};

const COUNT: &str = "compiles redone without a precompiled header";

/// Why a pass must run again without its header.
pub enum Fault {
    /// No source can use the header.
    Header(String),
    /// This source cannot.
    Source(String),
    /// The pass failed. The header may have hidden further errors.
    Error(String),
    Messages,
    /// The notes of the symbols that no plain pass has accepted yet.
    Suspects(Vec<String>),
    Edited,
}

impl Fault {
    fn why(&self) -> &str {
        match self {
            Self::Header(why) | Self::Source(why) | Self::Error(why) => why,
            Self::Messages => "it would change how the warnings look",
            Self::Suspects(_) => "a function in it may call the wrong side",
            Self::Edited => "the source changed meanwhile",
        }
    }
}

fn complaint(job: &JobReport) -> Option<String> {
    let Outcome::Failed(failure) = &job.outcome else { return None };
    if let Failure::Message(why) = failure {
        return Some(why.clone());
    }
    let said = anstream::adapter::strip_bytes(&job.printed.stderr).into_vec();
    let said = String::from_utf8_lossy(&said);
    let error = said.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    Some(error.unwrap_or("clang failed").into())
}

impl Headers {
    /// Takes the header from each pass whose result cannot stand. If there is one, says why.
    pub fn reject(&mut self, plan: &Plan, report: &Report, engine: &mut Engine) -> Option<String> {
        let mut why = None;
        let is_first = self.candidates.iter().all(|candidate| candidate.rejected.is_none());
        for candidate in &mut self.candidates {
            let (Some(cut), Some(files)) = (candidate.choice, &candidate.placed.1) else {
                continue;
            };
            if let Some(fault) = candidate.fault(files, plan, report, engine) {
                let (source, reason) = (candidate.pass.source.display(), fault.why());
                let text =
                    format!("{source}: compiled again without a precompiled header: {reason}");
                why.get_or_insert(text);
                (candidate.choice, candidate.rejected) = (None, Some((cut, fault)));
            }
        }
        why.inspect(|_| _ = is_first.then(|| engine.count(COUNT)))
    }

    /// Gives each pass the messages that it would have had without its header.
    pub fn restore_messages(&self, report: &mut Report) {
        for candidate in &self.candidates {
            let said = &mut report.jobs[candidate.placed.0].printed.stderr;
            if let Some(plain) = candidate.cut().and_then(|cut| cut.plain_messages(said)) {
                *said = plain;
            }
        }
    }

    /// Notes what the passes that succeeded have shown about their headers.
    pub fn learn(&self, plan: &Plan, report: &Report, engine: &Engine) {
        let mut cached = None;
        for candidate in &self.candidates {
            let (pass, chooser) = (&report.jobs[candidate.placed.0], candidate.chooser(engine));
            if pass.outcome != Outcome::Succeeded {
                continue;
            }
            if let Some((cut, fault)) = &candidate.rejected {
                chooser.remember(None);
                match fault {
                    Fault::Header(_) => chooser.refuse(*cut),
                    Fault::Source(_) | Fault::Error(_) => chooser.refuse_for_source(*cut),
                    Fault::Messages => chooser.set_noisy(true),
                    Fault::Suspects(notes) => {
                        notes.iter().for_each(|it| engine.set_note(it, &true))
                    }
                    Fault::Edited => {}
                }
            } else if let (Some(cut), Some(files)) = (candidate.choice, &candidate.placed.1) {
                // A header that the cache will not keep is pure cost.
                if let Some(build) = plan.producer(&files.header)
                    && report.jobs[build].cache != CacheResult::Hit
                    && !cached.get_or_insert_with(|| engine.cached(&plan.graph()))[build]
                {
                    chooser.refuse(cut);
                }
            } else if pass.printed.stderr.is_empty() && chooser.is_noisy() {
                chooser.set_noisy(false);
            }
        }
    }
}

impl Candidate {
    /// There is none either if an earlier failure stopped the pass or its checks.
    fn fault(
        &self,
        files: &Files,
        plan: &Plan,
        report: &Report,
        engine: &mut Engine,
    ) -> Option<Fault> {
        let job = |output: &Path| plan.producer(output).map(|index| &report.jobs[index]);
        let mut of_header = files.verdicts.iter().filter_map(|output| job(output));
        let (pass, search) = (&report.jobs[self.placed.0], job(&files.suspects)?);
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
        let mut read = |file| engine.read(file).ok().flatten();
        let (Some(suspects), Some(digest)) = (read(&files.suspects), read(&files.digest)) else {
            return Some(Fault::Edited);
        };
        let note = |name| fingerprint([self.pass.family.as_ref(), word(&digest), word(name)]);
        let is_new = |note: &String| engine.note(note) != Some(true);
        let new: Vec<_> = lines(&suspects).map(note).filter(is_new).collect();
        (!new.is_empty()).then_some(Fault::Suspects(new))
    }

    /// A pass skips as many bytes as the source had when it was planned.
    fn was_edited(&self) -> bool {
        let mut read = self.start.cuts.read.iter();
        read.any(|(path, hash)| !fs::read(path).is_ok_and(|text| blake3::hash(&text) == *hash))
    }
}
