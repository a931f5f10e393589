//! Why a job ran.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::Path;

use super::facts::{Fact, State};
use super::files::Found;

#[derive(Clone, Debug)]
pub struct Miss {
    /// What the statistics count it as.
    pub kind: &'static str,
    pub reason: String,
}

impl Miss {
    pub const FIRST: &str = "first build";
    pub const UNKEPT: &str = "last result not kept, or evicted";
    pub const LOST: &str = "entry evicted or damaged";

    pub fn plain(kind: &'static str) -> Self {
        Self { kind, reason: kind.into() }
    }

    pub fn changed(kind: &'static str, what: impl Display) -> Self {
        Self { kind, reason: format!("{what} changed") }
    }

    pub fn uncacheable(why: &str) -> Self {
        Self { kind: "not cacheable", reason: format!("not cached: {why}") }
    }

    pub fn new_file(path: &Path) -> Self {
        Self { kind: "new file", reason: format!("new file {}", path.display()) }
    }

    pub fn file(fact: &Fact, now: &Found) -> Self {
        let (path, name) = (Path::new(&fact.path), short(&fact.path));
        match (&fact.state, now) {
            (State::Absent, Found::Folder(_)) => {
                Self { kind: "new file", reason: format!("new folder {}", path.display()) }
            }
            (State::Absent, _) => Self::new_file(path),
            (_, Found::Absent) => {
                Self { kind: "file removed", reason: format!("{} is gone", path.display()) }
            }
            (State::Link(_), _) | (_, Found::Link(..)) => Self::changed("link changed", name),
            (State::Contents { executable: true, .. }, _) => Self::changed("tool changed", name),
            _ => Self::changed("file changed", name),
        }
    }

    pub fn twin(fact: &Fact) -> Self {
        let reason =
            format!("{} became, or stopped being, the same file as another", short(&fact.path));
        Self { kind: "link changed", reason }
    }
}

pub fn short(path: &OsStr) -> impl Display {
    let unnamed = if path.is_empty() { OsStr::new(".") } else { path };
    Path::new(path).file_name().unwrap_or(unnamed).display()
}
