//! What a process has learned of the file system, in a form that can be checked again.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use crate::task::{Access, Refusal, Result, Task};

/// The answer is the program itself, or one that any run might get.
const CONSTANT_OR_RANDOM: [&str; 3] = ["/proc/self/exe", "/dev/urandom", "/dev/null"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts(Vec<(Access, State)>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    Unchecked,
    Missing(Option<i32>),
    Folder,
    File([u8; 32]),
    /// Of the kernel's own files, which have no size.
    Contents(Vec<u8>),
    Link(Vec<u8>, Box<State>),
}

impl Facts {
    pub fn note(&mut self, access: &Access, task: &Task) -> Result<()> {
        if self.accesses().all(|known| known != access) {
            let state = state(access, task)?;
            self.0.push((access.clone(), state));
        }
        Ok(())
    }

    pub fn hold(&self, task: &Task) -> bool {
        self.0.iter().all(|(access, known)| state(access, task).as_ref() == Ok(known))
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.0.iter().map(|(access, _)| access)
    }
}

fn state(access: &Access, task: &Task) -> Result<State> {
    let (Access::Look(path) | Access::Measure(path) | Access::Read(path)) = access else {
        return Ok(State::Unchecked);
    };
    if CONSTANT_OR_RANDOM.iter().any(|name| path == name) {
        return Ok(State::Unchecked);
    }
    let path = task.cwd.join(path);
    let state = match path.metadata() {
        Err(error) => State::Missing(error.raw_os_error()),
        Ok(_) if path.starts_with("/proc/sys") || path.starts_with("/sys") => {
            State::Contents(fs::read(&path).unwrap_or_default())
        }
        Ok(file) if file.is_dir() && !path.starts_with("/proc") => State::Folder,
        Ok(file) if file.is_file() && !path.starts_with("/proc") => match (task.digest)(&path) {
            Some(digest) => State::File(digest),
            None => return Refusal::passing(format!("{} cannot be read", path.display())),
        },
        Ok(_) => return Refusal::lasting(format!("it uses {}", path.display())),
    };
    Ok(match fs::read_link(&path) {
        Ok(target) => State::Link(target.as_os_str().as_bytes().into(), state.into()),
        Err(_) => state,
    })
}
