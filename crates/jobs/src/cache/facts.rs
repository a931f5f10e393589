//! What a result assumes about the file system, and whether that still holds.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::absences::Absences;
use super::files::{Files, Found, Survey, listing};
use super::miss::Miss;
use super::stamp::Stamp;
use crate::digest::{Digest, Encoded, whole};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fact {
    /// Relative where the job's own path was, so that it holds in another checkout.
    #[serde(with = "whole")]
    pub path: OsString,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    Absent,
    /// About many folders at once. The fact's own path is empty.
    Lacks(Box<Absences>),
    /// Anything but a link, or nothing.
    NotLink,
    Folder,
    Listing(Digest),
    Link(OsString),
    Special,
    File {
        executable: bool,
    },
    Timed {
        second: i64,
        size: u64,
    },
    /// An equal stamp proves equal contents only if it is `trusted`.
    Contents {
        executable: bool,
        digest: Digest,
        stamp: Stamp,
        trusted: bool,
    },
}

impl State {
    /// When a file that was read had last been written.
    pub fn second(&self) -> Option<i64> {
        if let Self::Contents { stamp, .. } = self { Some(stamp.second()) } else { None }
    }

    /// What a look at a path learns.
    pub fn of(found: &Found) -> Self {
        match found {
            Found::Absent => Self::Absent,
            Found::Folder(_) => Self::Folder,
            Found::Link(target, _) => Self::Link(target.clone()),
            Found::File { executable, .. } => Self::File { executable: *executable },
            Found::Special => Self::Special,
        }
    }
}

/// Checks the facts and renews their stamps. True if that made them quicker to check next time.
pub fn check(
    encoded: &mut Encoded,
    cwd: &Path,
    files: &Files,
    survey: &mut Survey,
) -> Result<bool, Miss> {
    // The passes for several archs mostly read the very same files.
    if survey.confirmed.contains(encoded) {
        return Ok(false);
    }
    let mut facts: Vec<Fact> = encoded.decode().ok_or_else(|| Miss::plain(Miss::LOST))?;
    let renewed = check_each(&mut facts, cwd, files, survey)?;
    if renewed {
        *encoded = Encoded::of(&facts);
    }
    survey.confirmed.push(encoded.clone());
    Ok(renewed)
}

fn check_each(
    facts: &mut [Fact],
    cwd: &Path,
    files: &Files,
    survey: &mut Survey,
) -> Result<bool, Miss> {
    let mut renewed = Vec::new();
    survey.expect(facts.len());
    for (index, fact) in facts.iter().enumerate() {
        if let State::Lacks(absences) = &fact.state {
            if let Some((path, found)) = absences.first_present(survey, cwd) {
                return Err(Miss::file(&Fact { path: path.into(), state: State::Absent }, &found));
            }
            continue;
        }
        let found = survey.look(&fact.path, cwd);
        let holds = match (&fact.state, &found) {
            (
                State::Contents { executable, digest, stamp, trusted },
                Found::File { executable: is_executable, stamp: now },
            ) if executable == is_executable && stamp.size == now.size => {
                (*trusted && stamp == now) || {
                    renewed.push((index, *now, now.is_lasting()));
                    files.digest(&cwd.join(&fact.path), now) == Some(*digest)
                }
            }
            (State::Listing(names), Found::Folder(_)) => {
                listing(&cwd.join(&fact.path)) == Some(*names)
            }
            (State::Timed { second, size }, Found::File { stamp, .. }) => {
                (stamp.second(), stamp.size) == (*second, *size)
            }
            (State::NotLink, found) => !matches!(found, Found::Link(..)),
            (state, found) => *state == State::of(found),
        };
        if !holds {
            return Err(Miss::file(fact, &found));
        }
    }
    if renewed.is_empty() {
        return Ok(false);
    }
    let before = twins(facts);
    for &(index, now, settled) in &renewed {
        if let State::Contents { stamp, trusted, .. } = &mut facts[index].state {
            (*stamp, *trusted) = (now, settled);
        }
    }
    match before.iter().zip(twins(facts)).position(|(before, now)| *before != now) {
        Some(index) => Err(Miss::twin(&facts[index])),
        None => Ok(renewed.iter().any(|&(.., settled)| settled)),
    }
}

/// For each file, the first one that `#pragma once` would take for the same: clang goes by the
/// inode, gcc by the contents and the second of the last write.
fn twins(facts: &[Fact]) -> Vec<(usize, usize)> {
    let (mut by_inode, mut by_time) = (HashMap::new(), HashMap::new());
    let first = |(index, fact): (usize, &Fact)| match fact.state {
        State::Contents { digest, stamp, .. } if stamp.size > 0 => (
            *by_inode.entry(stamp.inode).or_insert(index),
            *by_time.entry((digest, stamp.second())).or_insert(index),
        ),
        _ => (index, index),
    };
    facts.iter().enumerate().map(first).collect()
}
