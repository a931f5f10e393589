//! One compile, as the log keeps it.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub type Micros = u64;

/// Since the Unix epoch.
pub fn now() -> Micros {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

/// Without `.` and `..`, as a name to show or compare. No link is followed.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}

/// Paths are text, since they are only shown and compared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compile {
    /// The run of make, ninja or the like that it was part of.
    pub build: Option<u64>,
    pub start: Micros,
    pub wall: Micros,
    pub cores: u32,
    pub folder: String,
    /// Empty for a link.
    pub source: String,
    pub output: String,
    /// The compiler and its arguments, if it had one source.
    pub command: Vec<OsString>,
    pub succeeded: bool,
    pub steps: Vec<Step>,
    pub shortcuts: Vec<Shortcut>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    /// Empty for a step that serves every arch.
    pub arch: String,
    /// From the compile's start.
    pub start: Micros,
    /// For a hit, what it took when it ran.
    pub time: Micros,
    pub memory: u64,
    pub result: StepResult,
    /// The earlier steps that it had to wait for.
    pub after: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StepResult {
    Hit,
    /// Why the cache had no result.
    Miss(String),
    /// It always runs.
    Uncached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortcut {
    pub name: String,
    /// What it saved, where this compile measured that; or why it declined.
    pub result: Result<Option<Micros>, String>,
}

impl Compile {
    pub fn end(&self) -> Micros {
        self.start.saturating_add(self.wall)
    }

    pub fn source_path(&self) -> PathBuf {
        tidy(&Path::new(&self.folder).join(&self.source))
    }

    pub fn output_path(&self) -> PathBuf {
        tidy(&Path::new(&self.folder).join(&self.output))
    }

    pub fn is_hit(&self) -> bool {
        self.steps.iter().any(|step| !step.ran())
            && self.steps.iter().all(|step| !matches!(step.result, StepResult::Miss(_)))
    }
}

impl Step {
    pub fn ran(&self) -> bool {
        self.result != StepResult::Hit
    }

    pub fn label(&self) -> String {
        if self.arch.is_empty() {
            self.name.clone()
        } else {
            format!("{} {}", self.name, self.arch)
        }
    }
}
