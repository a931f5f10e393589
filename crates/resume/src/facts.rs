//! What a process has learned of the file system, in a form that can be checked again.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::task::{Access, Refusal, Result, Task};

/// The answer is the program itself, or one that any run might get.
const CONSTANT_OR_RANDOM: [&str; 3] = ["/proc/self/exe", "/dev/urandom", "/dev/null"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    states: BTreeMap<Access, State>,
    /// Of each file that this process has read, from before it did.
    #[serde(skip)]
    stamps: Vec<(OsString, Option<[i64; 3]>)>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    Unchecked,
    Missing(Option<i32>),
    /// Its device, inode and mode. gcc searches a folder once, however many names it has.
    Folder([u64; 3]),
    /// Its contents, mode and time. `#pragma once` goes by the time too.
    File([u8; 32], u32, i64),
    /// Of the kernel's own files, which have no size.
    Contents(Vec<u8>),
    Link(OsString, Box<State>),
    RealPath(OsString),
}

impl State {
    fn digest(&self) -> Option<&[u8; 32]> {
        match self {
            Self::File(digest, ..) => Some(digest),
            Self::Link(_, state) => state.digest(),
            _ => None,
        }
    }
}

impl Facts {
    pub fn note(&mut self, access: Access, task: &Task) -> Result<()> {
        if let Access::Read(path) = &access {
            self.stamps.push((path.clone(), stamp(path, task)));
        }
        let state = match access {
            Access::Missing(_) => State::Missing(Some(libc::ENOENT)),
            _ => state(&access, task)?,
        };
        self.states.insert(access, state);
        Ok(())
    }

    /// False if a file has changed meanwhile, so that the process may have read other contents.
    pub fn are_steady(&self, task: &Task) -> bool {
        self.stamps.iter().all(|(path, known)| stamp(path, task) == *known)
    }

    pub fn has(&self, access: &Access) -> bool {
        self.states.contains_key(access)
    }

    /// The plain files that it has read.
    pub fn opened(&self) -> impl Iterator<Item = &OsStr> {
        self.states.iter().filter_map(|(access, state)| match access {
            Access::Read(path) => state.digest().map(|_| &**path),
            _ => None,
        })
    }

    pub fn has_file(&self, digest: &[u8; 32]) -> bool {
        self.states.values().any(|state| state.digest() == Some(digest))
    }

    /// `None` unless the path has been [resolved](Access::Resolve). The error is a number.
    pub fn real_path(&self, path: &OsStr) -> Option<std::result::Result<&OsStr, i32>> {
        match self.states.get(&Access::Resolve(path.into()))? {
            State::RealPath(real) => Some(Ok(real)),
            State::Missing(error) => error.map(Err),
            _ => None,
        }
    }

    /// `observer` sees each file before it is checked, so that no change can slip between the two. It
    /// is told that a path is missing only if that is still so.
    pub fn check(&self, task: &Task, observer: &mut dyn FnMut(&Access)) -> Result<()> {
        let mut holds = |access: &Access, known: &State| match access {
            Access::Missing(path) => is_missing(path, task).then(|| observer(access)).is_some(),
            _ => {
                observer(access);
                state(access, task).as_ref() == Ok(known)
            }
        };
        self.states.iter().try_for_each(
            |(access, known)| if holds(access, known) { Ok(()) } else { access.stale() },
        )
    }

    pub fn variables(&self) -> impl Iterator<Item = &OsStr> {
        self.states
            .keys()
            .filter_map(|it| if let Access::Variable(name) = it { Some(&**name) } else { None })
    }
}

/// Whether every call that names this path fails alike.
pub fn is_missing(path: &OsStr, task: &Task) -> bool {
    // These lead elsewhere for each process.
    !["/proc", "/dev"].iter().any(|folder| Path::new(path).starts_with(folder))
        && task.cwd.join(path).symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound)
}

fn stamp(path: &OsStr, task: &Task) -> Option<[i64; 3]> {
    let file = task.cwd.join(path).metadata().ok().filter(|it| it.is_file() && it.len() > 0)?;
    Some([file.ino() as i64, file.ctime(), file.ctime_nsec()])
}

fn state(access: &Access, task: &Task) -> Result<State> {
    let path = match access {
        Access::Variable(_) | Access::Missing(_) => return Ok(State::Unchecked),
        Access::Resolve(path) if Path::new(path).starts_with("/proc") => {
            return Refusal::lasting(format!("it uses {}", path.display()));
        }
        Access::Resolve(path) => {
            let real = task.cwd.join(path).canonicalize().map(|it| State::RealPath(it.into()));
            return Ok(real.unwrap_or_else(|error| State::Missing(error.raw_os_error())));
        }
        Access::Look(path) | Access::Measure(path) | Access::Read(path) => path,
    };
    if CONSTANT_OR_RANDOM.iter().any(|name| path == name) {
        return Ok(State::Unchecked);
    }
    let path = task.cwd.join(path);
    match path.symlink_metadata() {
        Ok(link) if link.is_symlink() => {
            let state = state_of(&path, path.metadata(), task)?;
            Ok(State::Link(fs::read_link(&path)?.into(), state.into()))
        }
        found => state_of(&path, found, task),
    }
}

fn state_of(path: &Path, found: std::io::Result<Metadata>, task: &Task) -> Result<State> {
    let is_plain = !path.starts_with("/proc");
    Ok(match found {
        Err(error) => State::Missing(error.raw_os_error()),
        Ok(_) if path.starts_with("/proc/sys") || path.starts_with("/sys") => {
            State::Contents(fs::read(path).unwrap_or_default())
        }
        Ok(it) if is_plain && it.is_dir() => State::Folder([it.dev(), it.ino(), it.mode().into()]),
        Ok(it) if is_plain && it.is_file() => {
            let Some(digest) = (task.digest)(path) else {
                return Refusal::passing(format!("{} cannot be read", path.display()));
            };
            State::File(digest, it.mode(), it.mtime())
        }
        Ok(_) => return Refusal::lasting(format!("it uses {}", path.display())),
    })
}
