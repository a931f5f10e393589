//! Compiles a source once more, for one arch, with the compiler's time trace on.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use warpcc_driver::{Environment, Error, Result, dialect_of, traced_args};
use warpcc_fatbin::Arch;
use warpcc_history::Compile;

use super::time_trace::Profile;
use crate::console;

pub fn run(compile: &Compile, environment: &Environment) -> Result<Profile> {
    let source = compile.source_path();
    let mut times = BTreeMap::<Arch, u64>::new();
    for step in &compile.steps {
        Arch::parse(&step.arch)
            .into_iter()
            .for_each(|it| *times.entry(it).or_default() += step.time);
    }
    let slowest = times.into_iter().max_by_key(|(_, time)| *time).map(|(arch, _)| arch);
    let arch = slowest.filter(|_| !compile.command.is_empty()).ok_or_else(|| {
        Error::new(format!(
            "{} was not compiled for a GPU by a command of its own",
            source.display()
        ))
    })?;
    let temp_dir = environment.temp_dir();
    let folder =
        tempfile::tempdir_in(&temp_dir).map_err(|it| Error::io("write in", &temp_dir, it))?;
    let trace = folder.path().join("trace.json");
    let (compiler, args) = (&compile.command[0], &compile.command[1..]);
    let dialect = dialect_of(compiler).unwrap_or_default();
    let args = traced_args(dialect, args, compile.source.as_ref(), arch, &trace);

    console::note(&format!("compiling {} for {arch} with a time trace", source.display()));
    let ran = Command::new(&environment.exe)
        .arg(compiler)
        .args(args)
        .current_dir(&compile.folder)
        .env("WARPCC_CACHE", "off")
        // These are in the command already.
        .envs(
            ["WARPCC_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "WARPCC_ARCHS"]
                .map(|it| (it, "")),
        )
        // Its own history is no part of the user's.
        .env("WARPCC_CACHE_DIR", folder.path())
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::io("compile in", compile.folder.as_ref(), error))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    if !ran.status.success() {
        return Err(Error::new(format!("the compile failed:\n{}", said.trim_end()))
            .hint("it runs with this shell's variables; nvcc has time traces from CUDA 12.8 on"));
    }
    let unreadable = |error: &dyn std::fmt::Display| {
        Error::new(format!("cannot read the compiler's time trace: {error}"))
    };
    let trace = std::fs::read(trace).map_err(|error| unreadable(&error))?;
    let profile = Profile::read(&trace, &said, compile.folder.as_ref(), &environment.cwd)
        .map_err(|it| unreadable(&it))?;
    Ok(Profile { source: source.to_string_lossy().into_owned(), arch: arch.to_string(), ..profile })
}
