//! What a result assumes about the file system, and whether that still holds.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{Files, Found, Stamp, Survey, listing, telling_stamp};
use super::miss::Miss;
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
    /// A folder has none of these names. An equal stamp proves it without a look at each.
    Lacks {
        /// Each ends in a slash.
        #[serde(with = "whole")]
        names: OsString,
        stamp: Stamp,
    },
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
            Found::Link(target) => Self::Link(target.clone()),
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
        if let State::Lacks { names, stamp } = &fact.state {
            check_absent(Path::new(&fact.path), names, stamp, cwd, survey)?;
            continue;
        }
        let found = survey.look(&fact.path, cwd);
        let holds = match (&fact.state, &found) {
            (
                State::Contents { executable, digest, stamp, trusted },
                Found::File { executable: is_executable, stamp: now },
            ) if executable == is_executable && stamp.size == now.size => {
                (*trusted && stamp == now) || {
                    renewed.push((index, *now, now.is_settled()));
                    files.digest(&cwd.join(&fact.path), now) == Some(*digest)
                }
            }
            (State::Listing(names), Found::Folder(_)) => {
                listing(&cwd.join(&fact.path)) == Some(*names)
            }
            (State::Timed { second, size }, Found::File { stamp, .. }) => {
                (stamp.second(), stamp.size) == (*second, *size)
            }
            (State::NotLink, found) => !matches!(found, Found::Link(_)),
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

fn check_absent(
    folder: &Path,
    names: &OsStr,
    stamp: &Stamp,
    cwd: &Path,
    survey: &mut Survey,
) -> Result<(), Miss> {
    if survey.look(folder.as_os_str(), cwd) == Found::Folder(*stamp) {
        return Ok(());
    }
    Path::new(names).iter().try_for_each(|name| {
        let fact = Fact { path: folder.join(name).into(), state: State::Absent };
        match survey.look(&fact.path, cwd) {
            Found::Absent => Ok(()),
            found => Err(Miss::file(&fact, &found)),
        }
    })
}

/// Joins the facts about absent names, which are most of all facts, by their folder.
pub fn condense(facts: Vec<Fact>) -> Vec<Fact> {
    let mut condensed: Vec<Fact> = Vec::new();
    let mut folders: HashMap<PathBuf, Option<usize>> = HashMap::new();
    for fact in facts {
        let path = Path::new(&fact.path);
        let folder = path.parent().filter(|folder| folder.is_absolute());
        let Some((folder, name)) =
            folder.zip(path.file_name()).filter(|_| fact.state == State::Absent)
        else {
            condensed.push(fact);
            continue;
        };
        let place = *folders.entry(folder.into()).or_insert_with(|| {
            let state = State::Lacks { names: OsString::new(), stamp: telling_stamp(folder)? };
            condensed.push(Fact { path: folder.into(), state });
            Some(condensed.len() - 1)
        });
        match place.map(|place| &mut condensed[place].state) {
            // The name must have been seen absent since the stamp was taken.
            Some(State::Lacks { names, .. }) if Found::at(path) == Found::Absent => {
                names.extend([name, "/".as_ref()]);
            }
            _ => condensed.push(fact),
        }
    }
    condensed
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
