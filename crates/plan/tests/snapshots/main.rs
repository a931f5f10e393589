//! Plans made from recorded dry runs, so that they need no CUDA. `cargo insta review` shows a change.

mod recording;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt::Write;

use warpcc_action::WORK;
use warpcc_plan::model::{Plan, Program};
use warpcc_plan::request::Dialect;
use warpcc_plan::{Context, Decision, flags, lower};

use crate::recording::Recording;

fn plan(command: &str, has_cache: bool) -> String {
    let (compiler, args) = command.split_once(' ').unwrap();
    let dialect = if compiler == "nvcc" { Dialect::Nvcc } else { Dialect::Clang };
    let machine = Recording::new(has_cache);
    let (environment, tools) = (&machine.environment(), &machine.tools(compiler));
    let args: Vec<OsString> = args.split(' ').map(OsString::from).collect();
    let mut request = flags::parse(dialect, &args, environment).unwrap();
    request.controls.load_rules(environment).unwrap();
    let context = Context { request: &request, tools, environment, machine: &machine };
    let Decision::Run(plan) = warpcc_plan::plan(&context).unwrap() else { panic!("no plan") };
    format!("{command}\n\n{}", describe(&plan, &machine))
}

/// Of each step's arguments, those that name a work file or that the compiler did not write.
fn describe(plan: &Plan, machine: &Recording) -> String {
    let said = machine.said();
    let carried: HashSet<&str> = said.split([' ', '"', '\n']).collect();
    // Lists of the machine's include folders would bury the rest.
    let is_new = |word: &str| {
        !carried.contains(word)
            && !word.contains(' ')
            && !word.contains("include/")
            && !word.ends_with("/include")
    };
    let mut text = String::new();
    for (index, (step, after)) in plan.steps.iter().zip(lower(plan).dependencies()).enumerate() {
        let program = match &step.program {
            Program::Tool(path) => machine.neutral(&path.to_string_lossy()),
            Program::Builtin(builtin) => format!("step {}", builtin.name),
        };
        let words = step.words().into_iter().map(|word| machine.neutral(&word.to_string_lossy()));
        let (shown, rest): (Vec<_>, Vec<_>) =
            words.partition(|word| word.contains(WORK) || is_new(word));
        let (kind, label, shown) = (step.kind, step.label(), shown.join(" "));
        writeln!(text, "{index} {kind:?}: {label}, after {after:?}").unwrap();
        writeln!(text, "    {program} {shown} (and {} more)", rest.len()).unwrap();
    }
    for file in &plan.deliveries {
        writeln!(text, "{} -> {}", file.artifact.display(), file.destination.display()).unwrap();
    }
    without_digests(&text.replace(&format!("{WORK}/"), ""))
}

/// Digests cover the temporary folder's name.
fn without_digests(text: &str) -> String {
    let hide = |part: &str| {
        let digits = part.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_digest = digits.len() >= 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_digest { part.replace(digits, "DIGEST") } else { part.to_owned() }
    };
    text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(hide).collect()
}

macro_rules! cases {
    (cache: $has_cache:literal; $($name:ident: $command:literal;)*) => {$(
        #[test]
        fn $name() {
            insta::with_settings!({snapshot_path => "plans", prepend_module_to_snapshot => false, omit_expression => true}, {
                insta::assert_snapshot!(plan($command, $has_cache));
            });
        }
    )*};
}

// With -v there are no shortcuts.
cases! {
    cache: false;
    nvcc_compile: "nvcc -v -c a.cu -arch=sm_80";
    nvcc_depfile: "nvcc -v -c a.cu -arch=sm_80 -MD";
    nvcc_rdc: "nvcc -v -rdc=true a.cu b.cu -arch=sm_80";
    nvcc_no_sass: "nvcc -v -c a.cu -arch=sm_80 --no-cuda-include-sass=all";
    nvcc_no_ptx: "nvcc -v -c a.cu -arch=sm_80 --no-cuda-include-ptx=all";
    nvcc_ptx_version: "nvcc -v -c a.cu -arch=sm_80 --ptx-version=7.8";
    nvcc_ptxas_path: "nvcc -v -c a.cu -arch=sm_80 --ptxas-path=old/ptxas";
    nvcc_ptxas_version: "nvcc -v -c a.cu -arch=sm_80 --ptxas-version=12.2";
    nvcc_rules: "nvcc -v -c a.cu -arch=sm_80 --rules=rules.toml";
    nvcc_early_host: "nvcc -c a.cu -arch=sm_80";
    clang_compile: "clang++-22 -v -c a.cu --offload-arch=sm_80";
    clang_depfile: "clang++-22 -v -c a.cu --offload-arch=sm_80 -MD";
    clang_rdc: "clang++-22 -v -fgpu-rdc a.cu b.cu --offload-arch=sm_80";
    clang_rdc_object: "clang++-22 -v -fgpu-rdc -c a.cu --offload-arch=sm_80";
    clang_openmp: "clang++-19 -v -c c.cpp -fopenmp --offload-arch=sm_80";
    clang_no_sass: "clang++-22 -v -c a.cu --offload-arch=sm_80 --cuda-include-ptx=all --no-cuda-include-sass=all";
    clang_ptx: "clang++-22 -v -c a.cu --offload-arch=sm_80 --cuda-include-ptx=all";
    clang_ptx_version: "clang++-22 -v -c a.cu --offload-arch=sm_80 --ptx-version=7.8";
    clang_ptxas_path: "clang++-22 -v -c a.cu --offload-arch=sm_80 --ptxas-path=old/ptxas";
    clang_ptxas_version: "clang++-22 -v -c a.cu --offload-arch=sm_80 --ptxas-version=12.2";
    clang_rules: "clang++-22 -v -c a.cu --offload-arch=sm_80 --rules=rules.toml";
    clang_early_host: "clang++-22 -c a.cu --offload-arch=sm_80";
}

cases! {
    cache: true;
    nvcc_host_text_without_kernel_bodies: "nvcc -c a.cu -arch=sm_80";
    clang_precompiled_header: "clang++-22 -c a.cu --offload-arch=sm_80";
}
