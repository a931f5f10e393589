//! Decides whether a header is worth building, from notes on what earlier compiles began with.
//!
//! Building one costs about 1.3 parses, and checking it one more. That is spent when idle cores hide
//! it, or once enough compiles have begun alike. Notes are hints: a lost one costs only time.

use std::ffi::OsStr;

use serde::{Deserialize, Serialize};
use warpcc_base::words::{fingerprint, word};

use super::prefix::Cut;
use super::search::Origin;
use crate::context::Memory;

/// As many as any rule below asks for, and the compile that is asking.
const MOST_SIGHTINGS: usize = 4;

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// Compiles that began with this cut.
    sightings: Vec<String>,
    built: bool,
    /// It failed its check, or could not be built or kept.
    refused: bool,
    /// Sources that did not compile with it as they do without.
    unfit: Vec<String>,
}

/// One pass of one version of a source.
pub struct Chooser<'a> {
    pub memory: &'a dyn Memory,
    pub family: &'a str,
    pub source: &'a OsStr,
    pub version: &'a str,
    pub cuts: &'a [Cut],
}

/// What can be built without the compile taking longer than it does with the bare compiler.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slack {
    /// Another pass of this compile has taken it all, and this one builds nothing.
    Spent,
    None,
    /// Every pass's header, or one pass's with its check.
    Build,
    BuildAndCheck,
}

impl Slack {
    pub fn of(passes: usize, free_cores: usize) -> Self {
        match (passes, free_cores) {
            (..=1, _) | (_, ..=1) => Self::None,
            (..=3, ..=3) => Self::Build,
            _ => Self::BuildAndCheck,
        }
    }
}

impl Chooser<'_> {
    fn name(&self, cut: &Cut) -> String {
        fingerprint([self.family.as_ref(), word(&cut.text())])
    }

    fn note(&self, name: &str) -> Note {
        self.memory.value(name).unwrap_or_default()
    }

    fn change(&self, cut: usize, change: impl FnOnce(&mut Note) -> bool) {
        let name = self.name(&self.cuts[cut]);
        let mut note = self.note(&name);
        if change(&mut note) {
            self.memory.set_value(&name, &note);
        }
    }

    /// The best cut as things stand. Notes this compile on those that are not built yet.
    pub fn best(&self, slack: &mut Slack) -> Option<usize> {
        if self.is_noisy() {
            return None;
        }
        let source = fingerprint([self.source]);
        let (mut built, mut unbuilt, mut distrusted) = (None, Vec::new(), None::<Origin>);
        for (index, cut) in self.cuts.iter().enumerate().rev() {
            let name = self.name(cut);
            let mut note = self.note(&name);
            if note.refused || note.unfit.contains(&source) {
                distrusted = Some(cut.origin);
            } else if note.built {
                built = Some(index);
                break;
            } else {
                let others = note.sightings.iter().filter(|seen| *seen != self.version).count();
                if others == note.sightings.len() && others < MOST_SIGHTINGS {
                    note.sightings.push(self.version.into());
                    self.memory.set_value(&name, &note);
                }
                unbuilt.push((index, others));
            }
        }
        let base = built.map(|index| &self.cuts[index]);
        let known = self.cuts.iter().rfind(|cut| cut.origin == Origin::Known);
        let pays = |&(index, others): &(usize, usize)| {
            let cut = &self.cuts[index];
            let mut cheaper = base.into_iter().chain(known.filter(|it| it.origin < cut.origin));
            // What spoils one cut is likely to spoil its neighbours, and each try is costly.
            distrusted.is_none_or(|origin| cut.origin < origin)
                && cheaper.all(|other| cut.weight * 4 >= other.weight * 5)
                && others >= sightings_needed(cut.origin, base.is_some(), *slack)
        };
        let new = unbuilt.into_iter().find(pays).map(|(index, _)| index);
        if *slack == Slack::Build && new.is_some_and(|it| self.cuts[it].origin > Origin::Known) {
            *slack = Slack::Spent;
        }
        new.or(built)
    }

    fn noise_name(&self) -> String {
        fingerprint(["noisy".as_ref(), self.family.as_ref(), self.source])
    }

    /// Whether the source has warnings that a header would change.
    pub fn is_noisy(&self) -> bool {
        self.memory.value(&self.noise_name()).unwrap_or_default()
    }

    pub fn set_noisy(&self, is_noisy: bool) {
        self.memory.set_value(&self.noise_name(), &is_noisy);
    }

    fn last_name(&self) -> String {
        fingerprint([self.family, self.version].map(OsStr::new))
    }

    /// What this version was last compiled with, if it has been.
    pub fn last(&self) -> Option<Option<usize>> {
        let last: Option<usize> = self.memory.value(&self.last_name())?;
        last.is_none_or(|index| index < self.cuts.len()).then_some(last)
    }

    pub fn remember(&self, choice: Option<usize>) {
        self.memory.set_value(&self.last_name(), &choice);
    }

    pub fn mark_built(&self, cut: usize) {
        self.change(cut, |note| !std::mem::replace(&mut note.built, true));
    }

    pub fn refuse(&self, cut: usize) {
        self.change(cut, |note| !std::mem::replace(&mut note.refused, true));
    }

    pub fn refuse_for_source(&self, cut: usize) {
        self.change(cut, |note| {
            note.unfit.push(fingerprint([self.source]));
            true
        });
    }
}

fn sightings_needed(origin: Origin, has_shorter: bool, slack: Slack) -> usize {
    let first = match origin {
        _ if slack == Slack::Spent => return usize::MAX,
        Origin::Known if slack >= Slack::Build => 0,
        Origin::Known => 1,
        Origin::Library if slack == Slack::BuildAndCheck => 0,
        Origin::Library if slack == Slack::Build => return 1,
        Origin::Library => return 2,
    };
    first + usize::from(has_shorter)
}
