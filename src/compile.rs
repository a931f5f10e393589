//! A compiler's command line, run.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use warpcc_driver::{Console, Ending, Environment, Error, Invocation, Result, engine_settings};

use crate::terminal::Terminal;

pub fn run(invocation: &Invocation, environment: &Environment) -> Result<ExitCode> {
    let settings = engine_settings(environment)?;
    match warpcc_driver::compile(invocation, environment, settings, &Terminal::new(environment))? {
        Ending::Status(status) => {
            Ok(u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from))
        }
        Ending::Exec(next) => Err(replace_process(next)),
        Ending::Restart(next) => {
            let mut command = Command::new(&next.program);
            command.args(next.args).env_clear().envs(next.variables).current_dir(next.cwd);
            Err(Error::io("run", &next.program, command.exec()))
        }
    }
}

/// Returns only if the command cannot be started.
pub fn replace_process(next: warpcc_action::Command) -> Error {
    let error = Command::new(&next.program).args(next.args).envs(next.env).exec();
    Error::io("run", &next.program, error)
}

/// Plain `warpcc` is also a clang, and tools that ask for its version look for clang's answer.
pub fn version(environment: &Environment) -> Result<ExitCode> {
    Terminal::new(environment)
        .stdout(format!("warpcc {}\n", env!("CARGO_PKG_VERSION")).as_bytes())?;
    Ok(run(&Invocation::of(&["--version".into()]), environment).unwrap_or(ExitCode::SUCCESS))
}
