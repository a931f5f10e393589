//! warpcc's own flags, which both dialects take. `--help` and the reference are made from this list.

use super::table::{Flag, Own, Row};
use crate::tokens::Shape;

pub struct OwnFlag {
    pub name: &'static str,
    /// How the value is written; empty for a switch.
    pub value: &'static str,
    pub help: &'static str,
    meaning: Own,
}

const fn flag(
    name: &'static str,
    value: &'static str,
    meaning: Own,
    help: &'static str,
) -> OwnFlag {
    OwnFlag { name, value, help, meaning }
}

#[rustfmt::skip]
pub const OWN_FLAGS: &[OwnFlag] = &[
    flag("--toolkit", "VERSION|PATH", Own::Toolkit, "Use this CUDA toolkit; a version is fetched if need be"),
    flag("--cuda-include-sass", "ARCH|all", Own::Sass(true), "Embed machine code for this arch"),
    flag("--no-cuda-include-sass", "ARCH|all", Own::Sass(false), "Embed no machine code for this arch, and skip ptxas"),
    flag("--cuda-include-ptx", "ARCH|all", Own::Ptx(true), "Embed PTX for this arch"),
    flag("--no-cuda-include-ptx", "ARCH|all", Own::Ptx(false), "Embed no PTX for this arch"),
    flag("--ptx-version", "X.Y", Own::PtxVersion, "Pin the PTX version"),
    flag("--ptxas-path", "[ARCH=]PATH", Own::PtxasPath, "Assemble with this ptxas"),
    flag("--ptxas-version", "[ARCH=]VERSION", Own::PtxasVersion, "Assemble with the ptxas of this CUDA release, fetched if need be"),
    flag("--rules", "FILE", Own::Rules, "Choose ptxas, its flags and the PTX version by source file and arch"),
    flag("--no-pch", "", Own::NoPch, "Parse all headers: no precompiled ones for clang, no resumed steps for nvcc"),
    flag("--reuse-device-code", "WHEN", Own::ReuseDeviceCode, "Check if an edit left the device code as it was: always, never, or auto for costly steps"),
    flag("--print-plan", "json", Own::PrintPlan, "Print the job graph and run nothing"),
    flag("--explain", "", Own::Explain, "Say why each job ran"),
    flag("--trace", "FILE", Own::Trace, "Add this compile's jobs to a Chrome trace"),
];

pub(super) fn rows() -> impl Iterator<Item = Row<'static>> {
    OWN_FLAGS.iter().map(|flag| {
        let shape = if flag.value.is_empty() { Shape::Switch } else { Shape::Value };
        (flag.name, shape, Flag::Own(flag.meaning))
    })
}

impl OwnFlag {
    /// `--trace=FILE`
    pub fn usage(&self) -> String {
        let separator = if self.value.is_empty() { "" } else { "=" };
        format!("{}{separator}{}", self.name, self.value)
    }
}
