//! What each use of a path means for an action's result.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::Stat;
use rustix::io::Errno;
use warpcc_action::{Caching, Use, WORK, matches_any};

use super::Recorder;
use super::executable::Executable;
use super::footprint::End;
use crate::files::{Found, listing};
use crate::stamp::Stamp;

/// A file that is only measured counts by its contents up to this size, as a header would.
const MEASURED_LIMIT: u64 = 1 << 20;
const HARMLESS_DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/tty", "/dev/*random"];
/// The C library asks these for the user's name.
const NAME_SERVICES: &[&str] = &["*/nscd/socket", "*/sss/pipes/nss", "/run/systemd/userdb/*"];
const SHELLS: &[&str] = &["sh", "dash", "bash"];

impl Recorder<'_> {
    /// True if the path leads to a program.
    pub(super) fn touch(&mut self, path: &Path, how: Use) -> bool {
        self.meet(path, how, rustix::fs::stat(self.footprint.cwd.join(path)))
    }

    /// `now` is where the path leads at the time of the access.
    pub(super) fn meet(&mut self, path: &Path, how: Use, now: rustix::io::Result<Stat>) -> bool {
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
            (Found::File { .. }, Use::Measure) if self.action.records_times => {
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
        self.action.caching == Caching::Probe
            && !self.traits.ran_stranger
            && self.action.args().iter().any(is_it)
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
        let program = Executable::inspect(&self.footprint.cwd.join(path));
        let name = path.file_name().unwrap_or_default();
        // A known program's `system()` runs only other programs, unless the user slips it a `$`.
        let is_errand = !is_first
            && matches_any(SHELLS, name)
            && !self.action.args().iter().any(|arg| arg.as_bytes().contains(&b'$'));
        let is_known = is_errand || matches_any(self.settings.known_programs, name);
        self.traits.ran_stranger |= !(program.is_binary && is_known);
        if let Some(interpreter) = program.interpreter {
            self.touch(&interpreter, if program.is_binary { Use::Read } else { Use::Run });
        }
    }

    fn touch_work(&mut self, name: &Path, how: Use) {
        self.traits.ran_stranger |= how == Use::Run;
        let path = Path::new(WORK).join(name);
        if self.action.outputs.contains(&path)
            || (self.action.inputs.contains(&path) && !how.writes())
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
