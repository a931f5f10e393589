//! A second checkout of the same sources.

use std::os::unix::fs::symlink;

use warpcc_testkit::tools;

use crate::{NVCC, Project, in_both_dialects, steps_run};

const PLAIN: &str = "#include <size.h>\n__global__ void fill(int *p) { *p = size; }\n";
/// Its path is longer than the first's.
const SECOND: &str = "elsewhere/the second";

impl Project {
    fn build_twice(&self, source: &str, flags: &str) -> warpcc_testkit::Ran {
        ["first", SECOND].iter().for_each(|checkout| self.check_out(checkout, source));
        self.build("first", flags);
        self.build_as_bare(SECOND, flags)
    }

    /// For flags that nvcc would split at the second checkout's space.
    fn build_twice_plainly(&self, source: &str, flags: &str) -> warpcc_testkit::Ran {
        ["first", "another"].iter().for_each(|checkout| self.check_out(checkout, source));
        self.build("first", flags);
        self.build_as_bare("another", flags)
    }
}

#[test]
fn nothing_runs_and_messages_name_the_files_there() {
    in_both_dialects(|project| {
        let source = format!("{PLAIN}[[deprecated]] void old();\nvoid user() {{ old(); }}\n");
        let ran = project.build_twice(&source, "").stderr_has("the second/src/k.cu");
        assert_eq!(steps_run(&ran), [""; 0]);

        // Each is checked against its own files, and neither pushes the other out.
        project.write(format!("{SECOND}/include/size.h"), "constexpr int size = 4;\n");
        project.build_as_bare(SECOND, "").stderr_has("size.h changed");
        assert_eq!(steps_run(&project.build("first", "")), [""; 0]);
        project.check_out("third", &source);
        project.write("third/include/cstddef", "#error shadowed\n");
        project.command("warpcc", "third", "-include cstddef").fails().stderr_has("shadowed");
    });
}

#[test]
fn only_the_steps_that_hold_the_module_id_run() {
    let sources = [
        "namespace { __global__ void hidden(int *p) { *p = 1; } }\nvoid go() { hidden<<<1, 1>>>(0); }\n",
        "static __device__ int total;\n__global__ void add() { total++; }\n",
    ];
    for toolkit in [tools::cuda_conda(), tools::cuda_13_0(), tools::cuda_newest()] {
        let project = Project::new(NVCC, &toolkit);
        for (source, flags) in sources.iter().zip(["", "-rdc=true"]) {
            let ran = project.build_twice_plainly(source, flags).stderr_has("module id");
            let run = steps_run(&ran);
            assert!(
                run.contains(&"ptxas sm_80")
                    && !run.contains(&"cicc sm_80")
                    && !run.contains(&"cudafe++")
            );
        }
    }
}

#[test]
fn a_source_with_no_external_definition_gets_the_id_that_it_would_get_there() {
    let project = Project::new(NVCC, &tools::cuda_13_0());
    let source = "namespace { __global__ void hidden() {} struct Go { Go() { hidden<<<1, 1>>>(); } } go; }\n";
    ["first", "another"].iter().for_each(|checkout| project.check_out(checkout, source));
    project.build("first", "");
    assert!(!steps_run(&project.build("another", "")).contains(&"cicc sm_80"));
    let shared = project.bytes("another/build/k.o");
    project.command("warpcc", "another", "").env("WARPCC_CACHE", "off").ok();
    assert!(
        shared == project.bytes("another/build/k.o") && shared != project.bytes("first/build/k.o")
    );
}

#[test]
fn a_path_that_the_program_can_see_is_never_the_first_checkouts() {
    const HASH: &str =
        "constexpr unsigned hash(const char *s) { return *s ? *s + 31 * hash(s + 1) : 0; }\n";
    let uses = |value: &str| {
        format!("{HASH}template <class T> constexpr unsigned id(T) {{ return hash(__PRETTY_FUNCTION__); }}
            namespace {{ struct Own {{}}; }}
            constexpr unsigned value = {value};
            unsigned host() {{ return value; }}\n__global__ void fill(unsigned *p) {{ *p = value; }}\n")
    };
    in_both_dialects(|project| {
        for source in [
            uses("sizeof(__FILE__)"),
            uses("hash(__builtin_FILE())"),
            uses("id([] {}) + id(Own{})"),
            "#include <cassert>\n__global__ void check(int *p) { assert(p); }\n".into(),
            "#define JOIN(a, b) a##b\nint length = sizeof(JOIN(__FI, LE__));\n".into(),
        ] {
            project.build_twice(&source, "");
        }
        project.build_twice_plainly("int length = sizeof(DATA);\n", "-DDATA=\\\"ROOT/data\\\"");
    });
}

#[test]
fn explain_names_the_flag_that_shares_a_file_name_or_debug_information() {
    in_both_dialects(|project| {
        // Another test's compile could make only one of the two go without a precompiled header.
        let budget = project.path("budget");
        project.sandbox.set_env("WARPCC_BUDGET_DIR", budget);
        let source = format!("{PLAIN}const char *name() {{ return __FILE__; }}\n");
        let map = project.host("-ffile-prefix-map=ROOT=.");
        for (source, flags) in [(&*source, ""), (PLAIN, "-g")] {
            let ran = project.build_twice_plainly(source, flags);
            ran.stderr_has(&format!("-ffile-prefix-map={}=.", project.path("another").display()));
            let ran = project.build_twice_plainly(source, &format!("{flags} {map}"));
            assert_eq!(steps_run(&ran), [""; 0]);
        }
        let lines = if project.is_nvcc() { "-lineinfo" } else { "-gline-tables-only" };
        assert!(steps_run(&project.build_twice_plainly(PLAIN, lines)).contains(&"ptxas sm_80"));
    });
}

#[test]
fn a_way_back_into_the_first_checkout_still_leads_there() {
    in_both_dialects(|project| {
        let first = project.path("first").display().to_string();
        let above = format!("-I{}", project.dir().display());
        let ways = [
            (&*format!("{first}/include"), ""),
            ("../../first/include", ""),
            ("first/include", &*above),
            ("link", ""),
        ];
        for (folder, flags) in ways {
            let source = format!("#include \"{folder}/size.h\"\nint value = size;\n");
            for checkout in ["first", "another"] {
                project.check_out(checkout, &source);
                let _ = symlink(
                    format!("{first}/include"),
                    project.path(format!("{checkout}/src/link")),
                );
            }
            project.build("first", flags);
            project.write("first/include/size.h", "constexpr int size = 77;\n");
            project.build_as_bare("another", flags);
        }
    });
}

#[test]
fn a_path_only_in_host_code_leaves_the_device_code_shared() {
    in_both_dialects(|project| {
        let source = "namespace { __global__ void hidden(int *p) { *p = 1; } }
            const char *go() { hidden<<<1, 1>>>(0); return __FILE__; }\n";
        project
            .build_twice(source, "--reuse-device-code=always")
            .stderr_has("device code unchanged");
    });
}

/// gcc spells a system header by its real path if that is shorter, as it is only in the second.
#[test]
fn a_relative_system_folder_is_spelled_as_in_the_second_checkout() {
    let project = Project::new(NVCC, &tools::cuda_13_0());
    let (long, flags) = ("long".repeat(50), format!("-isystem ../{}system", "src/../".repeat(20)));
    for checkout in [&long, "b"] {
        project.check_out(checkout, "#include <where.h>\n");
        project.write(format!("{checkout}/system/where.h"), "const char *where = __FILE__;\n");
    }
    project.build(&long, &flags);
    project.build_as_bare("b", &flags);
}

#[test]
fn a_path_in_a_macro_or_behind_a_link_is_the_second_checkouts() {
    in_both_dialects(|project| {
        project.write("outside/where.h", "inline const char *where() { return __FILE__; }\n");
        project.write("outside/k.cu", "int length = sizeof(__FILE__);\n");
        let source = "#include <where.h>\n#define TEXT(x) #x\n#define EXPANDED(x) TEXT(x)
            const char *names[] = {EXPANDED(DATA), where()};\n";
        let checkouts = ["linux-with-a-long-name", "linux-b"];
        for checkout in checkouts {
            project.check_out(checkout, source);
            symlink(project.path("outside"), project.path(format!("{checkout}/e"))).unwrap();
        }
        let outside = project.path("outside");
        for flags in
            ["-DDATA=1 -isystem ROOT/e", &format!("-DDATA=ROOT/data -I{}", outside.display())]
        {
            project.build(checkouts[0], flags);
            project.build_as_bare(checkouts[1], flags);
        }
        for source in checkouts.map(|checkout| project.path(format!("{checkout}/src/k.cu"))) {
            std::fs::remove_file(&source).unwrap();
            symlink(outside.join("k.cu"), source).unwrap();
        }
        project.build(checkouts[0], "");
        project.build_as_bare(checkouts[1], "");
    });
}

#[test]
fn a_result_that_passes_through_the_checkout_that_it_names_still_names_it() {
    let project = Project::new(NVCC, &tools::cuda_13_0());
    let source = format!(
        "#include \"{}\"\nint value = size;\n",
        project.path("main/include/size.h").display()
    );
    for checkout in ["one", "main", "two"] {
        project.check_out(checkout, &source);
    }
    ["one", "main", "two"].iter().for_each(|checkout| drop(project.build(checkout, "")));
    project.write("main/include/size.h", "constexpr int size = 77;\n");
    project.build_as_bare("two", "");
}
