//! What OpenMP offload needs beyond clang's own steps.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_action::Caching;
use warpcc_base::words::{Word, join};

use crate::context::Context;
use crate::model::{Kind, Meaning, Plan};
use crate::request::Mark;

const RUNTIME_FLAG: &str = "--libomptarget-nvptx-bc-path=";

/// The `lib` beside clang's `bin`, where the OpenMP runtime is installed.
fn library_folder(context: &Context) -> Option<PathBuf> {
    let clang = context.environment.cwd.join(&context.tools.compiler).canonicalize().ok()?;
    Some(clang.ancestors().nth(2)?.join("lib"))
}

fn has_device_runtime(folder: &Path) -> bool {
    let mut files = folder.read_dir().into_iter().flatten().flatten();
    files.any(|file| file.file_name().begins("libomptarget-nvptx"))
}

/// Debian's clang does not look in its own folder for the device runtime.
pub fn compile_args(context: &Context) -> Vec<OsString> {
    let Context { request, environment, .. } = *context;
    let mut searched = environment.var("LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
    let is_chosen = request.has(Mark::OpenMpRuntime)
        || searched.any(|folder| has_device_runtime(&environment.cwd.join(folder)));
    let folder = library_folder(context).filter(|_| !is_chosen);
    let folder = folder.filter(|folder| has_device_runtime(folder));
    folder.map(|folder| join(RUNTIME_FLAG, folder)).into_iter().collect()
}

/// The libraries that clang adds when it is told of the offload. Telling it would also turn OpenMP
/// on for the sources of the same command.
pub fn link_args(context: &Context) -> Vec<OsString> {
    let mut args: Vec<OsString> = vec!["-lomp".into(), "-lomptarget".into()];
    if let Some(folder) = library_folder(context) {
        if folder.join("libomptarget.devicertl.a").is_file() {
            args.push("-lomptarget.devicertl".into());
        } else if folder.join("nvptx64-nvidia-cuda/libompdevice.a").is_file() {
            args.extend(["-Xoffload-linker-nvptx64-nvidia-cuda".into(), "-lompdevice".into()]);
        }
        args.push(join("-L", folder));
    }
    args
}

/// A target region is named after the inode of its file, and the passes of one source must agree
/// on the name. The first pass always runs, and its bitcode, which holds every name, is an input of
/// the others.
pub fn keep_region_names_current(plan: &mut Plan) {
    let files = plan.of_kind(Kind::DeviceCompile).filter_map(|step| step.file(Meaning::HostIr));
    let first_passes: Vec<usize> = files.filter_map(|file| plan.producer(file)).collect();
    for index in first_passes {
        plan.steps[index].caching = Caching::Never;
    }
}
