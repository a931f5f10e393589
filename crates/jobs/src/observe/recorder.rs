//! Notes a job's accesses as they happen, and the first one that makes it unfit to cache.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use rustix::io::Errno;

use super::footprint::{End, Footprint};
use super::program::Program;
use super::searches::Searches;
use super::{Access, Use};
use crate::cache::files::{Files, Found, listing};
use crate::cache::stamp::Stamp;
use crate::cache::variables::matches_any;
use crate::work::{WorkFolder, is_work};
use crate::{Action, Caching, Job, Settings, WORK};

/// A file that is only measured counts by its contents up to this size, as a header would.
const MEASURED_LIMIT: u64 = 1 << 20;
const HARMLESS_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/tty", "/dev/*random"];
/// The C library asks these for the user's name.
const NAME_SERVICES: &[&str] = &["*/nscd/socket", "*/sss/pipes/nss", "/run/systemd/userdb/*"];
/// Compilers always ask for these. `PATH` counts once it is searched, `TMPDIR` is always set, and no
/// job has a terminal.
const IDLY_ASKED: &[&str] = &["PATH", "TMP", "TEMP", "TEMPDIR", "TERM", "COLORTERM"];
const SHELLS: &[&str] = &["sh", "dash", "bash"];

pub struct Recorder<'a> {
    pub(super) job: &'a Job,
    pub(super) settings: &'a Settings,
    pub(super) files: &'a Files,
    /// Puts an earlier job's output on disk, for a job that did not declare it.
    fetch: &'a (dyn Fn(&Path) + Sync),
    pub(super) footprint: Footprint,
    pub(super) searches: Searches,
    pub(super) variables: BTreeSet<OsString>,
    /// The folder that the job starts in, as the plan names it and as it really is.
    start: (PathBuf, PathBuf),
    first_in_path: Option<PathBuf>,
    /// The time zone file, which compilers open only to expand `__DATE__` and its kin.
    zone: Option<PathBuf>,
    programs: HashSet<usize>,
    /// The steps of the declared outputs outside the work folder.
    pub(super) outputs: Vec<(&'a Path, usize)>,
    /// Other folders that relative paths started from.
    pub(super) bases: HashSet<PathBuf>,
    /// Undeclared files in the work folder that the job made, or looked for in vain.
    pub(super) created: BTreeSet<PathBuf>,
    pub(super) missing: BTreeSet<PathBuf>,
    /// What was there when the job set out to make or replace a file outside the work folder.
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
    pub searched_path: bool,
    pub asked_cpu: bool,
}

impl<'a> Recorder<'a> {
    /// Starts with what the job declares, so that a change from now on is noticed.
    pub fn new(
        job: &'a Job,
        settings: &'a Settings,
        files: &'a Files,
        work: &WorkFolder,
        fetch: &'a (dyn Fn(&Path) + Sync),
    ) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let start = job.command().and_then(|command| command.cwd.as_ref());
        let start = PathBuf::from(start.map(|cwd| work.expand(cwd.as_ref())).unwrap_or_default());
        let path = job.variable("PATH", settings).map(|path| work.expand(path));
        let path: Vec<PathBuf> = path.iter().flat_map(std::env::split_paths).collect();
        let zone = job.variable("TZ", settings).map_or(OsStr::new("/etc/localtime"), visible_zone);
        let zone = zone.as_bytes().strip_prefix(b":").map_or(zone, OsStr::from_bytes);
        let mut recorder = Self {
            job,
            settings,
            files,
            fetch,
            footprint: Footprint::new(real(settings.cwd.clone()), work.path().into()),
            start: (start.clone(), real(settings.cwd.join(start))),
            searches: Searches::default(),
            variables: BTreeSet::new(),
            first_in_path: path.first().cloned(),
            zone: (job.caching == Caching::Observed).then(|| zone.into()),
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

    /// Lets the job read a work file that holds nothing beyond its key.
    pub fn allow(&mut self, file: &Path) {
        self.created.insert(file.to_owned());
    }

    /// A value for `TZ` that means the same as the job's own, but makes the C library open a file.
    pub fn zone(&self) -> Option<&OsStr> {
        self.zone.as_ref().and(self.job.variable("TZ", self.settings)).map(visible_zone)
    }

    fn declare(&mut self, work: &WorkFolder, path: &[PathBuf]) {
        let job = self.job;
        if let Action::Command(command) = &job.action {
            let program = PathBuf::from(work.expand(command.program.as_ref()));
            if program.as_os_str().as_bytes().contains(&b'/') {
                self.touch(&self.start.0.join(program), Use::Run);
            } else {
                self.traits.searched_path = true;
                let mut places = path.iter().map(|folder| folder.join(&program));
                places.find(|place| self.touch(&self.start.0.join(place), Use::Run));
            }
        }
        for input in job.inputs.iter().filter(|input| !is_work(input)) {
            self.touch(input, Use::Read);
        }
        for output in job.outputs.iter().filter(|output| !is_work(output)) {
            match self.footprint.follow(output) {
                End::Step(step) if self.footprint.steps[step].found != Found::Special => {
                    self.outputs.push((output, step));
                }
                _ => _ = self.touch(output, Use::Replace),
            }
        }
    }

    pub fn note(&mut self, access: Access) {
        match access {
            Access::Hidden => self.traits.hidden = true,
            Access::Opaque(why) => self.refuse(why.into()),
            Access::Start => self.traits.started = true,
            Access::AnyVariable => self.traits.any_variable = true,
            Access::Variable(name) if matches_any(IDLY_ASKED, name) => {}
            Access::Variable(name) => _ = self.variables.insert(name.into()),
            Access::Missing(path) => {
                self.traits.searched_path = self.traits.searched_path || self.begins_search(path);
                match &self.start.0 {
                    start if start.as_os_str().is_empty() => {
                        self.meet(path, Use::Look, Err(Errno::NOENT))
                    }
                    start => self.meet(&start.join(path), Use::Look, Err(Errno::NOENT)),
                };
            }
            Access::Path { base, path, how } => {
                self.traits.searched_path = self.traits.searched_path || self.begins_search(path);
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

    fn begins_search(&self, path: &Path) -> bool {
        // Folders are compared loosely, since a relative entry can be spelled in several ways.
        self.first_in_path
            .as_ref()
            .is_none_or(|first| first.is_relative() || path.parent() == Some(first))
    }

    pub(super) fn refuse(&mut self, why: String) {
        self.refusal.get_or_insert(why);
    }

    /// True if the path leads to a program.
    fn touch(&mut self, path: &Path, how: Use) -> bool {
        self.meet(path, how, rustix::fs::stat(self.footprint.cwd.join(path)))
    }

    /// `now` is where the path leads at the time of the access.
    fn meet(&mut self, path: &Path, how: Use, now: rustix::io::Result<Stat>) -> bool {
        let is_missing = !how.writes() && matches!(now, Err(Errno::NOENT));
        if is_missing && self.searches.note(path, &mut self.footprint) {
            return false;
        }
        match self.footprint.follow(path) {
            End::Step(step) => {
                self.footprint.steps[step].confirm(now);
                if how.writes() {
                    self.note_write(path, how);
                }
                return self.touch_step(step, how);
            }
            End::Work(name) => self.touch_work(&name, how),
            End::Kernel(path) => self.touch_kernel(&path, how),
            End::Nowhere => {}
        }
        false
    }

    fn note_write(&mut self, path: &Path, how: Use) {
        let path = self.footprint.cwd.join(path);
        let before = path.canonicalize().ok().and_then(|real| Found::at(&real).stamp());
        if how == Use::Replace || before.is_none() {
            // An unsettled stamp may be the same after the write.
            self.replaced.entry(path).or_insert(before.filter(Stamp::is_settled));
        }
    }

    fn touch_step(&mut self, index: usize, how: Use) -> bool {
        let step = &self.footprint.steps[index];
        match (&step.found, how) {
            (_, Use::Look) | (Found::Special, Use::Measure) => {}
            (Found::Special, Use::Connect) if matches_any(NAME_SERVICES, step.path.as_ref()) => {}
            (Found::Special, Use::Connect) => self.refuse("it talks to a server".into()),
            (Found::Special, _) if matches_any(HARMLESS_DEVICES, step.path.as_ref()) => {}
            (Found::Special, _) => self.refuse(format!("it uses {}", step.path.display())),
            (Found::Folder(_) | Found::File { .. }, Use::MakeFolder) => {}
            (_, how) if how.writes() => {
                if how == Use::Change {
                    self.read(index);
                }
                self.footprint.steps[index].written = true;
            }
            (Found::File { .. }, Use::Measure) if self.job.records_times => {
                self.footprint.steps[index].timed = true;
            }
            // A dry run only makes sure that the sources are there.
            (Found::File { .. }, Use::Measure) if self.is_asked_about(&step.path) => {}
            (Found::File { stamp, .. }, Use::Measure)
                if stamp.size <= MEASURED_LIMIT && !self.is_output(index) =>
            {
                self.read(index)
            }
            (Found::File { executable: true, .. }, Use::Run) => {
                self.read(index);
                self.run(index);
                return true;
            }
            (Found::Absent, Use::Run) => self.traits.ran_stranger |= step.written,
            (Found::File { .. }, Use::Read) | (Found::Folder(_), Use::List) => self.read(index),
            _ => {}
        }
        false
    }

    fn is_asked_about(&self, path: &Path) -> bool {
        let is_it = |arg: &OsString| Path::new(arg).file_name() == path.file_name();
        self.job.caching == Caching::Probe
            && !self.traits.ran_stranger
            && self.job.args().iter().any(is_it)
    }

    fn is_output(&self, index: usize) -> bool {
        self.outputs.iter().any(|&(_, step)| step == index)
    }

    fn read(&mut self, index: usize) {
        let step = &mut self.footprint.steps[index];
        if step.read || step.written {
            return;
        }
        let path = self.footprint.cwd.join(&step.path);
        step.digest = match &step.found {
            Found::File { stamp, .. } if stamp.is_settled() => None,
            Found::File { stamp, .. } => self.files.digest(&path, stamp),
            Found::Folder(_) => listing(&path),
            _ => return,
        };
        step.read = true;
    }

    fn run(&mut self, index: usize) {
        let is_first = self.programs.is_empty();
        if !self.programs.insert(index) {
            return;
        }
        let path = &self.footprint.steps[index].path;
        let program = Program::inspect(&self.footprint.cwd.join(path));
        let name = path.file_name().unwrap_or_default();
        // A known program's `system()` runs only other programs, unless the user slips it a `$`.
        let is_errand = !is_first
            && matches_any(SHELLS, name)
            && !self.job.args().iter().any(|arg| arg.as_bytes().contains(&b'$'));
        let is_known = is_errand || matches_any(self.settings.known_programs, name);
        self.traits.ran_stranger |= !(program.is_binary && is_known);
        if let Some(interpreter) = program.interpreter {
            self.touch(&interpreter, if program.is_binary { Use::Read } else { Use::Run });
        }
    }

    fn touch_work(&mut self, name: &Path, how: Use) {
        self.traits.ran_stranger |= how == Use::Run;
        let path = Path::new(WORK).join(name);
        if self.job.outputs.contains(&path)
            || (self.job.inputs.contains(&path) && !how.writes())
            || path.ancestors().any(|path| self.created.contains(path))
        {
            return;
        }
        (self.fetch)(&path);
        match Found::at(&self.footprint.work.join(name)) {
            Found::Absent if how.writes() => _ = self.created.insert(path),
            Found::Absent => _ = self.missing.insert(path),
            // Tools list their temporary folder to clear their own files out of it.
            Found::Folder(_) if how != Use::List || name.as_os_str().is_empty() => {}
            _ => self.refuse(format!("it uses {}, which it does not declare", path.display())),
        }
    }

    fn touch_kernel(&mut self, path: &Path, how: Use) {
        self.traits.asked_cpu |= path == Path::new("/proc/cpuinfo");
        let path = path.as_os_str();
        let is_stream = matches_any(&["/proc/*/fd/*", "/proc/*/root/*", "/proc/*/cwd/*"], path);
        let is_captured =
            how.writes() && matches_any(&["/proc/self/fd/1", "/proc/self/fd/2"], path);
        if is_stream && !is_captured && !matches!(how, Use::Look | Use::Measure) {
            self.refuse(format!("it uses {}", path.display()));
        }
    }
}

fn visible_zone(zone: &OsStr) -> &OsStr {
    if zone.is_empty() || zone == ":" { OsStr::new("UTC0") } else { zone }
}
