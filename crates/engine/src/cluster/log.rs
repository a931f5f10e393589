//! Writes down what an action asks of its surroundings, once each.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use warpcc_action::{Access, Action, Observer, Use, WORK};

use super::job::{Found, Seen, Start};

/// A time zone that only the C library has reason to open.
const CLOCK: &str = "/warpcc-clock";

pub struct Log<'a> {
    action: &'a Action,
    work: &'a Path,
    minds_clock: bool,
    asked: Vec<(Start, OsString, Use)>,
    known: HashSet<(Start, OsString, u8)>,
    /// By their names in the work folder.
    written: HashSet<PathBuf>,
    pub variables: BTreeSet<OsString>,
    pub is_watched: bool,
    pub doubt: Option<String>,
}

impl<'a> Log<'a> {
    pub fn new(action: &'a Action, work: &'a Path, minds_clock: bool) -> Self {
        let (asked, known, written, variables) = Default::default();
        let (is_watched, doubt) = (false, None);
        Self { action, work, minds_clock, asked, known, written, variables, is_watched, doubt }
    }

    fn add(&mut self, base: Option<&Path>, path: &Path, how: Use) {
        let starts_in = self.action.command().and_then(|command| command.cwd.as_deref());
        let starts_in = starts_in.and_then(|it| it.strip_prefix(WORK).ok());
        let base = base.map(PathBuf::from).or(starts_in.map(|it| self.work.join(it)));
        let whole = base.as_ref().map_or(path.into(), |base| base.join(path));
        let (start, path) = match whole.strip_prefix(self.work) {
            Ok(name) => (Start::Work, name),
            Err(_) => (base.map_or(Start::Cwd, |base| Start::Folder(base.into())), path),
        };
        if path == Path::new(CLOCK) {
            self.doubt.get_or_insert("it uses the date or time".into());
        } else if start == Start::Work && how.writes() && is_inside(path) {
            self.written.insert(path.into());
        } else if self.known.insert((start.clone(), path.into(), how as u8)) {
            self.asked.push((start, path.into(), how));
        }
    }

    /// Once the action has ended. Its own work files are left out.
    pub fn answers(&mut self, cwd: &Path) -> Vec<Seen> {
        let Action { inputs, outputs, records_times, .. } = self.action;
        let is_declared = |name: &Path| {
            let path = Path::new(WORK).join(name);
            inputs.contains(&path) || outputs.contains(&path)
        };
        let mut left = self.written.iter().filter(|name| !is_declared(name));
        if let Some(name) = left.find(|name| self.work.join(name).exists()) {
            self.doubt.get_or_insert(format!("it also writes {}", name.display()));
        }
        let answer = |(start, path, how): (Start, OsString, Use)| {
            let name = Path::new(&path);
            let found = Found::at(&start.folder(cwd, self.work).join(name), how, *records_times);
            let is_own = start == Start::Work
                && (is_declared(name)
                    || self.written.contains(name)
                    || (found == Found::Folder && is_inside(name)));
            (!is_own).then_some(Seen { start, path, how, found })
        };
        std::mem::take(&mut self.asked).into_iter().filter_map(answer).collect()
    }
}

fn is_inside(name: &Path) -> bool {
    name.components().all(|part| part != Component::ParentDir)
}

impl Observer for Log<'_> {
    fn note(&mut self, access: Access) {
        let doubt = match access {
            Access::Start => return self.is_watched = true,
            Access::Path { base, path, how } => return self.add(base, path, how),
            Access::Missing(path) => return self.add(None, path, Use::Look),
            Access::Variable(name) => return self.variables.extend([name.into()]),
            Access::Scratch(_) => return,
            Access::AnyVariable => "it may read any variable",
            Access::Hidden => "the worker hides which files it reads",
            Access::Opaque(why) => why,
        };
        self.doubt.get_or_insert(doubt.into());
    }

    fn zone(&self) -> Option<&OsStr> {
        self.minds_clock.then_some(CLOCK.as_ref())
    }
}
