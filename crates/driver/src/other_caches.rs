//! ccache and sccache, when one of them runs warpcc as its compiler.

use warpcc_base::words::file_name;
use warpcc_base::{Environment, Error, Result};
use warpcc_plan::request::{Dialect, Mark, Request, Show};

/// Adapts a call that another cache makes on its way to a result.
pub fn adapt(request: &mut Request, environment: &Environment) -> Result<()> {
    if !request.has_cuda_source() {
        return Ok(());
    }
    let preprocesses = request.has(Mark::Preprocess);
    match file_name(&environment.parent).to_str() {
        // ccache's key would miss nvcc's host pass, and all that warpcc reads besides the command
        // line. When preprocessing fails, it hides the message and hands over the whole compile.
        Some("ccache") if preprocesses => {
            Err(Error::new("ccache cannot key this compile; warpcc caches it instead"))
        }
        // ccache waits for a compile only if it means to keep the result, under a key of its own.
        Some("ccache") => Err(Error::new(
            "warpcc cannot be ccache's prefix_command or run in its depend_mode: ccache would \
             give stale objects",
        )
        .hint("put warpcc in ccache's place, or in front of it")),
        Some("sccache") if !request.controls.is_empty() => {
            Err(Error::new("warpcc's image, PTX and ptxas controls cannot be used behind sccache")
                .hint(
                    "sccache would cache without them; put warpcc in its place, or in front of it",
                ))
        }
        // sccache runs these lines itself, and leaves out any that nvcc would not print.
        Some("sccache")
            if request.dialect == Dialect::Nvcc && request.show == Some(Show::Commands) =>
        {
            request.needs_compiler = Some("--dryrun".into());
            Ok(())
        }
        // sccache's key is this text, and clang's newer offload driver prints only the host pass.
        Some("sccache") if request.dialect == Dialect::Clang && preprocesses => {
            request.args.push("--no-offload-new-driver".into());
            Ok(())
        }
        _ => Ok(()),
    }
}
