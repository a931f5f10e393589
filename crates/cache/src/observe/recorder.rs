//! Notes an action's accesses as they happen, and the first one that makes it unfit to cache.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use warpcc_action::{Access, Action, Caching, Observer, Program, Use, is_work, matches_any};
use warpcc_exec::{Settings, WorkFolder};

use super::footprint::{End, Footprint};
use super::searches::Searches;
use crate::files::{Files, Found};
use crate::search_paths::{Names, Variable};
use crate::stamp::Stamp;

/// Compilers always ask for these. `PATH` counts once it is searched, `TMPDIR` is always set, and no
/// action has a terminal.
const IDLY_ASKED: &[&str] = &["PATH", "TMP", "TEMP", "TEMPDIR", "TERM", "COLORTERM"];

pub struct Recorder<'a> {
    pub(super) action: &'a Action,
    pub(super) settings: &'a Settings,
    pub(super) files: &'a Files,
    /// Puts an earlier action's output on disk, for an action that did not declare it.
    pub(super) fetch: &'a (dyn Fn(&Path) + Sync),
    pub(super) footprint: Footprint,
    pub(super) searches: Searches,
    pub(super) variables: BTreeSet<OsString>,
    /// The folder that the action starts in, as the plan names it and as it really is.
    start: (PathBuf, PathBuf),
    /// The folders of `PATH` and of `LD_LIBRARY_PATH`.
    pub(super) search_folders: [Vec<PathBuf>; 2],
    /// What it looked for in those.
    pub(super) sought: [Names; 2],
    /// The time zone file, which compilers open only to expand `__DATE__` and its kin.
    zone: Option<PathBuf>,
    pub(super) programs: HashSet<usize>,
    /// The steps of the declared outputs outside the work folder.
    pub(super) outputs: Vec<(&'a Path, usize)>,
    /// Other folders that relative paths started from.
    pub(super) bases: HashSet<PathBuf>,
    /// Undeclared files in the work folder that the action made, or looked for in vain.
    pub(super) created: BTreeSet<PathBuf>,
    pub(super) missing: BTreeSet<PathBuf>,
    /// What was there when the action set out to make or replace a file outside the work folder.
    pub(super) replaced: BTreeMap<PathBuf, Option<Stamp>>,
    pub(super) traits: Traits,
    pub(super) refusal: Option<String>,
}

#[derive(Default)]
pub(super) struct Traits {
    pub started: bool,
    pub any_variable: bool,
    pub hidden: bool,
    pub ran_stranger: bool,
    pub asked_cpu: bool,
}

impl<'a> Recorder<'a> {
    /// Starts with what the action declares, so that a change from now on is noticed.
    pub fn new(
        action: &'a Action,
        settings: &'a Settings,
        files: &'a Files,
        work: &WorkFolder,
        fetch: &'a (dyn Fn(&Path) + Sync),
    ) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let start = action.command().and_then(|command| command.cwd.as_ref());
        let start = PathBuf::from(start.map(|cwd| work.expand(cwd.as_ref())).unwrap_or_default());
        let search_folders = Variable::ALL.map(|search| {
            let value = variable(action, search.name(), settings).map(|path| work.expand(path));
            value.iter().flat_map(std::env::split_paths).collect::<Vec<_>>()
        });
        let path = search_folders[0].clone();
        let zone =
            variable(action, "TZ", settings).map_or(OsStr::new("/etc/localtime"), visible_zone);
        let zone = zone.as_bytes().strip_prefix(b":").map_or(zone, OsStr::from_bytes);
        let mut recorder = Self {
            action,
            settings,
            files,
            fetch,
            footprint: Footprint::new(
                real(settings.cwd.clone()),
                work.path().into(),
                action.relocation.bindings.clone(),
            ),
            start: (start.clone(), real(settings.cwd.join(start))),
            searches: Searches::default(),
            variables: BTreeSet::new(),
            search_folders,
            sought: Default::default(),
            zone: (action.caching == Caching::Observed).then(|| zone.into()),
            programs: HashSet::new(),
            outputs: Vec::new(),
            bases: HashSet::new(),
            created: BTreeSet::new(),
            missing: BTreeSet::new(),
            replaced: BTreeMap::new(),
            traits: Traits::default(),
            refusal: None,
        };
        recorder.declare(work, &path);
        recorder
    }

    fn declare(&mut self, work: &WorkFolder, path: &[PathBuf]) {
        let action = self.action;
        if let Program::Command(command) = &action.program {
            let program = PathBuf::from(work.expand(command.program.as_ref()));
            if program.as_os_str().as_bytes().contains(&b'/') {
                self.touch(&self.start.0.join(program), Use::Run);
            } else {
                self.sought[0].insert(program.clone().into(), None);
                let mut places = path.iter().map(|folder| folder.join(&program));
                places.find(|place| self.touch(&self.start.0.join(place), Use::Run));
            }
        }
        for input in action.inputs.iter().filter(|input| !is_work(input)) {
            self.touch(input, Use::Read);
        }
        for output in action.outputs.iter().filter(|output| !is_work(output)) {
            match self.footprint.follow(output) {
                End::Step(step) if self.footprint.steps[step].found != Found::Special => {
                    self.outputs.push((output, step));
                }
                _ => _ = self.touch(output, Use::Replace),
            }
        }
    }

    fn note_search(&mut self, path: &Path, is_opened: bool) {
        let bytes = path.as_os_str().as_bytes();
        let (folder, name) =
            bytes.split_at(memchr::memrchr(b'/', bytes).map_or(0, |slash| slash + 1));
        let [programs, libraries] = &mut self.sought;
        let folder = Path::new(OsStr::from_bytes(folder));
        // Folders are compared loosely, since a relative entry can be spelled in several ways.
        let is_first =
            |first: &PathBuf| first == folder || (first.is_relative() && folder.is_relative());
        let is_named = || self.action.command().is_some_and(|command| command.program == path);
        if self.search_folders[0].first().is_some_and(is_first) && !is_named() {
            programs.entry(OsStr::from_bytes(name).into()).or_default();
        }
        if name.ends_with(b".so") || memchr::memmem::find(name, b".so.").is_some() {
            let loaded = libraries.entry(OsStr::from_bytes(name).into()).or_default();
            *loaded = if is_opened { Some(path.into()) } else { loaded.take() };
        }
    }

    pub(super) fn refuse(&mut self, why: String) {
        self.refusal.get_or_insert(why);
    }
}

impl Observer for Recorder<'_> {
    fn note(&mut self, access: Access) {
        match access {
            Access::Scratch(file) => _ = self.created.insert(file.to_owned()),
            Access::Hidden => self.traits.hidden = true,
            Access::Opaque(why) => self.refuse(why.into()),
            Access::Start => self.traits.started = true,
            Access::AnyVariable => self.traits.any_variable = true,
            Access::Variable(name) if is_idly_asked(name) => {}
            Access::Variable(name) => _ = self.variables.insert(name.into()),
            Access::Missing(path) => {
                self.note_search(path, false);
                match &self.start.0 {
                    start if start.as_os_str().is_empty() => {
                        self.meet(path, Use::Look, Err(Errno::NOENT))
                    }
                    start => self.meet(&start.join(path), Use::Look, Err(Errno::NOENT)),
                };
            }
            Access::Path { base, path, how } => {
                self.note_search(path, how == Use::Read);
                if how == Use::Read && self.zone.as_ref().is_some_and(|zone| path.ends_with(zone)) {
                    self.refuse("it uses the date or time".into());
                }
                match base.filter(|&base| base != self.start.1) {
                    _ if path.is_absolute() => self.touch(path, how),
                    None => self.touch(&self.start.0.join(path), how),
                    Some(base) => {
                        self.bases.insert(base.into());
                        self.touch(&base.join(path), how)
                    }
                };
            }
        }
    }

    fn zone(&self) -> Option<&OsStr> {
        self.zone.as_ref().and(variable(self.action, "TZ", self.settings)).map(visible_zone)
    }
}

pub fn is_idly_asked(name: &OsStr) -> bool {
    matches_any(IDLY_ASKED, name)
}

fn variable<'a>(action: &'a Action, name: &str, settings: &'a Settings) -> Option<&'a OsStr> {
    action.variable(name, settings.env.get(OsStr::new(name)))
}

fn visible_zone(zone: &OsStr) -> &OsStr {
    if zone.is_empty() || zone == ":" { OsStr::new("UTC0") } else { zone }
}
