//! Edits that leave a file's device code as it was.

use warpcc_testkit::{Ran, tools};

use crate::{CLANG, NVCC, Project, in_both_dialects, steps_run};

const ALWAYS: &str = "--reuse-device-code=always";
const UNCHANGED: &str = "cached; device code unchanged";

const KERNEL: &str = "#include <size.h>
    __global__ void fill(unsigned *p) { asm(\"mov.u32 %0, %%laneid;\" : \"=r\"(p[size])); }\n";

impl Project {
    /// Builds each version in turn, the later ones against the bare compiler. Returns the last.
    #[track_caller]
    fn build_versions(&self, versions: &[&str], flags: &str) -> Ran {
        self.check_out("one", versions[0]);
        let first = self.build("one", flags);
        versions[1..].iter().fold(first, |_, version| {
            self.write("one/src/k.cu", version);
            self.build_as_bare("one", flags)
        })
    }
}

#[test]
fn host_code_and_unused_functions_reach_no_back_end_and_messages_are_the_new_texts() {
    let toolkits = [tools::cuda_13_0(), tools::cuda_conda(), tools::cuda_newest()];
    let projects = toolkits.iter().map(|toolkit| Project::new(NVCC, toolkit));
    for project in projects.chain([Project::new(CLANG, &toolkits[0])]) {
        let edited = format!(
            "[[deprecated]] __host__ __device__ int old();\n\ninline __device__ int unused() {{ return old(); }}
            {KERNEL}void launch() {{ fill<<<1, 1>>>(0); }}\n"
        );
        let ran = project.build_versions(&[KERNEL, &edited], ALWAYS);
        assert!(
            !steps_run(&ran.stderr_has(UNCHANGED).stderr_has("deprecated"))
                .contains(&"ptxas sm_80")
        );
        assert_eq!(steps_run(&project.build("one", ALWAYS)), [""; 0]);
        project.ok("warpcc cache stats").stdout_has("device code unchanged");
    }
}

#[test]
fn a_changed_kernel_is_compiled_and_its_earlier_code_is_still_found() {
    in_both_dialects(|project| {
        let other = KERNEL.replace("laneid", "warpid");
        project.build_versions(&[KERNEL, &other], ALWAYS).stderr_lacks(UNCHANGED);
        project.build_versions(&[&other, &format!("\n{KERNEL}")], ALWAYS).stderr_has(UNCHANGED);
        let faster = if project.is_nvcc() { "-use_fast_math" } else { "-O2" };
        project.build_as_bare("one", &format!("{ALWAYS} {faster}")).stderr_lacks(UNCHANGED);
        project.write("one/src/k.cu", format!("\n\n{KERNEL}"));
        project.build("one", "--reuse-device-code=never").stderr_lacks(UNCHANGED);
    });
}

#[test]
fn a_macro_that_only_the_host_reads_or_another_archs_code_changes_nothing() {
    in_both_dialects(|project| {
        let source = |newer: u32| {
            format!(
                "{KERNEL}int limit() {{ return LIMIT; }}\n__global__ void newer(int *p) {{\n#if __CUDA_ARCH__ >= 900\n*p = {newer};\n#endif\n}}\n"
            )
        };
        let arch = if project.is_nvcc() {
            "-gencode=arch=compute_90,code=sm_90"
        } else {
            "--offload-arch=sm_90"
        };
        project.check_out("one", &source(1));
        project.build("one", &format!("{ALWAYS} {arch} -DLIMIT=1"));
        project.write("one/src/k.cu", source(2));
        let ran = project
            .build_as_bare("one", &format!("{ALWAYS} {arch} -DLIMIT=2"))
            .stderr_has(UNCHANGED);
        assert!(
            steps_run(&ran).contains(&"ptxas sm_90") && !steps_run(&ran).contains(&"ptxas sm_80")
        );
    });
}

#[test]
fn lines_count_where_they_are_part_of_the_program() {
    in_both_dialects(|project| {
        let asks = "__global__ void line(int *p) { *p = __builtin_LINE(); }\n";
        project.build_versions(&[asks, &format!("\n{asks}")], ALWAYS).stderr_lacks(UNCHANGED);

        let lines = if project.is_nvcc() { "-lineinfo" } else { "-gline-tables-only" };
        let (flags, below) =
            (format!("{ALWAYS} {lines}"), format!("{KERNEL}int more() {{ return 1; }}\n"));
        project.build_versions(&[KERNEL, &below], &flags).stderr_has(UNCHANGED);
        project.build_versions(&[&below, &format!("\n{below}")], &flags).stderr_lacks(UNCHANGED);
    });
    let project = Project::new(NVCC, &tools::cuda_13_0());
    project
        .build_versions(&[KERNEL, &format!("\n{KERNEL}")], &format!("{ALWAYS} -G"))
        .stderr_lacks(UNCHANGED);
}

#[test]
fn a_message_of_the_back_end_names_the_new_line() {
    let project = Project::new(CLANG, &tools::cuda_13_0());
    let source = "__device__ int more(int);
        __global__ void count(int *p) {\n#pragma clang loop unroll(full)\n while (*p) p[1] += *++p; }\n";
    let ran = project.build_versions(&[source, &format!("\n\n{source}")], &format!("{ALWAYS} -O2"));
    ran.stderr_has("loop not unrolled").stderr_lacks(UNCHANGED);

    let silenced = format!("#pragma clang diagnostic ignored \"-Wpass-failed\"\n{source}");
    project
        .build_versions(&[&silenced, &format!("\n{source}")], &format!("{ALWAYS} -O2"))
        .stderr_has("loop not unrolled");
}

#[test]
fn an_error_in_the_new_text_is_shown_once() {
    in_both_dialects(|project| {
        project.check_out("one", KERNEL);
        project.build("one", ALWAYS);
        project.write(
            "one/src/k.cu",
            format!("{KERNEL}#ifdef __CUDA_ARCH__\nint wrong = missing;\n#endif\n"),
        );
        let ran = project.command("warpcc", "one", ALWAYS).fails();
        assert_eq!(ran.stderr.matches("int wrong = missing;").count(), 1, "{ran}");
    });
}

#[test]
fn by_default_only_a_costly_step_is_probed() {
    // Its back end takes many times as long as the parse, on any machine.
    let heavy = "__global__ void mix(float *p) {
        #pragma unroll
        for (int i = 0; i < 700; i++) p[i] = sinf(p[i + 1] * i);\n}\n";
    let project = Project::new(NVCC, &tools::cuda_13_0());
    for (source, expected) in [(KERNEL, false), (heavy, true)] {
        project.check_out("one", source);
        project.build("one", "--no-cuda-include-sass=all");
        project.write("one/src/k.cu", format!("int more();\n{source}"));
        let ran = project.build("one", "--no-cuda-include-sass=all");
        assert_eq!(ran.stderr.contains(UNCHANGED), expected, "{ran}");
    }
}

#[test]
fn a_teammate_in_another_checkout_reuses_the_code_of_the_commit_before() {
    in_both_dialects(|project| {
        std::fs::create_dir(project.path("share")).unwrap();
        let (share, own) = (project.path("share"), project.path("own cache"));
        project.sandbox.set_env("WARPCC_REMOTE_CACHE", share);
        project.check_out("ci", KERNEL);
        project.build("ci", ALWAYS);
        project.sandbox.set_env("WARPCC_CACHE_DIR", own);
        project.check_out("laptop", &format!("int more();\n{KERNEL}"));
        let ran = project.build_as_bare("laptop", ALWAYS).stderr_has(UNCHANGED);
        assert!(!steps_run(&ran).contains(&"ptxas sm_80"));
    });
}
