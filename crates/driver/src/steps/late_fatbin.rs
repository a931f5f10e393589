//! Puts a fatbin into a host object that was compiled round an empty one.

use std::ffi::OsString;
use std::path::Path;

use warpcc_fatbin::DeviceCode;

use super::{Definition, Outcome, read, split, write_output};
use crate::plan::{Role, Step};
use crate::words::contains;

pub(super) const EMBED: Definition = Definition { name: "embed-fatbin", run: embed };

pub fn step(object: &Path, fatbin: &Path, output: &Path) -> Step {
    EMBED.step(Role::Adapt, Vec::new(), output, vec![object.to_owned(), fatbin.to_owned()])
}

fn embed(args: &[OsString]) -> Outcome {
    let (options, [object, fatbin]) = split(args) else {
        return Err("expected an object and a fatbin".into());
    };
    let object = read(object)?;
    if contains(&object, ".gnu.lto_") || contains(&object, ".llvm.lto") {
        return Err("the object holds a second copy of its code, for the linker".into());
    }
    // clang embeds nothing where there is no kernel or variable to register.
    let is_empty = |code: DeviceCode| code.plain.len() + code.relocatable.len() == 0;
    if DeviceCode::scan(&object).is_ok_and(is_empty) {
        return write_output(options, object);
    }
    if brings_own_fatbin(&object) {
        return Err("the object holds a fatbin of the source's own".into());
    }
    let whole = warpcc_fatbin::replace_fatbin(&object, &read(fatbin)?);
    write_output(options, whole.map_err(|error| error.to_string())?)
}

/// clang embeds nothing for a source without kernels, so a fatbin that such a source includes, as
/// a device link's stub does, would pass for the empty one.
fn brings_own_fatbin(object: &[u8]) -> bool {
    let has_images = DeviceCode::scan(object).is_ok_and(|code| {
        code.plain.iter().chain(&code.relocatable).any(|old| old.entries().next().is_some())
    });
    has_images || contains(object, "__cudaPrelinkedFatbins")
}
