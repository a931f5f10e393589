//! `WARPCC_ARCHS`: keeps only the images that the driver would pick for the user's GPUs.
//!
//! The compiler has planned the full build, and the steps that stay are that build's own. So the
//! code that runs is the full build's, and the two share their cached results.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warpcc_action::is_work;
use warpcc_fatbin::Arch;
use warpcc_fatbin::Kind::{Cubin, Nvvm, Ptx};

use crate::context::Context;
use crate::lower::lower;
use crate::model::{Arg, Image, Kind, Meaning, Piece, Plan, Step, Syntax};

/// The oldest release whose cicc was seen to stop after its front end when asked.
const FIRST_WITH_SYNTAX_ONLY: (u32, u32) = (12, 9);

pub fn apply(plan: &mut Plan, context: &Context) {
    let gpus = &context.request.gpus;
    if gpus.is_empty() {
        return;
    }
    let full = plan.clone();
    for step in &mut plan.steps {
        match step.kind {
            Kind::Bundle => step.set_images(&choose_images(step, gpus)),
            Kind::Package => choose_packaged(step, gpus),
            _ => {}
        }
    }
    move_module_list(plan);
    drop_unread(plan, &full);
    shorten_stub_passes(plan, &full, context);
}

/// Of archs that each get machine code, those that serve `gpus`. If none does, the newest.
pub fn choose_archs(archs: BTreeSet<Arch>, gpus: &[Arch]) -> BTreeSet<Arch> {
    if gpus.is_empty() {
        return archs;
    }
    let best = |gpu: &Arch| archs.iter().rfind(|arch| arch.runs_on(*gpu, true)).copied();
    let chosen: BTreeSet<_> = gpus.iter().filter_map(best).collect();
    if chosen.is_empty() { archs.last().copied().into_iter().collect() } else { chosen }
}

fn choose_images(bundle: &Step, gpus: &[Arch]) -> Vec<Image> {
    let images = bundle.images();
    let of_kind = |kind| images.iter().filter(move |image| image.kind == kind);
    let best = |kind, gpu| {
        of_kind(kind).filter(|it| it.arch.runs_on(gpu, kind == Cubin)).max_by_key(|it| it.arch)
    };
    let newest = |kind| of_kind(kind).max_by_key(|image| image.arch);
    let mut kept = Vec::new();
    for &gpu in gpus {
        kept.extend(best(Cubin, gpu).or(best(Ptx, gpu)).into_iter().chain(best(Nvvm, gpu)));
        // The device link may be for an older arch than this object's best.
        let is_input = bundle.has(Meaning::Relocatable);
        kept.extend(of_kind(Cubin).filter(|it| is_input && it.arch.runs_on(gpu, true)));
    }
    // Something must stay for the project to link, and a device link falls back on the newest too.
    let lacks_cubin = kept.iter().all(|image| image.kind != Cubin);
    if kept.is_empty() || (lacks_cubin && bundle.has(Meaning::Relocatable)) {
        let lacks_all = kept.is_empty();
        kept.extend(newest(Cubin).or(newest(Ptx).filter(|_| lacks_all)));
        kept.extend(newest(Nvvm).filter(|_| lacks_all));
    }
    let is_kept =
        |image: &&Image| kept.contains(image) || ![Cubin, Ptx, Nvvm].contains(&image.kind);
    images.iter().filter(is_kept).cloned().collect()
}

/// LLVM's format: `--image=file=F,triple=T,arch=sm_80,kind=K`.
fn choose_packaged(package: &mut Step, gpus: &[Arch]) {
    let arch = |arg: &Arg| {
        let text = arg.text().to_string_lossy().into_owned();
        Arch::parse(text.rsplit_once(",arch=")?.1.split(',').next()?)
    };
    let kept = choose_archs(package.args.iter().filter_map(arch).collect(), gpus);
    package.args.retain(|arg| arch(arg).is_none_or(|arch| kept.contains(&arch)));
}

/// Each arch's nvlink lists the modules, and the link's stub reads the last one's list.
fn move_module_list(plan: &mut Plan) -> Option<()> {
    let last = plan.steps.iter().rposition(|step| step.kind == Kind::DeviceLink)?;
    let is_kept = |step: &Step| {
        step.kind == Kind::DeviceLink && step.output().is_some_and(|it| plan.is_read(it))
    };
    let kept = plan.steps.iter().rposition(is_kept).filter(|kept| *kept != last)?;
    let list = plan.steps[last].file(Meaning::ModuleList)?.to_owned();
    plan.steps[kept].change(Meaning::ModuleList, Piece::output(list));
    plan.steps[last].remove(Meaning::ModuleList);
    Some(())
}

/// A depfile lists what the passes that remain read, so it keeps no pass alive. Nor does the ptxas
/// that only checks some PTX.
fn drop_unread(plan: &mut Plan, full: &Plan) {
    let is_check = |step: &Step| step.kind == Kind::Assemble && step.output().is_none();
    let follows = |step: &Step| step.kind == Kind::Dependencies || is_check(step);
    let is_needed =
        |plan: &Plan, file: &Path| plan.steps.iter().any(|it| !follows(it) && it.reads(file));
    for index in (0..plan.steps.len()).rev() {
        let step = &plan.steps[index];
        if step.output().is_some_and(|file| is_work(file) && is_needed(full, file))
            && !step.outputs().any(|file| is_needed(plan, file))
        {
            plan.steps.remove(index);
        }
    }
    let outputs = full.steps.iter().flat_map(Step::outputs);
    let unread: Vec<&Path> =
        outputs.filter(|it| is_needed(full, it) && !is_needed(plan, it)).collect();
    let is_unread = |file: &Path| unread.contains(&file);
    plan.steps.retain(|step| !(is_check(step) && step.inputs().any(is_unread)));
    for step in plan.steps.iter_mut().filter(|step| step.kind == Kind::Dependencies) {
        step.args.retain(|arg| !arg.value.iter().filter_map(Piece::as_input).any(is_unread));
    }
}

/// nvcc's host code includes the kernel stubs that one arch's cicc writes, and another arch's may
/// differ. So that cicc stays, but it need not go on to make code.
fn shorten_stub_passes(plan: &mut Plan, full: &Plan, context: &Context) {
    let release = context.toolkit().map(|toolkit| (toolkit.release.major, toolkit.release.minor));
    let is_for_stubs = |step: &Step| {
        let code = step.outputs().filter(|file| is_code(file));
        let mut code = code.map(PathBuf::from).peekable();
        (step.kind, step.syntax) == (Kind::DeviceCompile, Syntax::Nvidia)
            && code.peek().is_some_and(|file| full.is_read(file))
            && !code.any(|file| plan.is_read(&file))
    };
    let passes: Vec<_> =
        (0..plan.steps.len()).filter(|&at| is_for_stubs(&plan.steps[at])).collect();
    if passes.is_empty() || !release.is_ok_and(|release| release >= FIRST_WITH_SYNTAX_ONLY) {
        return;
    }
    let cached = context.machine.memory().map(|memory| memory.cached(&lower(plan)));
    for at in passes.into_iter().filter(|&at| cached.as_ref().is_none_or(|cached| !cached[at])) {
        let step = &mut plan.steps[at];
        step.args.insert(0, Arg::other("--device-syntax-only"));
        (step.name, step.weight) = ("kernel stubs".into(), step.weight / 2);
    }
}

fn is_code(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "ptx" || ending == "ltoir")
}
