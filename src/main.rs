//! The warpcc binary: the only place that prints, exits or reads the environment.

mod commands;
mod compile;
mod console;
mod demangle;
mod device_files;
mod kernel_list;
mod output;
mod past;
mod terminal;
mod units;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use signal_hook::low_level::{emulate_default_handler, raise};
use warpcc_driver::{Environment, Error, Invocation, Result, dialect_of, tool_shims};

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        match error.signal {
            // Dying of the signal tells a shell or make to stop too.
            Some(signal) => drop(emulate_default_handler(signal).or_else(|_| raise(signal))),
            None => console::error(&error),
        }
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let environment = Environment {
        vars: std::env::vars_os().collect(),
        cwd: std::env::current_dir()
            .map_err(|error| Error::new(format!("cannot use the working folder: {error}")))?,
        exe: std::env::current_exe().unwrap_or_default(),
        parent: parent().unwrap_or_default(),
    };
    let args: Vec<OsString> = std::env::args_os().collect();
    if let [name, rest @ ..] = args.as_slice()
        && let Some(real) = tool_shims::command(name, rest, &environment)?
    {
        return Err(compile::replace_process(real));
    }
    let invocation = match args.as_slice() {
        [name, ..] if dialect_of(name).is_some() => Invocation::of(&args),
        [_, only] if only == "--version" => return compile::version(&environment),
        [_, first, ..] if !commands::is_command(first) => {
            commands::refuse_mistyped(first, &environment)?;
            Invocation::of(&args[1..])
        }
        _ => return commands::run(args, &environment),
    };
    compile::run(&invocation, &environment)
}

/// A ccache that waits for this process counts as its parent, whatever scripts are between them.
fn parent() -> Option<PathBuf> {
    let program = |pid: i32| std::fs::read_link(format!("/proc/{pid}/exe")).ok();
    // ccache sets this for the commands that it runs.
    let ccache = std::env::var_os("CCACHE_DISABLE").and_then(|_| {
        let mut programs = warpcc_exec::ancestors().into_iter().filter_map(program);
        programs.find(|program| program.ends_with("ccache"))
    });
    ccache.or_else(|| program(std::os::unix::process::parent_id() as i32))
}
