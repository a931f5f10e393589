//! NVIDIA's device link for the clang dialect: nvlink for each arch, fatbinary, and the toolkit's
//! registration stub.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use warpcc_base::words::join;
use warpcc_base::{Error, Result};
use warpcc_fatbin::Arch;

use super::inputs::Inputs;
use super::{archs, hidden_modules, host, images, registration};
use crate::context::{Context, Folder};
use crate::model::{Arg, Image, Kind, Meaning, Names, Piece, Plan, Step, Syntax};
use crate::request::Mark;

pub fn insert(plan: &mut Plan, inputs: &Inputs, context: &Context) -> Result<()> {
    let host_link = plan.steps.iter().rposition(|step| step.kind == Kind::Link);
    let Some(host_link) = host_link.filter(|_| inputs.has_modules()) else { return Ok(()) };
    inputs.check_ids()?;
    let archs = choose_archs(inputs, context)?;
    let root = context.root(Folder::Standard)?;
    let device_runtime = Some(root.join("lib64/libcudadevrt.a")).filter(|file| file.is_file());

    let mut names = plan.names();
    let (mut steps, mut objects) = objects(inputs, plan, &mut names);
    objects.extend(device_runtime.clone());
    let mut fresh = |ending: &str| names.fresh(Path::new("dlink"), ending);
    let (mut images, mut list) = (Vec::new(), PathBuf::new());
    for arch in archs {
        let file = fresh(&format!(".{arch}.cubin"));
        list = fresh(&format!(".{arch}.reg.c"));
        let mut step = nvlink(context, arch, &objects, &list, &file)?;
        if inputs.modules.iter().any(|module| module.is_only_ir(arch)) {
            step.push(Meaning::Lto, Piece::text(""));
            step.push(Meaning::NvvmFolder, Piece::text(root.join("nvvm")));
        }
        steps.push(step);
        images.push(Image { kind: warpcc_fatbin::Kind::Cubin, arch, file });
    }
    if context.request.has(Mark::Shared) {
        let yielding = fresh(".reg.c");
        steps.push(registration::GIVE_WAY.step([""; 0], &yielding, [list.as_path()]));
        list = yielding;
    }
    let (fatbin, object) = (fresh(".fatbin.c"), fresh(".o"));
    steps.push(fatbinary(context, &images, &fatbin)?);
    steps.push(stub(context, &root, &plan.banner, [fatbin, list], &object)?);

    // First, since it refers to every module and to the runtime.
    host::put_first(&mut plan.steps[host_link], [object].into_iter().chain(device_runtime));
    plan.steps.splice(host_link..host_link, steps);
    images::apply(plan, &inputs.modules, context)
}

fn choose_archs(inputs: &Inputs, context: &Context) -> Result<BTreeSet<Arch>> {
    let mut archs = archs::named(context.request);
    if archs.is_empty() {
        archs = archs::of_modules(inputs, context.request);
    }
    if archs.is_empty() {
        return Err(Error::new(format!("{} holds no device image", inputs.modules[0].name)));
    }
    archs.iter().try_for_each(|arch| archs::check(inputs, *arch))?;
    Ok(archs)
}

/// What nvlink reads, and the steps that prepare it. An earlier device link's output is among it,
/// so that nvlink skips the modules that it covers.
fn objects(inputs: &Inputs, plan: &Plan, names: &mut Names) -> (Vec<Step>, Vec<PathBuf>) {
    let replacements = hidden_modules::plan(inputs, plan, names);
    let mut seen: HashSet<&PathBuf> = replacements.iter().map(|one| &one.file).collect();
    let linked = inputs.files.iter().filter(|input| input.is_device_linked);
    let files = inputs.modules.iter().map(|module| &module.file);
    let files = files.chain(linked.map(|input| &input.path)).filter(|file| seen.insert(file));
    let mut files: Vec<PathBuf> = files.cloned().collect();
    files.extend(replacements.iter().flat_map(|one| one.step.outputs().map(PathBuf::from)));
    (replacements.into_iter().map(|one| one.step).collect(), files)
}

fn nvlink(
    context: &Context,
    arch: Arch,
    objects: &[PathBuf],
    list: &Path,
    cubin: &Path,
) -> Result<Step> {
    let shared = if context.request.has(Mark::Shared) { "--shared" } else { "" };
    let (program, flags) =
        (context.toolkit()?.tool("nvlink")?, format!("-m64 --arch={arch} {shared}"));
    let mut step = Step::tool(Kind::DeviceLink, Syntax::Nvlink, program, &flags);
    step.push(Meaning::ModuleList, Piece::output(list));
    step.args.extend(objects.iter().map(Arg::input));
    step.push(Meaning::Output, Piece::output(cubin));
    Ok(step)
}

fn fatbinary(context: &Context, images: &[Image], output: &Path) -> Result<Step> {
    let program = context.toolkit()?.tool("fatbinary")?;
    let mut step = Step::tool(Kind::Bundle, Syntax::Fatbinary, program, "-64 -link");
    step.push(Meaning::EmbeddedFatbin, Piece::output(output));
    step.set_images(images);
    Ok(step)
}

fn stub(
    context: &Context,
    root: &Path,
    banner: &[u8],
    [fatbin, list]: [PathBuf; 2],
    object: &Path,
) -> Result<Step> {
    let source = root.join("bin/crt/link.stub");
    if !source.is_file() {
        return Err(Error::new(format!("the toolkit has no {}", source.display()))
            .hint("a device link needs a toolkit with nvcc; choose one with --toolkit"));
    }
    let flags = "-c -x c++ -O1 -w -fPIC -fno-exceptions -D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__ \
                 -D__NV_EXTRA_INITIALIZATION= -D__NV_EXTRA_FINALIZATION=";
    let mut step = Step::tool(Kind::HostCompile, Syntax::Gnu, &context.tools.compiler, flags);
    step.add_flags(host::abi_flags(banner, context.request));
    for (name, file) in [("FATBINFILE", fatbin), ("REGISTERLINKBINARYFILE", list)] {
        let define = [Piece::text(format!("-D{name}=\"")), Piece::input(file), Piece::text("\"")];
        step.args.push(Arg::word(Meaning::Define, define));
    }
    step.add_flags([join("-I", root.join("include")), source.into()]);
    step.push(Meaning::Output, Piece::output(object));
    Ok(step.named("link stub"))
}
