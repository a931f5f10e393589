//! `warpcc step`: one of warpcc's own steps, as a printed plan names it.

use std::ffi::OsString;
use std::process::ExitCode;

use warpcc_driver::{Console, Environment, Error, Result, builtin};

use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    name: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn run(args: Args, environment: &Environment) -> Result<ExitCode> {
    let unknown = || Error::new(format!("there is no step named {}", args.name));
    let printed = (builtin(&args.name).ok_or_else(unknown)?.run)(&args.args).map_err(Error::new)?;
    let terminal = Terminal::new(environment);
    terminal.diagnostics(&printed.stderr, true);
    terminal.stdout(&printed.stdout)?;
    Ok(ExitCode::SUCCESS)
}
