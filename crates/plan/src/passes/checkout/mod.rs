//! Lets a compile's results serve another checkout, toolkit folder or home folder.

mod copies;
mod folders;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::Arc;

use warpcc_action::Bindings;
use warpcc_base::words::Word;

pub use self::copies::relocation;
use crate::context::Context;
use crate::model::{Meaning, Plan, Step};

pub fn apply(plan: &mut Plan, context: &Context) {
    let folders = Arc::new(folders::of(plan, context));
    let mut of_source = HashMap::new();
    for step in plan.steps.iter().filter(|step| step.has(Meaning::MakeModuleId)) {
        let mut bindings = Bindings::clone(&folders);
        bindings.0.extend(module_id_parts(step, context.request.names_unit_id).map(Into::into));
        of_source.insert(step.source.clone(), Arc::new(bindings));
    }
    for step in &mut plan.steps {
        step.bindings = of_source.get(&step.source).unwrap_or(&folders).clone();
    }
}

/// nvcc's module id is `_CRC_LENGTH_NAME_TAIL`. The CRC is of the source's real path, and the tail
/// may be that of the seed, which comes last here.
fn module_id_parts(step: &Step, is_users_seed: bool) -> [String; 3] {
    let crc = |text: &OsStr| format!("_{:08x}", crc32fast::hash(text.as_encoded_bytes()));
    let path = step.all(Meaning::Label).rfind(|arg| arg.flag.has("path"));
    let unit = step.env.iter().find(|(name, _)| name == "WARPCC_UNIT").map(|(_, seed)| seed.into());
    let seed = step.value(Meaning::UnitId).or(unit).filter(|_| !is_users_seed);
    [
        path.map(|path| crc(&path.text()) + "_"),
        seed.as_deref().map(crc),
        seed.map(|seed| seed.display().to_string()),
    ]
    .map(Option::unwrap_or_default)
}
