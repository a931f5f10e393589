//! warpcc on a worker: gives the action this machine's view of the files, and runs it under watch.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use warpcc_action::{
    Action, Attempt, Caching, Command, Contents, Executor, Outcome, Program, Stopper, encode,
    is_work,
};
use warpcc_exec::sys::root;
use warpcc_exec::{LocalExecutor, Settings, Workspace};

use super::job::{self, JOB, Job, REPORT, ROOT, Report};
use super::log::Log;

type Failure = Box<dyn std::error::Error>;

/// Called in an action's input root, before any thread is started. `settings` names the known
/// programs. Says whether the action succeeded, and the error is the worker's fault.
pub fn work_for_cluster(settings: Settings) -> Result<bool, Failure> {
    let job: Job = postcard::from_bytes(&fs::read(JOB)?)?;
    prepare_files(&job)?;
    let input_root = File::open(".")?;
    root::enter(ROOT.as_ref())?;
    let input_root = PathBuf::from(format!("/proc/self/fd/{}", input_root.as_raw_fd()));
    input_root.metadata().map_err(|_| "a worker must have /proc")?;

    let (env, cwd) = (job.inherited.iter().cloned().collect(), PathBuf::from(&job.cwd));
    let workspace =
        Arc::new(Workspace::new(Settings { env, cwd, temp_dir: "/".into(), ..settings }));
    let (action, work, cwd) = (action(&job), workspace.work()?, &workspace.settings.cwd);
    for (index, input) in action.inputs.iter().enumerate().filter(|(_, input)| is_work(input)) {
        if let Some(packed) = read(&input_root.join(job::input_name(index)))? {
            fs::write(work.make_room(input)?, job::unpack(&packed)?)?;
        }
    }

    let (mut log, stopper) = (Log::new(&action, work.path(), job.minds_clock), Stopper::default());
    let mut attempt = Attempt {
        miss: None,
        stopper: &stopper,
        away: None,
        spare: None,
        observer: Some(&mut log),
    };
    let result = LocalExecutor(workspace.clone()).run(&action, &mut attempt)?;
    let succeeded = result.outcome == Outcome::Succeeded;
    if succeeded && !log.is_watched {
        return Err("a worker must allow ptrace".into());
    }
    for (index, output) in action.outputs.iter().enumerate().filter(|_| succeeded) {
        if let Some(bytes) = read(&work.locate(output, cwd))? {
            fs::write(input_root.join(job::output_name(index)), job::pack(&bytes)?)?;
        }
    }
    let report = Report {
        succeeded,
        stdout: result.printed.stdout,
        stderr: result.printed.stderr,
        time: result.time,
        cpu_time: result.cpu_time,
        peak_memory: result.peak_memory,
        seen: log.answers(cwd),
        variables: log.variables,
        doubt: log.doubt,
    };
    fs::write(input_root.join(REPORT), job::pack(&encode(&report))?)?;
    Ok(succeeded)
}

fn prepare_files(job: &Job) -> io::Result<()> {
    let staged = |path: &OsString| OsString::from_iter([ROOT.as_ref(), path.as_os_str()]);
    for (link, target) in &job.links {
        std::os::unix::fs::symlink(target, staged(link))?;
    }
    // A worker may stage equal files as links to its one copy.
    for (path, time) in &job.times {
        let (path, copy) = (staged(path), "copy");
        fs::copy(&path, copy)?;
        File::open(copy)?.set_modified(*time)?;
        fs::rename(copy, path)?;
    }
    Ok(())
}

fn action(job: &Job) -> Action {
    let paths = |paths: &[OsString]| paths.iter().map(PathBuf::from).collect();
    let command = Command {
        env: job.env.clone(),
        cwd: job.starts_in.clone().map(PathBuf::from),
        stdin: job.stdin.clone().map(PathBuf::from),
        ..Command::new(job.program.as_ref(), &job.args)
    };
    Action {
        inputs: paths(&job.inputs),
        outputs: paths(&job.outputs),
        scrubbed: paths(&job.scrubbed),
        unscrubbed: paths(&job.unscrubbed),
        renamed: job.renamed.clone().map(|(folder, output)| (folder.into(), output.into())),
        records_times: job.records_times,
        ..Action::new("step", Program::Command(command), Caching::Observed)
    }
}

/// `None` if there is no such file.
fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    Contents::open(path)?.map(Contents::into_bytes).transpose()
}
