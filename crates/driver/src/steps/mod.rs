//! The steps that warpcc does itself. Each is a function of its arguments, so that a printed plan
//! can run it as `warpcc step NAME ARGS`.

pub mod carriers;
pub mod depfile;
pub mod device_bodies;
pub mod fatbinary;
pub mod late_fatbin;
pub mod module_id;
pub mod pch;
pub mod pch_checks;
pub mod pch_fixed;
pub mod ptx_header;
pub mod registration;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_jobs::{Action, Builtin, Printed};

use crate::Error;
use crate::plan::files::is_work;
use crate::plan::{Role, Step};
use crate::words::Words;

type Outcome<T = Printed> = Result<T, String>;

#[derive(Clone, Copy)]
struct Definition {
    name: &'static str,
    run: fn(&[OsString]) -> Outcome,
}

const ALL: &[Definition] = &[
    carriers::SPLIT,
    depfile::SCAN,
    depfile::MERGE,
    device_bodies::DROP,
    fatbinary::WRITE,
    late_fatbin::EMBED,
    module_id::RENAME,
    pch::SPLICE,
    pch::TEXT,
    pch_checks::COMPARE,
    pch_checks::SUSPECTS,
    pch_fixed::AUDIT,
    ptx_header::REWRITE,
    registration::GIVE_WAY,
];

pub fn run(name: &str, args: &[OsString]) -> crate::Result<Printed> {
    let step = ALL.iter().find(|step| step.name == name);
    let step = step.ok_or_else(|| Error::new(format!("there is no step named {name}")))?;
    (step.run)(args).map_err(Error::new)
}

impl Definition {
    fn action(self, args: Vec<OsString>) -> Action {
        Action::Builtin(Builtin { name: self.name, args, run: self.run })
    }

    /// A step of the usual form: `OPTIONS -o OUTPUT -- INPUTS`.
    fn step(self, role: Role, options: Vec<OsString>, output: &Path, inputs: Vec<PathBuf>) -> Step {
        let mut args = options;
        args.extend(["-o".into(), output.into(), "--".into()]);
        args.extend(inputs.iter().map(OsString::from));
        let mut step = Step::new(role, self.name, self.action(args));
        step.job.inputs = inputs;
        step.job.outputs.extend(Some(output.to_owned()).filter(|output| is_work(output)));
        step.job.located = false;
        step
    }
}

/// The options and the inputs of a step of the usual form.
fn split(args: &[OsString]) -> (&[OsString], &[OsString]) {
    let end = args.iter().rposition(|arg| arg == "--").unwrap_or(args.len());
    (&args[..end], args.get(end + 1..).unwrap_or_default())
}

fn read(path: impl AsRef<Path>) -> Outcome<Vec<u8>> {
    std::fs::read(&path).map_err(|error| Error::io("read", path.as_ref(), error).message)
}

fn write(path: &OsStr, bytes: Vec<u8>) -> Outcome {
    if path == "-" {
        return Ok(Printed { stdout: bytes, stderr: Vec::new() });
    }
    std::fs::write(path, bytes)
        .map_err(|error| Error::io("write", Path::new(path), error).message)?;
    Ok(Printed::default())
}

fn write_output(options: &[OsString], bytes: Vec<u8>) -> Outcome {
    write(options.value("-o").ok_or("no output was named")?, bytes)
}
