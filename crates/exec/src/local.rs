//! The executor at the bottom of every stack, which starts a process or calls a builtin.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::Instant;
use std::{fs, io, panic};

use tempfile::TempPath;
use warpcc_action::{
    Access, Action, ActionResult, Attempt, Builtin, Command, Contents, Error, Executor, Failure,
    LONGEST_LINE, Outcome, Program, Stopper, WORK, is_work,
};

use crate::budget::NESTED;
use crate::sys::child::{self, Exit};
use crate::sys::tracer::{Follow, Substitute, Watch};
use crate::{Settings, WorkFolder, Workspace, truncation};

pub struct LocalExecutor(pub Arc<Workspace>);

impl Executor for LocalExecutor {
    fn inner(&self) -> Option<&dyn Executor> {
        None
    }

    fn run(&self, action: &Action, attempt: &mut Attempt) -> Result<ActionResult, Error> {
        let execution = Execution::new(action, &self.0, attempt.stopper)?;
        execution.run(|| match &action.program {
            Program::Command(command) => execution.run_in_full(command, attempt),
            Program::Builtin(builtin) => Ok(execution.run_builtin(builtin)),
        })
    }

    fn open(&self, path: &Path) -> Result<Option<Contents>, Error> {
        let contents = self.0.locate(path).map_or(Ok(None), |path| Contents::open(&path));
        contents.map_err(Error::io("read", path))
    }
}

/// One action in the work folder.
pub struct Execution<'a> {
    action: &'a Action,
    settings: &'a Settings,
    work: &'a WorkFolder,
    stopper: &'a Stopper,
    substitute: Option<Substitute<'a>>,
}

impl<'a> Execution<'a> {
    pub fn new(
        action: &'a Action,
        workspace: &'a Workspace,
        stopper: &'a Stopper,
    ) -> Result<Self, Error> {
        let (settings, work) = (&workspace.settings, workspace.work()?);
        Ok(Self { action, settings, work, stopper, substitute: None })
    }

    /// Runs a driver whose compiler's work `substitute` may do, if it is watched.
    pub fn run_driver(
        &self,
        command: &Command,
        attempt: &mut Attempt,
        substitute: Substitute,
    ) -> Result<ActionResult, Error> {
        let execution = Execution { substitute: Some(substitute), ..*self };
        execution.run(|| execution.run_in_full(command, attempt))
    }

    /// Does all that comes before and after the action's program, which `program` runs.
    pub fn run(
        &self,
        program: impl FnOnce() -> Result<ActionResult, Error>,
    ) -> Result<ActionResult, Error> {
        self.clear_outputs()?;
        let expand = |text: &[u8]| self.work.expand(OsStr::from_bytes(text)).into_vec();
        self.action.unscrubbed.iter().try_for_each(|input| self.rewrite(input, expand))?;
        let start = Instant::now();
        let mut result = program()?;
        result.time = start.elapsed();
        self.rename_output();
        let scrub = |text: &[u8]| self.work.scrub(text);
        result.printed.stdout = scrub(&result.printed.stdout);
        result.printed.stderr = scrub(&result.printed.stderr);
        self.action.unscrubbed.iter().try_for_each(|input| self.rewrite(input, scrub))?;
        if result.is_result_of(self.action) {
            self.action.scrubbed.iter().try_for_each(|output| self.rewrite(output, scrub))?;
        } else {
            self.remove_outside_outputs();
            if self.stopper.is_stopped() {
                result = ActionResult::new(Outcome::Skipped);
            }
        }
        Ok(result)
    }

    /// A result stands only if none of its files was cut short.
    fn run_in_full(&self, command: &Command, attempt: &mut Attempt) -> Result<ActionResult, Error> {
        let mut may_repeat = self.action.is_cacheable() && self.action.can_run_twice();
        loop {
            let result = self.run_command(command, attempt);
            let has_files = result.outcome != Outcome::Succeeded || !self.action.outputs.is_empty();
            if !result.is_result_of(self.action) || !has_files {
                return Ok(result);
            }
            match self.check_outputs() {
                Ok(true) if std::mem::take(&mut may_repeat) => self.clear_outputs()?,
                Ok(_) => return Ok(result),
                Err(message) => return Ok(ActionResult::failed(message)),
            }
        }
    }

    /// An error if an output was cut short, and true if one may have been.
    pub fn check_outputs(&self) -> Result<bool, String> {
        truncation::check(self.action, self.work)
    }

    /// An earlier action's file must not pass for this action's output.
    fn clear_outputs(&self) -> Result<(), Error> {
        let Action { inputs, outputs, .. } = self.action;
        let mut new = outputs.iter().filter(|output| is_work(output) && !inputs.contains(output));
        new.try_for_each(|output| self.work.make_room(output).map(drop))
    }

    /// If this fails, the output is missing, which its readers report.
    fn rename_output(&self) {
        let Some((folder, output)) = &self.action.renamed else { return };
        let [folder, output] = [folder, output].map(|it| self.work.locate(it, &self.settings.cwd));
        if let Some(file) = folder.read_dir().into_iter().flatten().flatten().next() {
            let _ = fs::rename(file.path(), output);
        }
        let _ = fs::remove_dir_all(folder);
    }

    fn remove_outside_outputs(&self) {
        for output in self.action.outputs.iter().filter(|output| !is_work(output)) {
            let path = self.settings.cwd.join(output);
            if path.symlink_metadata().is_ok_and(|file| file.is_file()) {
                let _ = fs::remove_file(path);
            }
        }
    }

    fn rewrite(&self, file: &Path, change: impl Fn(&[u8]) -> Vec<u8>) -> Result<(), Error> {
        let path = self.work.locate(file, &self.settings.cwd);
        if !path.is_file() {
            return Ok(());
        }
        let text = fs::read(&path).map_err(Error::io("read", &path))?;
        let changed = change(&text);
        if changed != text {
            // It may be a link to the cache's own copy.
            let written = fs::remove_file(&path).and_then(|()| fs::write(&path, changed));
            written.map_err(Error::io("write", &path))?;
        }
        Ok(())
    }

    fn run_builtin(&self, builtin: &Builtin) -> ActionResult {
        let args: Vec<OsString> = builtin.args.iter().map(|arg| self.work.expand(arg)).collect();
        match panic::catch_unwind(|| (builtin.run)(&args)) {
            Ok(Ok(printed)) => ActionResult { printed, ..ActionResult::new(Outcome::Succeeded) },
            Ok(Err(message)) => {
                ActionResult::failed(String::from_utf8_lossy(&self.work.scrub(message.as_bytes())))
            }
            Err(_) => ActionResult::failed(format!("internal error in {}", builtin.name)),
        }
    }

    fn run_command(&self, command: &Command, attempt: &mut Attempt) -> ActionResult {
        let mut args: Vec<OsString> =
            command.args.iter().map(|arg| self.work.expand(arg)).collect();
        let response_file = match self.fold(command, &mut args) {
            Ok(file) => file,
            Err(error) => {
                return ActionResult::failed(Error::io("write in", self.work.path())(error));
            }
        };
        if let Some((observer, file)) = attempt.observer.as_mut().zip(response_file.as_ref()) {
            observer
                .note(Access::Scratch(&Path::new(WORK).join(file.file_name().unwrap_or_default())));
        }
        let mut process = self.process(command);
        process.args(args);
        if let Some(input) = &command.stdin {
            match fs::File::open(self.work.locate(input, &self.settings.cwd)) {
                Ok(file) => process.stdin(file),
                Err(error) => return ActionResult::failed(Error::io("read", input)(error)),
            };
        }
        let exit = match &mut attempt.observer {
            None => child::run(process, self.stopper, None),
            Some(observer) => {
                process.envs(observer.zone().map(|zone| ("TZ", zone)));
                let watch = Watch {
                    observer: &mut |access| observer.note(access),
                    known_programs: self.settings.known_programs,
                    compilers: self.settings.compilers,
                    work: self.work.path(),
                    substitute: self.substitute,
                };
                child::run(process, self.stopper, Some(Follow::Watch(watch)))
            }
        };
        match exit {
            Ok(exit) => exit.into(),
            Err(error) => ActionResult::failed(Error::io("run", &command.program)(error)),
        }
    }

    /// Moves a long line's arguments into a file, which lasts as long as the result.
    fn fold(&self, command: &Command, args: &mut Vec<OsString>) -> io::Result<Option<TempPath>> {
        let is_long = || args.iter().map(|arg| arg.len() + 9).sum::<usize>() > LONGEST_LINE;
        let Some([lead @ .., last]) = command.response_file.filter(|_| is_long()) else {
            return Ok(None);
        };
        let mut text = Vec::new();
        for arg in args.drain(..) {
            text.push(b'"');
            for &byte in arg.as_bytes() {
                text.extend(
                    matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]),
                );
            }
            text.extend(b"\"\n");
        }
        let file = tempfile::Builder::new().prefix("args").tempfile_in(self.work.path())?;
        fs::write(&file, text)?;
        args.extend(lead.iter().map(OsString::from));
        args.push([last.as_ref(), file.path().as_os_str()].join(OsStr::new("")));
        Ok(Some(file.into_temp_path()))
    }

    /// The command's process, without its arguments.
    pub fn process(&self, command: &Command) -> process::Command {
        let Self { work, settings, .. } = self;
        let mut process = process::Command::new(work.expand(command.program.as_os_str()));
        process
            .env_clear()
            .envs(&settings.env)
            .env("TMPDIR", work.path())
            .env(NESTED, "1")
            .envs(command.env.iter().map(|(name, value)| (name, work.expand(value))))
            .current_dir(work.locate(command.cwd.as_deref().unwrap_or(".".as_ref()), &settings.cwd))
            .stdin(Stdio::null());
        process
    }
}

impl From<Exit> for ActionResult {
    fn from(exit: Exit) -> Self {
        let outcome = match exit.status.code() {
            Some(0) => Outcome::Succeeded,
            Some(status) => Outcome::Failed(Failure::Status(status)),
            None => Outcome::Failed(Failure::Signal(exit.status.signal().unwrap_or_default())),
        };
        let Exit { printed, cpu_time, peak_memory, .. } = exit;
        Self { printed, cpu_time, peak_memory, ..Self::new(outcome) }
    }
}
