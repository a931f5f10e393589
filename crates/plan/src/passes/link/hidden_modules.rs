//! Makes nvlink see every module.
//!
//! It passes over bitcode without a word, and reads only the first fatbin of an object that
//! `ld -r` has joined. It gets each such module in a small object of its own instead.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use warpcc_base::words::file_name;

use super::inputs::{Inputs, Module};
use super::module_object;
use crate::model::{Meaning, Names, Plan, Step};

/// A file, the step that takes it apart, and what nvlink reads in its place.
pub struct Replacement {
    pub file: PathBuf,
    pub step: Step,
}

pub fn plan(inputs: &Inputs, plan: &Plan, names: &mut Names) -> Vec<Replacement> {
    let writes_bitcode = |source: &Option<PathBuf>| {
        let mut steps = plan.steps.iter().filter(|step| source.is_some() && step.source == *source);
        steps.any(|step| step.is_clang_pass() && step.has(Meaning::Lto))
    };
    let hidden = inputs.files.iter().filter(|input| input.hidden_from_nvlink);
    let hidden: HashSet<&PathBuf> = hidden.map(|input| &input.path).collect();
    let files = inputs.modules.chunk_by(|one, next| one.file == next.file);
    files
        .filter(|modules| hidden.contains(&modules[0].file) || writes_bitcode(&modules[0].source))
        .map(|modules| {
            let output = |module: &Module| {
                (
                    module.index,
                    names.fresh(file_name(Path::new(&module.name)).as_ref(), ".device.o"),
                )
            };
            let file = modules[0].file.clone();
            let step = module_object::step(&file, modules.iter().map(output).collect());
            Replacement { file, step }
        })
        .collect()
}
