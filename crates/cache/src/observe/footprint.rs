//! Follows paths as the kernel does, and notes every step.
//!
//! Each folder and link on the way becomes a dependency of its own. So a repointed link is always noticed,
//! and everything under a missing folder is one dependency.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Stat;
use rustix::io::Errno;
use warpcc_action::{Bindings, Digest, Slots};
use warpcc_exec::publish::MAX_LINKS;

use crate::files::Found;
use crate::stamp::Stamp;

pub struct Footprint {
    /// With no link in it.
    pub cwd: PathBuf,
    pub work: PathBuf,
    pub steps: Vec<Step>,
    places: HashMap<OsString, usize>,
    /// A path that begins with one of its folders is followed from there, wherever that is.
    pub bindings: Arc<Bindings>,
    /// The folders that a path left, or reached by another way. Elsewhere that would end otherwise.
    pub crossed: Slots,
}

/// A path with no link before its last part, as the action first met it.
pub struct Step {
    pub path: PathBuf,
    pub found: Found,
    /// The action saw the file's contents, or the folder's.
    pub read: bool,
    /// Taken at once, where the stamp would not show a change.
    pub digest: Option<Digest>,
    pub written: bool,
    /// The action records the file's time.
    pub timed: bool,
    /// At some point the action met something else there.
    pub wavered: bool,
}

pub enum End {
    /// The last step. If it is absent, the path may have gone on.
    Step(usize),
    /// A name inside the work folder.
    Work(PathBuf),
    /// Under /proc or /sys, where each process sees its own things.
    Kernel(PathBuf),
    Nowhere,
}

impl Step {
    pub fn stamp(&self) -> Option<Stamp> {
        self.found.stamp()
    }

    /// Compares the step with where the kernel says that the path leads now. A folder or link on the
    /// way may be swapped and be back before the action ends.
    pub fn confirm(&mut self, now: rustix::io::Result<Stat>) {
        self.wavered |= match (now, &self.found) {
            (Err(Errno::NOENT), found) => *found != Found::Absent,
            (Ok(now), Found::File { stamp, .. }) => (now.st_dev, now.st_ino) != stamp.inode,
            (Ok(now), Found::Folder(stamp)) => (now.st_dev, now.st_ino) != stamp.inode,
            (Ok(_), Found::Absent) => true,
            _ => false,
        };
    }
}

impl Footprint {
    pub fn new(cwd: PathBuf, work: PathBuf, bindings: Arc<Bindings>) -> Self {
        Self { cwd, work, steps: Vec::new(), places: HashMap::new(), bindings, crossed: 0 }
    }

    pub fn follow(&mut self, path: &Path) -> End {
        let start = self.bindings.holding(path).map(|(_, real, rest)| (real.to_owned(), rest));
        let (here, rest) = start.unwrap_or((PathBuf::new(), path));
        self.walk(here, rest, MAX_LINKS)
    }

    fn cross(&mut self, here: &Path) {
        let mut folders = self.bindings.folders();
        self.crossed |=
            folders.find(|(.., real)| real.as_os_str() == here.as_os_str()).map_or(0, |it| it.0);
    }

    fn walk(&mut self, mut here: PathBuf, path: &Path, links: usize) -> End {
        here.reserve(path.as_os_str().len() + 1);
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir if here.file_name().is_some() || here.has_root() => {
                    self.cross(&here);
                    here.pop();
                    continue;
                }
                part => here.push(part),
            }
            self.cross(&here);
            if self.in_work(&here) {
                continue;
            }
            if here.as_os_str() == "/proc" || here.as_os_str() == "/sys" {
                return End::Kernel(here.join(parts));
            }
            let step = self.step(&here);
            match &self.steps[step].found {
                Found::Folder(_) => {}
                Found::Link(target, _) if links > 0 => {
                    let onward = Path::new(target).join(parts);
                    let left = self.bindings.holding(&here).filter(|_| onward.is_absolute());
                    self.crossed |= left.map_or(0, |(slots, ..)| slots);
                    here.pop();
                    return self.walk(here, &onward, links - 1);
                }
                Found::Absent => return End::Step(step),
                _ if parts.next().is_none() => return End::Step(step),
                _ => return End::Nowhere,
            }
        }
        match here.strip_prefix(&self.work) {
            Ok(name) => End::Work(name.to_owned()),
            Err(_) => End::Step(self.step(&here)),
        }
    }

    fn in_work(&self, path: &Path) -> bool {
        // The folder's name is random, so nothing else starts with the same bytes.
        path.as_os_str().as_encoded_bytes().starts_with(self.work.as_os_str().as_encoded_bytes())
    }

    fn step(&mut self, path: &Path) -> usize {
        if let Some(&step) = self.places.get(path.as_os_str()) {
            return step;
        }
        let found = Found::at(&self.cwd.join(path));
        self.places.insert(path.into(), self.steps.len());
        self.steps.push(Step {
            path: path.into(),
            found,
            read: false,
            digest: None,
            written: false,
            timed: false,
            wavered: false,
        });
        self.steps.len() - 1
    }

    /// A step's absolute path.
    pub fn real(&self, path: &Path) -> PathBuf {
        let mut real = self.cwd.clone();
        for part in path.components() {
            match part {
                Component::ParentDir => _ = real.pop(),
                part => real.push(part),
            }
        }
        real
    }
}
