//! Says why a tool failed, and what to do about failures that users are known to meet.

use warpcc_jobs::Failure;

use crate::Error;
use crate::plan::{Role, Step};
use crate::request::{Dialect, Request};
use crate::tools::Tools;
use crate::words::{contains, file_name};

pub fn describe(what: &str, failure: &Failure) -> Error {
    match failure {
        Failure::Status(status) => Error::new(format!("{what} failed with status {status}")),
        Failure::Message(message) => Error::new(format!("{what}: {message}")),
        Failure::Signal(signal) => {
            let name = signal_hook::low_level::signal_name(*signal).unwrap_or("a signal");
            let error = Error::new(format!("{what} was killed by {name} (signal {signal})"));
            match name {
                "SIGKILL" => error.hint("the machine may have run out of memory"),
                "SIGXFSZ" => error.hint("a file grew past the limit that `ulimit -f` sets"),
                _ => error,
            }
        }
    }
}

/// What clang says when one of its tools fails.
pub fn clang_line(step: &Step, status: i32, tools: &Tools) -> String {
    let clang = file_name(&tools.compiler).display();
    let tool = if step.role == Role::Link { "linker" } else { &step.job.stage };
    format!(
        "{clang}: error: {tool} command failed with exit code {status} (use -v to see invocation)\n"
    )
}

/// Advice on a command line that the compiler refused.
pub fn refusal_hint(said: &[u8]) -> Option<String> {
    let said = |part| contains(said, part);
    let hint = if said("Unknown option '--compress-mode") || said("Unknown option '-compress-mode")
    {
        "--compress-mode needs CUDA 12.8 or newer, and its output needs a CUDA 12.4 driver or newer"
    } else if said("Unknown option '-Wl,") {
        "pass linker flags with -Xlinker, or add -forward-unknown-to-host-compiler"
    } else if said("Unknown option") {
        "if it is for the host compiler, pass it with -Xcompiler or add -forward-unknown-to-host-compiler"
    } else if said("libomptarget-nvptx") {
        crate::link::hints::NO_OPENMP_RUNTIME
    } else if said("Unsupported gpu architecture") {
        "--list-gpu-code lists what this toolkit can build for; --toolkit=VERSION chooses another"
    } else if said("unsupported CUDA gpu architecture: compute_") {
        "for PTX alone, name the sm_ arch and add --cuda-include-ptx=all --no-cuda-include-sass=all"
    } else {
        return None;
    };
    Some(hint.to_owned())
}

/// Advice on a step that failed, from what it printed.
pub fn step_hint(step: &Step, said: &[u8], request: &Request, tools: &Tools) -> Option<String> {
    let said = |part| contains(said, part);
    let arch = step.arch.map(|arch| arch.id()).unwrap_or_default();
    let program = step.as_command().map(|command| command.program.display().to_string())?;
    let is_ptxas = step.role == Role::Assemble;
    let toolkit = tools.toolkit.as_ref();
    let release =
        toolkit.map_or("this CUDA release".into(), |toolkit| format!("CUDA {}", toolkit.release));

    Some(if is_ptxas && said("Unsupported .version") && request.dialect == Dialect::Nvcc {
        let cicc = toolkit.and_then(|toolkit| toolkit.tool("cicc").ok()).unwrap_or("cicc".into());
        format!(
            "{} writes newer PTX than {program} reads; install both from one release (see `warpcc doctor`)",
            cicc.display()
        )
    } else if is_ptxas && said("requires PTX ISA .version") {
        "raise the version with --ptx-version, and assemble with a ptxas that is new enough for it"
            .into()
    } else if is_ptxas && said("not supported on .target") && expands(request, &arch) {
        format!(
            "-arch=sm_{arch}a also builds plain compute_{arch}; \
             use -gencode arch=compute_{arch}a,code=sm_{arch}a to build only sm_{arch}a"
        )
    } else if said("exception specification") && ["cospi", "sinpi", "rsqrt"].into_iter().any(said) {
        format!(
            "this glibc declares math functions that {release} declares differently; \
             use a newer toolkit (--toolkit=VERSION), or a sysroot with glibc 2.40 or older"
        )
    } else if step.is_clang_pass() && fails_in_clang_prelude(&said) {
        format!(
            "{} cannot compile its CUDA headers against {release}; use a newer clang or an older toolkit",
            tools.compiler.display()
        )
    } else {
        return None;
    })
}

fn expands(request: &Request, arch: &str) -> bool {
    request.dialect == Dialect::Nvcc
        && request.archs.iter().any(|flag| flag.name == format!("sm_{arch}a"))
}

/// The prelude is read before the user's first line, so an error in it is not the user's.
fn fails_in_clang_prelude(said: &dyn Fn(&'static str) -> bool) -> bool {
    said("In file included from <built-in>")
        && said("__clang_cuda_runtime_wrapper.h")
        && !said("note: ")
}
