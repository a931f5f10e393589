//! Keeps the host compile's input the same across an edit to a kernel's body.

use std::path::PathBuf;

use crate::plan::files::Names;
use crate::plan::{Plan, Role};
use crate::steps::device_bodies;
use crate::words::Words;

/// The host compile keeps its input's name, which it records, and cudafe++'s output gets a new one.
pub fn apply(plan: &mut Plan) {
    let mut names = Names::of(plan);
    for index in (0..plan.steps.len()).rev() {
        let split = Some(&plan.steps[index]).filter(|step| step.role == Role::SplitHost);
        let source = split.and_then(|step| step.args().value("--gen_c_file_name"));
        let is_compiled = |source: &PathBuf| {
            let mut hosts = plan.with_role(Role::HostCompile);
            hosts.any(|host| !host.job.located && host.job.inputs.contains(source))
        };
        let Some(source) = source.map(PathBuf::from).filter(is_compiled) else { continue };
        let with_bodies = names.fresh(&source, ".whole.cpp");
        let split = &mut plan.steps[index];
        split.replace_file(&source, &with_bodies);
        let step = device_bodies::step(&with_bodies, &source).beside(split);
        plan.steps.insert(index + 1, step);
    }
}
