//! Runs one job in a work folder.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{self, Stdio};
use std::time::Instant;
use std::{fs, io, panic};

use tempfile::TempPath;

use crate::budget::NESTED;
use crate::observe::Recorder;
use crate::sys::child::{self, Stopper};
use crate::sys::tracer::Watch;
use crate::work::{WorkFolder, is_work};
use crate::{
    Action, Builtin, Command, Error, Failure, Job, JobReport, Outcome, Settings, truncation,
};

/// Linux takes 128 KB of arguments under any stack limit, and drivers add to theirs.
const LONGEST_LINE: usize = 100_000;

pub struct Execution<'a> {
    pub job: &'a Job,
    pub settings: &'a Settings,
    pub work: &'a WorkFolder,
    pub stopper: &'a Stopper,
}

impl Execution<'_> {
    pub fn run(&self, mut recorder: Option<&mut Recorder>) -> Result<JobReport, Error> {
        self.clear_outputs()?;
        let expand = |text: &[u8]| self.work.expand(OsStr::from_bytes(text)).into_vec();
        self.job.unscrubbed.iter().try_for_each(|input| self.rewrite(input, expand))?;
        let start = Instant::now();
        let mut report = match &self.job.action {
            Action::Command(command) => self.run_in_full(command, recorder.as_deref_mut())?,
            Action::Builtin(builtin) => self.run_builtin(builtin),
        };
        report.time = start.elapsed();
        self.rename_output();
        report.side_files = recorder.map(|recorder| recorder.side_files()).unwrap_or_default();
        let scrub = |text: &[u8]| self.work.scrub(text);
        report.printed.stdout = scrub(&report.printed.stdout);
        report.printed.stderr = scrub(&report.printed.stderr);
        self.job.unscrubbed.iter().try_for_each(|input| self.rewrite(input, scrub))?;
        if report.is_result_of(self.job) {
            self.job.scrubbed.iter().try_for_each(|output| self.rewrite(output, scrub))?;
        } else {
            self.remove_outside_outputs();
            if self.stopper.is_stopped() {
                report = JobReport::new(Outcome::Skipped);
            }
        }
        Ok(report)
    }

    /// A result stands only if none of its files was cut short.
    fn run_in_full(
        &self,
        command: &Command,
        mut recorder: Option<&mut Recorder>,
    ) -> Result<JobReport, Error> {
        let mut may_repeat = self.job.is_cacheable() && self.job.can_run_twice();
        loop {
            let report = self.run_command(command, recorder.as_deref_mut());
            let has_files = report.outcome != Outcome::Succeeded || !self.job.outputs.is_empty();
            if !report.is_result_of(self.job) || !has_files {
                return Ok(report);
            }
            match truncation::check(self.job, self.work) {
                Ok(true) if std::mem::take(&mut may_repeat) => self.clear_outputs()?,
                Ok(_) => return Ok(report),
                Err(message) => return Ok(JobReport::failed(message)),
            }
        }
    }

    /// An earlier job's file must not pass for this job's output.
    fn clear_outputs(&self) -> Result<(), Error> {
        let Job { inputs, outputs, .. } = self.job;
        let mut new = outputs.iter().filter(|output| is_work(output) && !inputs.contains(output));
        new.try_for_each(|output| self.work.make_room(output).map(drop))
    }

    /// If this fails, the output is missing, which its readers report.
    fn rename_output(&self) {
        let Some((folder, output)) = &self.job.renamed else { return };
        let [folder, output] = [folder, output].map(|it| self.work.locate(it, &self.settings.cwd));
        if let Some(file) = folder.read_dir().into_iter().flatten().flatten().next() {
            let _ = fs::rename(file.path(), output);
        }
        let _ = fs::remove_dir_all(folder);
    }

    fn remove_outside_outputs(&self) {
        for output in self.job.outputs.iter().filter(|output| !is_work(output)) {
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

    fn run_builtin(&self, builtin: &Builtin) -> JobReport {
        let args: Vec<OsString> = builtin.args.iter().map(|arg| self.work.expand(arg)).collect();
        match panic::catch_unwind(|| (builtin.run)(&args)) {
            Ok(Ok(printed)) => JobReport { printed, ..JobReport::new(Outcome::Succeeded) },
            Ok(Err(message)) => {
                JobReport::failed(String::from_utf8_lossy(&self.work.scrub(message.as_bytes())))
            }
            Err(_) => JobReport::failed(format!("internal error in {}", builtin.name)),
        }
    }

    fn run_command(&self, command: &Command, mut recorder: Option<&mut Recorder>) -> JobReport {
        let mut args: Vec<OsString> =
            command.args.iter().map(|arg| self.work.expand(arg)).collect();
        let response_file = match self.fold(command, &mut args) {
            Ok(file) => file,
            Err(error) => return JobReport::failed(Error::io("write in", self.work.path())(error)),
        };
        if let Some((recorder, file)) = recorder.as_mut().zip(response_file.as_ref()) {
            recorder.allow(&Path::new(crate::WORK).join(file.file_name().unwrap_or_default()));
        }
        let mut process = self.process(command);
        process.args(args);
        if let Some(input) = &command.stdin {
            match fs::File::open(self.work.locate(input, &self.settings.cwd)) {
                Ok(file) => process.stdin(file),
                Err(error) => return JobReport::failed(Error::io("read", input)(error)),
            };
        }
        let exit = match recorder {
            None => child::run(process, self.stopper, None),
            Some(recorder) => {
                process.envs(recorder.zone().map(|zone| ("TZ", zone)));
                let watch = Watch {
                    observer: &mut |access| recorder.note(access),
                    known_programs: self.settings.known_programs,
                    compilers: self.settings.compilers,
                    work: self.work.path(),
                };
                child::run(process, self.stopper, Some(watch))
            }
        };
        let exit = match exit {
            Ok(exit) => exit,
            Err(error) => return JobReport::failed(Error::io("run", &command.program)(error)),
        };
        let outcome = match exit.status.code() {
            Some(0) => Outcome::Succeeded,
            Some(status) => Outcome::Failed(Failure::Status(status)),
            None => Outcome::Failed(Failure::Signal(exit.status.signal().unwrap_or_default())),
        };
        JobReport {
            printed: exit.printed,
            peak_memory: exit.peak_memory,
            ..JobReport::new(outcome)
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

    fn process(&self, command: &Command) -> process::Command {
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
