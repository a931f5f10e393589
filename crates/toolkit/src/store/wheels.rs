//! Unpacks NVIDIA's wheels through the user's pip or uv, whose index settings then apply.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};

use warpcc_base::{Environment, Error, Result};
use warpcc_exec::signals;

use super::change::{Change, POLL};
use crate::folders::{entries, name_of};
use crate::{Notify, Version};

const PROGRESS: [&str; 5] =
    ["Downloading", "Downloaded", "Using cached", "Processing", "Installing"];

/// Installs into a new folder of the change, and returns that.
pub(super) fn fetch(
    args: &[&str],
    change: &Change,
    environment: &Environment,
    notify: Notify,
) -> Result<PathBuf> {
    let target = change.scratch().join("wheels");
    let (name, mut command) = installer(environment)?;
    command.args(["--only-binary", ":all:", "--target"]).arg(&target).args(args);
    command.current_dir(&environment.cwd).env_clear().envs(&environment.vars);
    // Downloads then go away with the change, and reach the target by a rename.
    command.env("TMPDIR", change.scratch());
    // No environment is touched, and a `pip.py` in the user's project is not pip.
    command.envs([
        ("PIP_REQUIRE_VIRTUALENV", "0"),
        ("PYTHONSAFEPATH", "1"),
        ("PYTHONUNBUFFERED", "1"),
    ]);
    match run(command, change, notify)? {
        None => Ok(target),
        Some(report) => {
            let wanted = args.last().unwrap_or(&"");
            Err(Error::new(format!("{name} could not install {wanted}:{report}"))
                .hint(format!("check the version, the network and {name}'s index settings")))
        }
    }
}

/// pip, unless the user has told uv where packages are or has only uv.
fn installer(environment: &Environment) -> Result<(&'static str, Command)> {
    let found = |name: &str| environment.programs(name).next().map(Command::new);
    let with = |mut command: Command, args: &[&str]| {
        command.args(args);
        command
    };
    let pip_args =
        ["install", "--no-user", "--no-input", "--no-compile", "--disable-pip-version-check"];
    let pip = || Some(("pip", with(found("pip3").or_else(|| found("pip"))?, &pip_args)));
    let module = || Some(("pip", with(with(found("python3")?, &["-m", "pip"]), &pip_args)));
    let uv = || Some(("uv", with(found("uv")?, &["pip", "install", "--link-mode", "copy"])));
    let uv_settings =
        ["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS", "UV_CONFIG_FILE"];
    let prefers_uv = uv_settings.iter().any(|name| environment.var(name).is_some());
    prefers_uv.then(uv).flatten().or_else(pip).or_else(uv).or_else(module).ok_or_else(|| {
        Error::new("downloading needs pip or uv, and neither is on PATH")
            .hint("install one (Debian's package is python3-pip), or give a toolkit's path")
    })
}

/// Passes progress on. If the installer fails, returns the end of what it said.
fn run(mut command: Command, change: &Change, notify: Notify) -> Result<Option<String>> {
    let program = PathBuf::from(command.get_program());
    let failed = |error| Error::io("run", &program, error);
    let (reader, writer) = io::pipe().map_err(failed)?;
    command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(failed)?).stderr(writer);
    let mut child = command.spawn().map_err(failed)?;
    drop(command);

    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(reader)
            .split(b'\n')
            .map_while(io::Result::ok)
            .try_for_each(|line| sender.send(line))
    });
    let mut said = Vec::new();
    while signals::check().is_ok() {
        change.renew();
        match lines.recv_timeout(POLL) {
            Ok(line) => {
                let line = String::from_utf8_lossy(&line).trim().to_owned();
                if !PROGRESS.iter().any(|start| line.starts_with(start)) {
                    said.push(format!("\n    {line}"));
                } else if !line.contains(".metadata") {
                    notify(&format!("  {line}"));
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    if signals::check().is_err() {
        let _ = child.kill();
    }
    let status = child.wait().map_err(failed)?;
    signals::check()?;
    Ok((!status.success())
        .then(|| format!(" {status}{}", said[said.len().saturating_sub(8)..].concat())))
}

/// The version of an unpacked package, without a `.post1`, and its `.dist-info` folder.
pub(super) fn installed(dir: &Path, package: &str) -> Result<(Version, PathBuf)> {
    let version = |info: &Path| {
        let text =
            name_of(info).strip_suffix(".dist-info")?.strip_prefix(package)?.strip_prefix('-')?;
        Version::parse(text.split(".post").next()?)
    };
    entries(dir).into_iter().find_map(|info| Some((version(&info)?, info))).ok_or_else(|| {
        Error::new(format!("the installer reported success, but unpacked no {package}"))
    })
}
