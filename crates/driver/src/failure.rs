//! Says why a tool failed, and what to do about failures that users are known to meet.

use warpcc_action::{ActionResult, Failure, Outcome};
use warpcc_base::Error;
use warpcc_base::words::{contains, file_name};
use warpcc_plan::model::{Kind, Step};
use warpcc_plan::request::{Dialect, Mark, Request};
use warpcc_plan::{Context, link_hints};

use crate::Console;

/// Returns the exit status that the compiler would give.
pub fn report(step: &Step, result: &ActionResult, context: &Context, console: &dyn Console) -> i32 {
    let Outcome::Failed(cause) = &result.outcome else { return 0 };
    let Context { request, tools, .. } = *context;
    let said = [result.printed.stderr.as_slice(), &result.printed.stdout].concat();
    let status = if let Failure::Status(status) = cause { Some(*status) } else { None };
    let is_tool_of_clang = request.dialect == Dialect::Clang
        && step.tool_path().is_some_and(|tool| tool != tools.compiler)
        && !step.is_clang_pass();
    if let Some(status) = status.filter(|_| is_tool_of_clang) {
        let clang = file_name(&tools.compiler).display();
        let tool = if step.kind == Kind::Link { "linker" } else { &step.name };
        let failed =
            format!("{tool} command failed with exit code {status} (use -v to see invocation)");
        console.diagnostics(format!("{clang}: error: {failed}\n").as_bytes(), !request.no_colour);
    } else if status.is_none() || said.is_empty() {
        // Otherwise the tool has said why it gave up.
        console.error(&describe(&step.label(), cause));
    }
    let hint =
        step_hint(step, &said, context).or_else(|| link_hints::of_step(step, &said, context));
    hint.inspect(|hint| console.hint(hint));
    // clang takes a high status for a crash.
    let reports_crashes = is_tool_of_clang && !request.has(Mark::NoCrashReport);
    status.filter(|&status| !reports_crashes || status <= 128).unwrap_or(1)
}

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
        link_hints::NO_OPENMP_RUNTIME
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
fn step_hint(
    step: &Step,
    said: &[u8],
    &Context { request, tools, .. }: &Context,
) -> Option<String> {
    let said = |part| contains(said, part);
    let arch = step.arch.map(|arch| arch.id()).unwrap_or_default();
    let program = step.tool_path()?.display();
    let is_ptxas = step.kind == Kind::Assemble;
    let toolkit = tools.toolkit.as_ref().ok();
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
