//! Gives each of clang's relocatable objects a module id of its own.
//!
//! clang makes the id from the source's path alone, so that two objects of one source collide.

use std::ffi::OsString;
use std::path::Path;

use memchr::memmem;
use warpcc_base::words::{Words, fingerprint, replace};

use crate::builtins::io::{Outcome, read, split, write_output};
use crate::model::{Builtin, Kind, Meaning, Plan, Step};

pub const RENAME: Builtin = Builtin { name: "module-id", run: rename };

const PREFIX: &str = "__nv_";
const MAX_DIGITS: usize = 16;

pub fn make_distinct(plan: &mut Plan) {
    for first in (0..plan.steps.len()).rev() {
        let step = &plan.steps[first];
        let embeds = step.has(Meaning::Relocatable) && step.has(Meaning::Fatbin);
        let Some(unit) = step.value(Meaning::UnitId).filter(|_| embeds) else { continue };
        let (options, last) =
            ([OsString::from("--unit"), unit.into()], last_host_pass(plan, first));
        let pass = &plan.steps[last];
        // Bitcode keeps a second copy of the id out of reach. Only a link can do without it.
        let is_readable_ir = pass.has(Meaning::EmitIr) && !pass.has(Meaning::Lto);
        if let Some(object) = pass.output().filter(|_| !is_readable_ir).map(Path::to_owned) {
            plan.filter_output(last, &object, ".original", |from, to| {
                RENAME.step(options, to, [from])
            });
        }
    }
}

/// With `-save-temps` there are several.
fn last_host_pass(plan: &Plan, mut index: usize) -> usize {
    let follows = |step: &Step, earlier: &Step| {
        step.kind == Kind::HostCompile && earlier.output().is_some_and(|file| step.reads(file))
    };
    while let Some(next) = plan.steps.iter().position(|step| follows(step, &plan.steps[index])) {
        index = next;
    }
    index
}

/// The id in an object, or in bitcode, of clang's. Bitcode does not mark the end of a name, so the id
/// is what the two symbols that hold it have in common.
pub fn find(object: &[u8]) -> Option<&str> {
    let after = |symbol: &str| {
        let at = memmem::find(object, format!("{symbol}{PREFIX}").as_bytes())?;
        Some(&object[at + symbol.len()..])
    };
    let (one, other) = (after("__fatbinwrap")?, after("__cudaRegisterLinkedBinary")?);
    let digits = one.iter().zip(other).skip(PREFIX.len()).take(MAX_DIGITS);
    let digits = digits.take_while(|(one, other)| one == other && one.is_ascii_hexdigit()).count();
    str::from_utf8(&one[..PREFIX.len() + digits]).ok().filter(|_| digits > 0)
}

fn rename(args: &[OsString]) -> Outcome {
    let (options, inputs) = split(args);
    let mut object = read(inputs.first().ok_or("no object was named")?)?;
    // A source with no device code has no id.
    if let Some(old) = find(&object) {
        let unit = options.value("--unit").unwrap_or_default();
        let new = format!("{PREFIX}{}", fingerprint([old.as_ref(), unit]));
        object = replace(&object, old.as_bytes(), &new.as_bytes()[..old.len()]);
    }
    write_output(options, object)
}
