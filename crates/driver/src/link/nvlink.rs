//! NVIDIA's device link for the clang dialect: nvlink for each arch, fatbinary, and the toolkit's
//! registration stub.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_fatbin::Arch;
use warpcc_jobs::Command;

use super::survey::Survey;
use super::{Link, archs, carriers, images};
use crate::plan::files::{Names, is_work};
use crate::plan::images::Image;
use crate::plan::{Plan, Role, Step};
use crate::session::{OPTIONS_FILE, command};
use crate::steps::registration;
use crate::words::join;
use crate::{Error, Result};

pub fn insert(plan: &mut Plan, survey: &Survey, link: &Link) -> Result<()> {
    let host_link = plan.steps.iter().rposition(|step| step.role == Role::Link);
    let Some(host_link) = host_link.filter(|_| survey.has_modules()) else { return Ok(()) };
    survey.check_ids()?;
    let archs = choose_archs(survey, link)?;
    let root = link.tools.standard_root(link.tools.require_toolkit()?, link.environment)?;
    let device_runtime = Some(root.join("lib64/libcudadevrt.a")).filter(|file| file.is_file());

    let mut names = Names::of(plan);
    let (mut steps, mut inputs) = inputs(survey, plan, &mut names, &link.environment.cwd);
    inputs.extend(device_runtime.clone());
    let mut fresh = |ending: &str| names.fresh(Path::new("dlink"), ending);
    let (mut images, mut list) = (Vec::new(), PathBuf::new());
    for arch in archs {
        let file = fresh(&format!(".{arch}.cubin"));
        list = fresh(&format!(".{arch}.reg.c"));
        let mut step = nvlink(link, arch, &inputs, &list, &file)?;
        if survey.modules.iter().any(|module| module.is_only_ir(arch)) {
            step.args_mut().extend(["-dlto".into(), join("-nvvmpath=", root.join("nvvm"))]);
        }
        steps.push(step);
        images.push(Image { kind: "elf".into(), arch, file });
    }
    if super::is_shared(link.request) {
        let yielding = fresh(".reg.c");
        steps.push(registration::step(&list, &yielding));
        list = yielding;
    }
    let (fatbin, object) = (fresh(".fatbin.c"), fresh(".o"));
    steps.push(fatbinary(link, &images, &fatbin)?);
    steps.push(stub(link, &root, &plan.banner, [fatbin, list], &object)?);

    // First, since it refers to every module and to the runtime.
    super::put_first(&mut plan.steps[host_link], [object].into_iter().chain(device_runtime));
    plan.steps.splice(host_link..host_link, steps);
    images::apply(plan, &survey.modules, &link.request.controls, link.environment)
}

fn choose_archs(survey: &Survey, link: &Link) -> Result<BTreeSet<Arch>> {
    let mut archs = archs::named(link.request);
    if archs.is_empty() {
        archs = archs::of_modules(survey);
    }
    if archs.is_empty() {
        return Err(Error::new(format!("{} holds no device image", survey.modules[0].name)));
    }
    archs.iter().try_for_each(|arch| archs::check(survey, *arch))?;
    Ok(archs)
}

/// What nvlink reads, and the steps that prepare it. An earlier device link's output is among it,
/// so that nvlink skips the modules that it covers.
fn inputs(
    survey: &Survey,
    plan: &Plan,
    names: &mut Names,
    cwd: &Path,
) -> (Vec<Step>, Vec<PathBuf>) {
    let replacements = carriers::plan(survey, plan, names, cwd);
    let mut seen: HashSet<&PathBuf> = replacements.iter().map(|one| &one.file).collect();
    let linked = survey.files.iter().filter(|input| input.is_device_linked);
    let files = survey.modules.iter().map(|module| &module.file);
    let files = files.chain(linked.map(|input| &input.path)).filter(|file| seen.insert(file));
    let mut files: Vec<PathBuf> = files.cloned().collect();
    files.extend(replacements.iter().flat_map(|one| one.step.job.outputs.clone()));
    (replacements.into_iter().map(|one| one.step).collect(), files)
}

fn nvlink(link: &Link, arch: Arch, inputs: &[PathBuf], list: &Path, cubin: &Path) -> Result<Step> {
    let mut args: Vec<OsString> = vec!["-m64".into(), format!("--arch={arch}").into()];
    args.push(join("--register-link-binaries=", list));
    args.extend(super::is_shared(link.request).then(|| "--shared".into()));
    args.extend(inputs.iter().map(OsString::from));
    args.extend(["-o".into(), cubin.into()]);
    let program = link.tools.require_toolkit()?.tool("nvlink")?;
    let tool = Command { response_file: Some(OPTIONS_FILE), ..command(&program, args) };
    let mut step = Step::command(Role::DeviceLink, tool);
    step.set_arch(Some(arch));
    step.job.inputs = inputs.iter().filter(|file| is_work(file)).cloned().collect();
    step.job.outputs = vec![list.to_owned(), cubin.to_owned()];
    Ok(step)
}

fn fatbinary(link: &Link, images: &[Image], output: &Path) -> Result<Step> {
    let args = ["-64".into(), "-link".into(), join("--embedded-fatbin=", output)];
    let program = link.tools.require_toolkit()?.tool("fatbinary")?;
    let mut step = Step::command(Role::Bundle, command(&program, args));
    step.set_images(images);
    step.job.outputs.push(output.to_owned());
    step.job.scrubbed.push(output.to_owned());
    Ok(step)
}

fn stub(
    link: &Link,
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
    let mut args: Vec<OsString> = flags.split_whitespace().map(OsString::from).collect();
    args.extend(super::host_flags(banner, link.request));
    args.push(format!("-DFATBINFILE=\"{}\"", fatbin.display()).into());
    args.push(format!("-DREGISTERLINKBINARYFILE=\"{}\"", list.display()).into());
    args.extend([join("-I", root.join("include")), source.into(), "-o".into(), object.into()]);
    let mut step = Step::command(Role::HostCompile, command(&link.tools.compiler, args));
    step.job.stage = "link stub".into();
    (step.job.inputs, step.job.outputs) = (vec![fatbin, list], vec![object.to_owned()]);
    Ok(step)
}
