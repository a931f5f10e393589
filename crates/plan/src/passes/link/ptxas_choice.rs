//! clang's linker wrappers have no option for another ptxas that works. So warpcc stands in for
//! theirs, and a variable tells it what to do.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use warpcc_base::{Environment, Error, Result};
use warpcc_fatbin::Arch;

use crate::context::Context;
use crate::passes::controls;

const VARIABLE: &str = "WARPCC_LINK_PTXAS";

#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub program: OsString,
    pub flags: Vec<OsString>,
    /// The options of the step that rewrites the PTX header.
    pub header: Option<[String; 2]>,
}

pub(super) fn variable(archs: &BTreeSet<Arch>, context: &Context) -> Result<(OsString, OsString)> {
    let mut choices = BTreeMap::new();
    for &arch in archs {
        let setting = context.setting(None, &[arch]);
        let assembler = controls::checked_assembler(arch, &setting, context)?;
        let (program, newest) = (assembler.path.into(), assembler.newest_ptx);
        setting.ptx_version.map_or(Ok(()), |pin| controls::check_pin(arch, pin))?;
        let header = match setting.ptx_version {
            Some(pin) => Some(("--version", newest.map_or(pin, |newest| pin.min(newest)))),
            None => newest.map(|newest| ("--at-most", newest)),
        };
        let header = header.map(|(option, version)| [option.into(), version.to_string()]);
        choices.insert(arch.to_string(), Choice { program, flags: setting.ptxas_flags, header });
    }
    let text = serde_json::to_string(&choices).map_err(|error| Error::new(error.to_string()))?;
    Ok((VARIABLE.into(), text.into()))
}

impl Choice {
    /// The one that the link made for this arch.
    pub fn read(arch: &str, environment: &Environment) -> Option<Self> {
        let text = environment.var(VARIABLE)?.as_encoded_bytes();
        serde_json::from_slice::<BTreeMap<String, Self>>(text).ok()?.remove(arch)
    }
}
