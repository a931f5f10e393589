//! A script that stands where the compiler should.
//!
//! It runs as it would without warpcc. If it becomes the real compiler, warpcc takes that call over,
//! with the arguments, variables and folder that the script gave it.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use warpcc_base::{CALLED, Environment, Error, Result, is_script};
use warpcc_exec::follow::{Followed, Launch, follow};
use warpcc_plan::flags;
use warpcc_plan::request::{Dialect, Request};

use crate::{Ending, Invocation, dialect_of};

/// `None` if the script is opaque and yet a plan is needed, which its dry run must then give.
pub fn run(
    script: &Path,
    invocation: &Invocation,
    request: &Request,
    environment: &Environment,
) -> Result<Option<Ending>> {
    let [own, args] = flags::separate_own(request.dialect, &invocation.args);
    let mut command = Command::new(script);
    command.args(args).envs(environment.calling(script));
    let is_trial = request.needs_plan() || environment.var("WARPCC_FLAGS").is_some();
    let dry_run = is_trial.then_some(match request.dialect {
        Dialect::Nvcc => "--dryrun",
        Dialect::Clang => "-###",
    });
    if let Some(flag) = dry_run {
        command.arg(flag).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    }
    let is_compiler = |launch: &Launch| {
        dialect_of(launch.program.as_os_str()) == Some(request.dialect)
            && !is_script(&launch.program)
            && !environment.may_lead_back(&launch.program)
            && dry_run.is_none_or(|flag| launch.args.iter().any(|arg| arg == flag))
    };
    match follow(command, &is_compiler).map_err(|error| Error::io("run", script, error))? {
        Followed::Became(mut launch) => {
            let added = dry_run.and_then(|flag| launch.args.iter().rposition(|arg| arg == flag));
            if let Some(at) = added {
                launch.args.remove(at);
            }
            let compiler = std::mem::replace(&mut launch.program, environment.exe.clone());
            launch.args.insert(0, OsString::from(compiler));
            launch.args.extend(own);
            launch.variables.retain(|(name, _)| name != CALLED);
            Ok(Some(Ending::Restart(launch)))
        }
        Followed::Ended(_) if is_trial => Ok(None),
        Followed::Ended(status) => match status.code() {
            Some(status) => Ok(Some(Ending::Status(status))),
            None => Err(Error { signal: status.signal(), ..Error::new("the script was killed") }),
        },
    }
}
