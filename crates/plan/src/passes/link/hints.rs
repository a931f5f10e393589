//! Advice on links that fail in ways that users are known to meet.

use warpcc_base::Environment;
use warpcc_base::words::contains;

use super::inputs::Inputs;
use super::line::Line;
use crate::context::Context;
use crate::model::{Kind, Step};
use crate::request::Request;

pub const NO_OPENMP_RUNTIME: &str = "this clang lacks OpenMP's runtime for NVIDIA GPUs \
    (libomptarget and its device library), or lacks it for this arch; Debian has one for clang 19, \
    up to sm_90, in libomp-19-dev, and none for clang 22";

pub fn of_step(
    step: &Step,
    said: &[u8],
    &Context { request, environment, .. }: &Context,
) -> Option<String> {
    let said = |part| contains(said, part);
    if !matches!(step.kind, Kind::DeviceLink | Kind::Link) {
        None
    } else if ["cannot find -lomp", "unable to find library -lomp", "to '__kmpc_"]
        .into_iter()
        .any(said)
    {
        Some(NO_OPENMP_RUNTIME.into())
    } else if ["newer than toolkit", "ABI version", "Unsupported .version"].into_iter().any(said) {
        Some(
            "that input was made by a ptxas or a compiler too new for this nvlink; link with a \
             toolkit at least as new (--toolkit=VERSION), or compile it with an older one"
                .into(),
        )
    } else if said("Undefined reference to") {
        mixed_formats(request, environment)
    } else {
        None
    }
}

fn mixed_formats(request: &Request, environment: &Environment) -> Option<String> {
    let inputs = Inputs::of(Line::of_request(request, &environment.cwd), environment);
    Some(format!(
        "{} is in NVIDIA's format and {} in LLVM's, and device code cannot call from one into the \
         other; compile both with --offload-new-driver, or for CUDA, both without",
        inputs.modules.first()?.name,
        inputs.offloaded.first()?.name
    ))
}
