//! What a result assumes about the file system, and whether that still holds.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpcc_action::{Bindings, Digest, Miss};

use crate::absences::{Absences, Lacking};
use crate::encoded::{Encoded, whole};
use crate::files::{Files, Found, StatCache, listing, short};
use crate::loader_cache;
use crate::stamp::Stamp;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dependency {
    /// Relative where the action's own path was, so that it holds in another checkout.
    #[serde(with = "whole")]
    pub path: OsString,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    Absent,
    /// About many folders at once. The dependency's own path is empty.
    Lacks(Box<Absences>),
    /// Anything but a link, or nothing.
    NotLink,
    Folder,
    Listing(Digest),
    /// What the loader's cache says of these names.
    Libraries(Vec<OsString>, Digest),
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

/// Checks the dependencies and renews their stamps. True if that made them quicker to check next time.
pub fn check(
    encoded: &mut Encoded,
    cwd: &Path,
    files: &Files,
    stat_cache: &mut StatCache,
) -> Result<bool, Miss> {
    // The passes for several archs mostly read the very same files.
    if stat_cache.confirmed.contains(encoded) {
        return Ok(false);
    }
    let mut dependencies: Vec<Dependency> =
        encoded.decode().ok_or_else(|| Miss::plain(Miss::LOST))?;
    let renewed = check_each(&mut dependencies, cwd, files, stat_cache)?;
    if renewed {
        *encoded = Encoded::of(&dependencies);
    }
    stat_cache.confirmed.push(encoded.clone());
    Ok(renewed)
}

/// As [`check`], for a list from another machine or checkout. Its paths are moved from the first
/// folders to the second. Its stamps prove nothing here, and are replaced.
pub fn check_foreign(
    encoded: &mut Encoded,
    [from, to]: [&Bindings; 2],
    cwd: &Path,
    files: &Files,
    stat_cache: &mut StatCache,
) -> Result<(), Miss> {
    let mut dependencies: Vec<Dependency> =
        encoded.decode().ok_or_else(|| Miss::plain(Miss::LOST))?;
    for dependency in &mut dependencies {
        let is_way = dependency.state == State::NotLink;
        (relocate(&mut dependency.path, from, to) || is_way).then_some(()).ok_or_else(misplaced)?;
        match &mut dependency.state {
            State::Contents { trusted, .. } => *trusted = false,
            State::Lacks(absences) => {
                let mut folders = absences.folders.iter_mut();
                folders
                    .all(|it| relocate(&mut it.path, from, to))
                    .then_some(())
                    .ok_or_else(misplaced)?;
            }
            _ => {}
        }
    }
    // Taken before the check, so that a later change cannot leave the same stamp.
    let stamp_here = |folder: &mut Lacking| {
        folder.stamp = None;
        match stat_cache.look(&folder.path, cwd) {
            Found::Folder(stamp) if stamp.is_lasting() => Some(stamp),
            _ => None,
        }
    };
    let stamps: Vec<_> = searched_folders(&mut dependencies).map(stamp_here).collect();
    check_each(&mut dependencies, cwd, files, stat_cache)?;
    searched_folders(&mut dependencies).zip(stamps).for_each(|(folder, now)| folder.stamp = now);
    *encoded = Encoded::of(&dependencies);
    Ok(())
}

/// False if the path led into one of the new folders from outside. From now on it would move with that.
fn relocate(path: &mut OsString, from: &Bindings, to: &Bindings) -> bool {
    let Some((slots, _, rest)) = from.holding(path.as_ref()) else {
        return to.holding(path.as_ref()).is_none();
    };
    let folder =
        to.folders().filter(|folder| folder.0 == slots).flat_map(|(.., real)| real.components());
    *path = folder.chain(rest.components()).collect::<PathBuf>().into();
    true
}

fn misplaced() -> Miss {
    Miss::plain("working folder changed")
}

fn searched_folders(dependencies: &mut [Dependency]) -> impl Iterator<Item = &mut Lacking> {
    dependencies.iter_mut().flat_map(|dependency| match &mut dependency.state {
        State::Lacks(absences) => &mut absences.folders[..],
        _ => &mut [],
    })
}

fn check_each(
    dependencies: &mut [Dependency],
    cwd: &Path,
    files: &Files,
    stat_cache: &mut StatCache,
) -> Result<bool, Miss> {
    let mut renewed = Vec::new();
    stat_cache.expect(dependencies.len());
    for (index, dependency) in dependencies.iter().enumerate() {
        if let State::Lacks(absences) = &dependency.state {
            if let Some((path, found)) = absences.first_present(stat_cache, cwd) {
                return Err(broken(
                    &Dependency { path: path.into(), state: State::Absent },
                    &found,
                ));
            }
            continue;
        }
        let found = stat_cache.look(&dependency.path, cwd);
        let holds = match (&dependency.state, &found) {
            (
                State::Contents { executable, digest, stamp, trusted },
                Found::File { executable: is_executable, stamp: now },
            ) if executable == is_executable && stamp.size == now.size => {
                (*trusted && stamp == now) || {
                    renewed.push((index, *now, now.is_lasting()));
                    files.digest(&cwd.join(&dependency.path), now) == Some(*digest)
                }
            }
            (State::Listing(names), Found::Folder(_)) => {
                listing(&cwd.join(&dependency.path)) == Some(*names)
            }
            (State::Libraries(names, entries), Found::File { .. }) => {
                loader_cache::digest(dependency.path.as_ref(), names) == Some(*entries)
            }
            (State::Timed { second, size }, Found::File { stamp, .. }) => {
                (stamp.second(), stamp.size) == (*second, *size)
            }
            (State::NotLink, found) => !matches!(found, Found::Link(..)),
            (state, found) => *state == State::of(found),
        };
        if !holds {
            return Err(broken(dependency, &found));
        }
    }
    if renewed.is_empty() {
        return Ok(false);
    }
    let before = twins(dependencies);
    for &(index, now, settled) in &renewed {
        if let State::Contents { stamp, trusted, .. } = &mut dependencies[index].state {
            (*stamp, *trusted) = (now, settled);
        }
    }
    match before.iter().zip(twins(dependencies)).position(|(before, now)| *before != now) {
        Some(index) => Err(twinned(&dependencies[index])),
        None => Ok(renewed.iter().any(|&(.., settled)| settled)),
    }
}

/// For each file, the first one that `#pragma once` would take for the same: clang goes by the
/// inode, gcc by the contents and the second of the last write.
fn twins(dependencies: &[Dependency]) -> Vec<(usize, usize)> {
    let (mut by_inode, mut by_time) = (HashMap::new(), HashMap::new());
    let first = |(index, dependency): (usize, &Dependency)| match dependency.state {
        State::Contents { digest, stamp, .. } if stamp.size > 0 => (
            *by_inode.entry(stamp.inode).or_insert(index),
            *by_time.entry((digest, stamp.second())).or_insert(index),
        ),
        _ => (index, index),
    };
    dependencies.iter().enumerate().map(first).collect()
}

fn broken(dependency: &Dependency, now: &Found) -> Miss {
    let (path, name) = (Path::new(&dependency.path), short(&dependency.path));
    match (&dependency.state, now) {
        (State::Absent, Found::Folder(_)) => {
            Miss { kind: "new file", reason: format!("new folder {}", path.display()) }
        }
        (State::Absent, _) => Miss::new_file(path),
        (_, Found::Absent) => {
            Miss { kind: "file removed", reason: format!("{} is gone", path.display()) }
        }
        (State::Link(_), _) | (_, Found::Link(..)) => Miss::changed("link changed", name),
        (State::Contents { executable: true, .. }, _) => Miss::changed("tool changed", name),
        _ => Miss::changed("file changed", name),
    }
}

fn twinned(dependency: &Dependency) -> Miss {
    let reason =
        format!("{} became, or stopped being, the same file as another", short(&dependency.path));
    Miss { kind: "link changed", reason }
}
