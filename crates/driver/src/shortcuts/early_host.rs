//! Compiles the host side round an empty fatbin while the device passes run, and puts the real one
//! into the object afterwards.

use std::path::{Path, PathBuf};

use crate::plan::files::{Names, is_work};
use crate::plan::{Plan, Role, Step};
use crate::steps::late_fatbin;
use crate::words::{Word, Words, join};

/// With these, the object depends on the fatbin's size, or keeps it where it cannot be replaced.
const FATBIN_MATTERS: &[&str] = &[
    "-flto",
    "-fsanitize",
    "-fembed-bitcode",
    "-mcmodel",
    "--crel",
    "-fprofile",
    "-coverage",
    "-fpass-plugin",
    "-load",
];

pub fn apply(plan: &mut Plan) {
    let mut names = Names::of(plan);
    for host in (0..plan.steps.len()).rev() {
        if let Some(bundle) = bundle_of(plan, &plan.steps[host]) {
            separate(plan, bundle, host, &mut names);
        }
    }
}

fn bundle_of(plan: &Plan, host: &Step) -> Option<usize> {
    let args = host.args();
    let suits = if host.is_clang_pass() {
        args.has("-emit-obj") && args.value("-triple").is_some_and(|triple| triple.has("linux"))
    } else {
        // Only plain flags: debug information, for one, holds the fatbin's length.
        !host.job.located
    };
    if host.role != Role::HostCompile
        || host.source.is_none()
        || host.job.barrier
        || !suits
        || FATBIN_MATTERS.iter().any(|flag| args.has_prefix(flag))
    {
        return None;
    }
    let producers = host.job.inputs.iter().filter_map(|file| plan.producer(file));
    let mut bundles = producers.filter(|&index| plan.steps[index].role == Role::Bundle);
    // Tile kernels give an object a second fatbin.
    bundles.next().filter(|_| bundles.next().is_none())
}

/// The host pass keeps its input's name, and the real fatbin gets a new one.
fn separate(plan: &mut Plan, bundle: usize, host: usize, names: &mut Names) {
    let object = plan.steps[host].output().filter(|object| is_work(object));
    let Some(object) = object.map(Path::to_owned) else { return };
    let real = &mut plan.steps[bundle];
    let mut empty = real.clone();
    empty.set_images(&[]);
    empty.job.stage = "empty fatbin".into();

    let fatbin: PathBuf = names.fresh(&object, ".fatbin");
    real.args_mut().retain(|arg| !arg.begins("--embedded-fatbin"));
    if !real.args_mut().set_value("--create", &fatbin) {
        real.args_mut().push(join("--create=", &fatbin));
    }
    (real.job.outputs, real.job.scrubbed) = (vec![fatbin.clone()], Vec::new());

    let without_fatbin = names.fresh(&object, ".host.o");
    plan.steps[host].set_output(&without_fatbin);
    let mut embed = late_fatbin::step(&without_fatbin, &fatbin, &object).beside(&plan.steps[host]);
    embed.job.placement = plan.steps[host].job.placement;
    for step in [&mut empty, &mut embed] {
        step.shortcut = Some("host passes redone with their fatbin");
    }
    plan.steps.insert(host + 1, embed);
    plan.steps.insert(host, empty);
}
