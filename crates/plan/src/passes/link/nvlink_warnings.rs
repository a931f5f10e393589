//! Makes an error of nvlink's warning that it left out an object's code.
//!
//! [`super::archs::check`] foresees most such cases. This catches inputs and archs that it does
//! not know.

use std::cell::LazyCell;
use std::path::Path;

use warpcc_base::Result;
use warpcc_base::words::{lines, word};

use super::archs;
use super::contents::{Contents, map};
use super::inputs::Inputs;
use super::line::Line;
use crate::context::Context;
use crate::model::{Kind, Plan, Round};

pub fn refuse(round: &mut Round, context: &Context) -> Result<Option<Plan>> {
    let Context { request, environment, .. } = *context;
    let links = round.steps().filter(|(step, _)| step.kind == Kind::DeviceLink);
    let mut skipped = links.flat_map(|(step, job)| {
        lines(&job.printed.stderr).filter_map(|line| step.arch.zip(skipped_object(line)))
    });
    let inputs =
        LazyCell::new(|| Inputs::of(Line::of_request(request, &environment.cwd), environment));
    let is_covered = |file| is_linked_already(&environment.cwd.join(file), &inputs);
    let Some((arch, object)) = skipped.find(|(_, file)| !is_covered(*file)) else {
        return Ok(None);
    };
    let error = archs::lacking(&object.display().to_string(), "nvlink left it out", arch);
    drop(skipped);
    round.void("the link lost code", |_| true);
    Err(error)
}

/// Reads `nvlink warning : SM Arch ('sm_90') not found in 'a.o'`, which may end in `(target: sm_90)`.
fn skipped_object(line: &[u8]) -> Option<&Path> {
    const BEFORE: &str = "') not found in '";
    let rest = line.strip_prefix(b"nvlink warning")?;
    let name = &rest[memchr::memmem::find(rest, BEFORE.as_bytes())? + BEFORE.len()..];
    Some(Path::new(word(&name[..memchr::memrchr(b'\'', name)?])))
}

/// nvlink also warns of an object that the output of an earlier device link covers.
fn is_linked_already(object: &Path, inputs: &Inputs) -> bool {
    let bytes = map(object);
    let modules = bytes.as_deref().map(Contents::of).unwrap_or_default().relocatable;
    !modules.is_empty() && modules.iter().all(|(id, _)| inputs.linked.contains(id))
}
