//! The executor that starts an action from a saved image of its process, or saves one on the way.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpcc_action::{
    Access, Action, ActionResult, Attempt, Command, Error, Executor, Observer, Outcome, Program,
    Resumable, Stopper, Use, is_work,
};
use warpcc_cache::{Cache, is_volatile};
use warpcc_exec::sys::child;
use warpcc_exec::sys::tracer::Follow;
use warpcc_exec::sys::volume::{Kind, Volume};
use warpcc_exec::{Execution, Watching, WorkFolder, Workspace};
use warpcc_resume::{Arg, Refusal, Store, Summary, Task};

pub struct ResumingExecutor {
    inner: Box<dyn Executor>,
    cache: Arc<Cache>,
    workspace: Arc<Workspace>,
}

impl ResumingExecutor {
    pub fn new(inner: Box<dyn Executor>, cache: Arc<Cache>, workspace: Arc<Workspace>) -> Self {
        Self { inner, cache, workspace }
    }
}

/// Why this machine runs every action from its start, if it does.
pub fn check_resuming(cache_dir: &Path) -> Result<(), String> {
    warpcc_resume::check_support().map_err(|refusal| refusal.to_string())?;
    let folder = cache_dir.ancestors().find_map(|it| Some((it, rustix::fs::stat(it).ok()?)));
    let volume = folder.map(|(it, stat)| Volume::of(stat.st_dev, rustix::fs::CWD, &it.join(".")));
    match Watching::here() {
        Watching::Refused => Err("this system refuses ptrace".into()),
        Watching::FilteredByPrctl | Watching::Unfiltered => {
            Err("this system refuses seccomp".into())
        }
        _ if volume.is_some_and(|it| matches!(it.kind, Kind::Network | Kind::Unknown)) => {
            Err("the cache is not on a local disk".into())
        }
        Watching::Filtered => Ok(()),
    }
}

impl Executor for ResumingExecutor {
    fn inner(&self) -> Option<&dyn Executor> {
        Some(&*self.inner)
    }

    fn run(&self, action: &Action, attempt: &mut Attempt) -> Result<ActionResult, Error> {
        let (Some(resumable), Program::Command(command), Some(observer)) =
            (&action.resumable, &action.program, &mut attempt.observer)
        else {
            return self.inner.run(action, attempt);
        };
        let (work, stopper) = (self.workspace.work()?, attempt.stopper);
        let execution = &Execution::new(action, &self.workspace, stopper)?;
        let run = Run { action, command, resumable, execution, cache: &self.cache, work, stopper };
        let mut refusal = check_resuming(&self.cache.disk.root).err();
        if refusal.is_none() {
            let result = execution.run(|| {
                let result = run.resume(*observer).inspect_err(|it| refusal = Some(it.to_string()));
                Ok(result.unwrap_or_else(ActionResult::failed))
            })?;
            if refusal.is_none() || result.outcome == Outcome::Skipped {
                return Ok(result);
            }
        }
        let remark = refusal.map(|why| format!("not resumed: {why}"));
        Ok(ActionResult { remark, ..self.inner.run(action, attempt)? })
    }
}

struct Run<'a> {
    action: &'a Action,
    command: &'a Command,
    resumable: &'a Resumable,
    execution: &'a Execution<'a>,
    cache: &'a Cache,
    work: &'a WorkFolder,
    stopper: &'a Stopper,
}

impl Run<'_> {
    fn resume(&self, observer: &mut dyn Observer) -> Result<ActionResult, Refusal> {
        let cache = self.cache;
        let mut process = self.execution.process(self.command);
        process.envs(observer.zone().map(|zone| ("TZ", zone)));
        // A variable that the process is not given need not be in an image's name.
        let env = process.get_envs().filter(|(name, _)| *name == "PWD" || !is_volatile(name));
        let task = Task {
            program: process.get_program().into(),
            args: self.args()?,
            env: env.filter_map(|(name, value)| Some((name.into(), value?.into()))).collect(),
            cwd: process.get_current_dir().map(PathBuf::from).unwrap_or_default(),
            temp_dir: self.work.path().into(),
            only_copies_names: self.resumable.only_copies_names,
            digest: &|path| Some(cache.digest(path).ok()??.0),
        };
        let store = Store::open(&cache.disk.images(), cache.disk.room_for_images())?;
        let mut attempt = warpcc_resume::Attempt::prepare(&store, &task)?;
        process.args(attempt.args()).env_clear().envs(attempt.env().iter().cloned());
        let mut follow = |pid| {
            observer.note(Access::Start);
            attempt.follow(pid, &mut |access| observer.note(translate(access)))
        };
        let mut exit = child::run(process, self.stopper, Some(Follow::Other(&mut follow)))?;
        if exit.status.code() > Some(self.resumable.last_status) {
            return Err(Refusal::Passing(format!("it ended with {}", exit.status)));
        }
        let summary = attempt.finish([&mut exit.printed.stdout, &mut exit.printed.stderr])?;
        if self.execution.check_outputs() != Ok(false) {
            return Err(Refusal::Passing("an output may have been cut short".into()));
        }
        if summary.skipped > 0 {
            cache.count("steps resumed from a process image");
        }
        exit.peak_memory += summary.image_size;
        Ok(ActionResult { remark: remark(summary), ..exit.into() })
    }

    fn args(&self) -> Result<Vec<Arg>, Refusal> {
        let Action { inputs, outputs, .. } = self.action;
        let is_among =
            |files: &[PathBuf], arg: &OsStr| is_work(arg) && files.iter().any(|it| it == arg);
        let arg = |(index, arg): (usize, &OsString)| {
            let real = self.work.expand(arg);
            Ok(match (is_among(inputs, arg), is_among(outputs, arg)) {
                (true, false) if *arg == self.resumable.source => Arg::Source(real.into()),
                (true, false) => Arg::Input(real.into()),
                (false, true) => Arg::Output(real.into()),
                _ if real != *arg => {
                    return Err(Refusal::Passing(format!("it is given {}", arg.display())));
                }
                _ if self.resumable.names.contains(&index) => Arg::Name(real),
                _ => Arg::Text(real),
            })
        };
        self.command.args.iter().enumerate().map(arg).collect()
    }
}

fn remark(summary: Summary) -> Option<String> {
    let resumed = format!("resumed after {} KB of headers", summary.skipped >> 10);
    let parts =
        [(summary.skipped, resumed), (summary.saved_images, "saved a process image".into())];
    let parts = parts.into_iter().filter_map(|(count, part)| (count > 0).then_some(part));
    parts.reduce(|one, other| format!("{one}; {other}"))
}

fn translate(access: &warpcc_resume::Access) -> Access<'_> {
    use warpcc_resume::Access::{Look, Measure, Read, Variable};
    let (path, how) = match access {
        Variable(name) => return Access::Variable(name),
        Look(path) => (path, Use::Look),
        Measure(path) => (path, Use::Measure),
        Read(path) => (path, Use::Read),
    };
    Access::Path { base: None, path: path.as_ref(), how }
}
