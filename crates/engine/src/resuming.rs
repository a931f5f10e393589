//! The executor that starts an action from a saved image of its process, or saves one on the way.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Arc, Mutex};

use warpcc_action::{
    Access, Action, ActionResult, Attempt, Command, Error, Executor, Outcome, Program, Resumable,
    Stopper, Use, is_work, matches_any,
};
use warpcc_cache::{Cache, is_volatile};
use warpcc_exec::budget::MachineBudget;
use warpcc_exec::follow::Launch;
use warpcc_exec::sys::child::{self, Exit};
use warpcc_exec::sys::tracer::Follow;
use warpcc_exec::sys::volume::{Kind, Volume};
use warpcc_exec::{Execution, Settings, Watching, WorkFolder, Workspace};
use warpcc_resume::{Arg, Refusal, Store, Summary, Task};

/// The driver's own command line, which names the source and the output. Only a link looks at it.
const DRIVERS_LINE: &str = "COLLECT_GCC_OPTIONS";

/// The tools ask for these, or may, and none is a secret.
const HARMLESS_VARIABLES: &[&str] =
    &["PWD", "PATH", "HOME", "TZ*", "TERM", "COLORTERM", "COLUMNS", "MALLOC_*", "NV_NVVM_*"];

/// Each names files that no plain flag asks for.
const DUMP_FLAGS: &[&str] = &["-dumpdir", "-dumpbase", "-dumpbase-ext", "-auxbase"];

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
        let (cache, settings) = (&*self.cache, &self.workspace.settings);
        let run = Run { action, command, resumable, execution, cache, settings, work, stopper };
        let mut refusal = check_resuming(&cache.disk.root).err();
        let zone = observer.zone().map(OsStr::to_owned);
        if refusal.is_none() && !is_work(&resumable.source) {
            return run.preprocess(attempt);
        } else if refusal.is_none() {
            let result = execution.run(|| {
                let result = run.front_end(zone, &mut |access| observer.note(access));
                let result = result.inspect_err(|it| refusal = Some(it.to_string()));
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

type Observer<'a> = &'a mut (dyn FnMut(Access) + Send);

struct Run<'a> {
    action: &'a Action,
    command: &'a Command,
    resumable: &'a Resumable,
    execution: &'a Execution<'a>,
    cache: &'a Cache,
    settings: &'a Settings,
    work: &'a WorkFolder,
    stopper: &'a Stopper,
}

impl Run<'_> {
    fn front_end(
        &self,
        zone: Option<OsString>,
        observer: Observer,
    ) -> Result<ActionResult, Refusal> {
        let mut process = self.execution.process(self.command);
        process.envs(zone.map(|zone| ("TZ", zone)));
        let (exit, summary) =
            self.resume(process, self.args()?, self.resumable.last_status, observer)?;
        if self.execution.check_outputs() != Ok(false) {
            return Err(Refusal::Passing("an output may have been cut short".into()));
        }
        Ok(ActionResult { remark: remark(summary), ..exit.into() })
    }

    /// gcc's driver runs as ever. A resumed process does the work of the cc1plus that it starts.
    fn preprocess(&self, attempt: &mut Attempt) -> Result<ActionResult, Error> {
        let outcome = Mutex::new(None);
        let substitute = |launch: &Launch, observer: Observer| {
            if !launch.program.ends_with("cc1plus") {
                return false;
            }
            let mut process = process::Command::new(&launch.program);
            process.envs(launch.variables.iter().cloned()).current_dir(&launch.cwd);
            process.stdin(process::Stdio::null());
            let stop_driver = self.stopper.on_stop(None);
            let resumed =
                self.preprocessor_args(launch).and_then(|it| self.resume(process, it, 0, observer));
            self.stopper.on_stop(stop_driver);
            outcome.lock().unwrap().insert(resumed).is_ok()
        };
        let mut result = self.execution.run_driver(self.command, attempt, &substitute)?;
        match outcome.into_inner().unwrap() {
            Some(Ok((exit, summary))) => {
                (result.peak_memory, result.remark) = (exit.peak_memory, remark(summary));
            }
            Some(Err(why)) => result.remark = Some(format!("not resumed: {why}")),
            None => {}
        }
        Ok(result)
    }

    fn resume(
        &self,
        mut process: process::Command,
        args: Vec<Arg>,
        last_status: i32,
        observer: Observer,
    ) -> Result<(Exit, Summary), Refusal> {
        let Self { cache, settings, .. } = self;
        let env = process.get_envs().filter(|(name, _)| *name == "PWD" || !is_volatile(name));
        let env = env.filter_map(|(name, value)| Some((name.into(), value?.into())));
        let (env, withheld): (Vec<_>, Vec<_>) = env.partition(|(name, _): &(OsString, _)| {
            matches_any(settings.variables, name)
                || matches_any(HARMLESS_VARIABLES, name)
                || self.command.env.iter().any(|(own, _)| own == name)
        });
        let task = Task {
            program: process.get_program().into(),
            args,
            env,
            withheld: withheld.into_iter().map(|(name, _)| name).collect(),
            is_read_unseen: &|name| name != DRIVERS_LINE && matches_any(settings.variables, name),
            may_guess: &|| !MachineBudget::open(settings, 1).is_ok_and(|it| it.is_in_use()),
            cwd: process.get_current_dir().map(PathBuf::from).unwrap_or_default(),
            temp_dir: self.work.path().into(),
            only_copies_names: self.resumable.only_copies_names,
            digest: &|path| Some(cache.digest(path).ok()??.0),
        };
        let store = Store::open(&cache.disk.images(), cache.disk.room_for_images())?;
        let mut attempt = warpcc_resume::Attempt::prepare(&store, &task)?;
        process.args(attempt.args()).env_clear().envs(attempt.env().iter().cloned());
        let mut follow = |pid| {
            observer(Access::Start);
            attempt.follow(pid, &mut |access| observer(translate(access)))
        };
        let mut exit = child::run(process, self.stopper, Some(Follow::Other(&mut follow)))?;
        if exit.status.code() > Some(last_status) {
            return Err(Refusal::Passing(format!("it ended with {}", exit.status)));
        }
        let summary = attempt.finish([&mut exit.printed.stdout, &mut exit.printed.stderr])?;
        if summary.skipped > 0 {
            cache.count("steps resumed from a process image");
        }
        exit.peak_memory += summary.image_size;
        Ok((exit, summary))
    }

    fn preprocessor_args(&self, launch: &Launch) -> Result<Vec<Arg>, Refusal> {
        let (mut args, mut words) = (Vec::new(), launch.args.iter());
        while let Some(word) = words.next() {
            let is_output = |output: &PathBuf| self.work.expand(output.as_ref()) == *word;
            if matches_any(DUMP_FLAGS, word) {
                words.next();
            } else if *word == self.resumable.source {
                args.push(Arg::Source(word.into()));
            } else if Path::new(word).starts_with(self.work.path())
                && self.action.outputs.iter().any(is_output)
            {
                args.push(Arg::Output(word.into()));
            } else {
                args.push(Arg::Word(word.clone()));
            }
        }
        let has_output = args.iter().any(|arg| matches!(arg, Arg::Output(_)));
        if has_output {
            Ok(args)
        } else {
            Err(Refusal::Passing("its text is not for another step".into()))
        }
    }

    fn args(&self) -> Result<Vec<Arg>, Refusal> {
        let Action { inputs, outputs, .. } = self.action;
        let is_among =
            |files: &[PathBuf], arg: &OsStr| is_work(arg) && files.iter().any(|it| it == arg);
        let arg = |(index, arg): (usize, &OsString)| {
            let real = self.work.expand(arg);
            Ok(match (is_among(inputs, arg), is_among(outputs, arg)) {
                (true, false) if *arg == self.resumable.source => Arg::Text(real.into()),
                (true, false) => Arg::Input(real.into()),
                (false, true) => Arg::Output(real.into()),
                _ if real != *arg => {
                    return Err(Refusal::Passing(format!("it is given {}", arg.display())));
                }
                _ if self.resumable.names.contains(&index) => Arg::Name(real),
                _ => Arg::Word(real),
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
    use warpcc_resume::Access::{Look, Measure, Missing, Read, Resolve, Variable};
    let (path, how) = match access {
        Variable(name) => return Access::Variable(name),
        Missing(path) => return Access::Missing(path.as_ref()),
        Look(path) | Resolve(path) => (path, Use::Look),
        Measure(path) => (path, Use::Measure),
        Read(path) => (path, Use::Read),
    };
    Access::Path { base: None, path: path.as_ref(), how }
}
