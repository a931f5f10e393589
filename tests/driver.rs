//! The things that people do with nvcc and clang, through warpcc.

use warpcc_testkit::{Sandbox, stand_in_runtime, tools};

const KERNEL: &str = "__global__ void k(int* p) { *p = 1; }\n";
const CLANG: &str = "clang++-22 -Wno-unknown-cuda-version";
/// Where the CUDA headers are beside the point, clang is ten times quicker without them.
const LEAN_CLANG: &str = "clang++-22 -Wno-unknown-cuda-version -nocudainc -nocudalib";
const LEAN_KERNEL: &str = "__attribute__((device)) int f(int x) { return x + 1; }\n";

fn project(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("RUNTIME", stand_in_runtime());
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox
}

#[test]
fn the_example_builds_and_says_whether_it_ran() {
    let sandbox = project(&[("saxpy.cu", include_str!("../examples/saxpy.cu"))]);
    for compiler in ["nvcc", "clang++-22"] {
        sandbox.ok(&format!("warpcc {compiler} saxpy.cu -o saxpy"));
        let ran = sandbox.cmd("./saxpy").run();
        if ran.status.success() {
            ran.stdout_has("saxpy: ok")
        } else {
            ran.stderr_has("no usable GPU")
        };
    }
}

#[test]
fn cuda_c_and_cpp_inputs_link_in_one_command() {
    let launch = |name: &str| {
        format!(
            "static __global__ void {name}() {{}}\nvoid run_{name}() {{ {name}<<<1, 1>>>(); }}\n"
        )
    };
    let main = "extern \"C\" int c(void); void run_a(), run_b();\nint main(int n, char**) { run_a(); run_b(); return c() + n; }\n";
    let sandbox = project(&[
        ("a/k.cu", &launch("a")),
        ("b/k.cu", &launch("b")),
        ("main.cpp", main),
        ("c.c", "int c(void) { int class = 4; return class; }\n"),
    ]);
    let inputs = "a/k.cu b/k.cu main.cpp -L$RUNTIME";
    sandbox.ok(&format!("warpcc {CLANG} {inputs} -x c c.c"));
    let by_clang = sandbox.cmd("./a.out 1 2").run();
    std::fs::remove_file(sandbox.path("a.out")).unwrap();
    let by_nvcc =
        sandbox.cmd(&format!("warpcc nvcc {inputs} c.c --keep -odir a -run -run-args 1,2")).run();
    for ran in [by_clang, by_nvcc] {
        assert_eq!(ran.status.code(), Some(7), "{ran}");
        assert_eq!(ran.stdout.matches("launch ").count(), 2, "{ran}");
    }
}

#[test]
fn the_compiler_is_named_by_name_path_or_link_or_not_at_all() {
    let sandbox = project(&[("k.cu", KERNEL)]);
    std::fs::create_dir(sandbox.path("links")).unwrap();
    for name in ["nvcc", "clang++"] {
        std::os::unix::fs::symlink(tools::warpcc(), sandbox.path("links").join(name)).unwrap();
    }
    for call in [
        "warpcc nvcc",
        "warpcc $CUDA/bin/nvcc",
        "links/nvcc",
        "warpcc links/nvcc",
        "warpcc ccache nvcc",
    ] {
        sandbox.ok(&format!("{call} --dryrun -c k.cu")).stderr_has("cicc");
        sandbox.ok(&format!("{call} --version")).stdout_has("release 13.0");
    }
    for call in ["warpcc", "warpcc clang++", "warpcc /usr/bin/clang++-19", "links/clang++"] {
        sandbox.ok(&format!("{call} '-###' -c k.cu")).stderr_has("\"-cc1\"");
        sandbox.ok(&format!("{call} --version")).stdout_has("clang version");
    }
}

#[test]
fn a_call_with_no_cuda_work_goes_straight_to_the_compiler() {
    let sandbox = project(&[("plain.cpp", "int main() {}\n")]);
    sandbox.script("spy/nvcc", "echo \"nvcc $*\"");
    sandbox.script("spy/clang++", "echo \"clang $*\"; exit 3");
    sandbox
        .ok("warpcc spy/nvcc -c plain.cpp --ptx-version=8.0 -O2")
        .stdout_has("nvcc -c plain.cpp -O2\n");
    let ran = sandbox
        .fails("warpcc spy/clang++ -c plain.cpp --explain -O2")
        .stdout_has("clang -c plain.cpp -O2\n");
    assert_eq!(ran.status.code(), Some(3));
    sandbox.script("spy/g++-12.2", "echo \"gcc $*\"");
    sandbox.ok("warpcc spy/g++-12.2 -c plain.cpp").stdout_has("gcc -c plain.cpp\n");
    sandbox.ok("warpcc g++ --version").stdout_has("Free Software Foundation");
}

#[test]
fn preprocessing_and_checking_write_no_object() {
    let sandbox =
        project(&[("k.cu", "#ifdef __CUDA_ARCH__\nint on_device;\n#else\nint on_host;\n#endif\n")]);
    assert_eq!(sandbox.ok("warpcc nvcc -E k.cu").stdout, sandbox.ok("nvcc -E k.cu").stdout);
    sandbox
        .ok(&format!("warpcc {LEAN_CLANG} -E k.cu"))
        .stdout_has("on_host")
        .stdout_lacks("on_device");
    sandbox.ok(&format!("warpcc {LEAN_CLANG} -E --cuda-device-only k.cu")).stdout_has("on_device");
    sandbox
        .ok(&format!("warpcc {LEAN_CLANG} -S --cuda-device-only k.cu -o -"))
        .stdout_has(".target sm_52");
    sandbox.ok(&format!("warpcc {LEAN_CLANG} -fsyntax-only k.cu")).silent();
    sandbox.ok(&format!("warpcc {LEAN_CLANG} -c k.cu -o /dev/null")).silent();
    assert_eq!(sandbox.list("."), ["k.cu"]);
    sandbox.write("k.cu", "#ifdef __CUDA_ARCH__\noops\n#endif\n");
    sandbox.fails(&format!("warpcc {LEAN_CLANG} -fsyntax-only k.cu")).stderr_has("oops");
}

fn project_with_headers() -> Sandbox {
    let source = "#include \"in c/both.h\"\n#include <system.h>\n#if __CUDA_ARCH__ == 800\n#include \"device.h\"\n#endif\n";
    project(&[
        ("k.cu", source),
        ("in c/both.h", ""),
        ("device.h", ""),
        ("sys/system.h", ""),
        ("out/.keep", ""),
    ])
}

#[test]
fn nvcc_depfiles_are_nvccs() {
    let sandbox = project_with_headers();
    let common = "k.cu -isystem sys -gencode arch=compute_80,code=compute_80 -gencode arch=compute_90,code=compute_90";
    for flags in ["-M", "-MM -MD -MP", "--generate-dependencies -odir out", "-M -MT 'a b'"] {
        let [bare, ours] = ["", "warpcc"]
            .map(|driver| sandbox.ok(&format!("{driver} nvcc {common} {flags}")).stdout);
        assert_eq!(bare.replace("\n\n", "\n"), ours.replace("\n\n", "\n"), "{flags}");
    }
    let long =
        "-fatbin --generate-dependencies-with-compile --dependency-output out/x.d -o out/x.o";
    for (flags, depfile) in [("-fatbin -MMD", "k.d"), (long, "out/x.d")] {
        let [bare, ours] = ["", "warpcc"].map(|driver| {
            sandbox.ok(&format!("{driver} nvcc {common} {flags}"));
            let text = sandbox.read(depfile);
            std::fs::remove_file(sandbox.path(depfile)).unwrap();
            text
        });
        assert_eq!(bare, ours, "{flags}");
    }
}

#[test]
fn clang_depfiles_cover_every_pass() {
    let sandbox = project_with_headers();
    let command = format!("{LEAN_CLANG} k.cu -isystem sys --cuda-path=$CUDA");
    sandbox.ok(&format!(
        "warpcc {command} --offload-arch=sm_80,sm_90 -c -MMD -MP -MF out/k.d -MT target"
    ));
    let printed = sandbox
        .ok(&format!("warpcc {command} --offload-arch=sm_80,sm_90 -MM -MP -MT target"))
        .stdout;
    assert_eq!(
        printed,
        "target: k.cu \\\n    in\\ c/both.h \\\n    device.h\n\nin\\ c/both.h:\n\ndevice.h:\n"
    );
    assert_eq!(sandbox.read("out/k.d"), printed);

    // Where the device adds nothing, the depfile is clang's to the byte.
    let [bare, ours] = ["", "warpcc"].map(|driver| {
        sandbox.ok(&format!("{driver} {command} --offload-arch=sm_90 -c --write-dependencies"));
        sandbox.read("k.d")
    });
    assert_eq!(bare, ours);
}

#[test]
fn names_with_commas_spaces_accents_and_shell_characters_work() {
    let name = "dé, p$t/a,b `x` $y.cu";
    let sandbox =
        project(&[(name, "#include \"h#1.h\"\n__global__ void k() {}\n"), ("dé, p$t/h#1.h", "")]);
    for compiler in ["nvcc -lineinfo", "clang++-22 -gline-tables-only"] {
        sandbox.cmd(&format!("warpcc {compiler} -c -MMD -MF k.d -o 'o, $1.o'")).arg(name).ok();
        assert!(sandbox.images("o, $1.o").contains(&"sass sm_75".into()));
        let depfile = sandbox.read("k.d");
        assert!(
            depfile.starts_with("o,\\ $$1.o") && depfile.contains("dé,\\ p$$t/h\\#1.h"),
            "{depfile}"
        );
    }
}

#[test]
fn flags_come_from_files_and_variables() {
    let source = "static_assert(A == 1 && B == 2 && sizeof(C) == 4, \"\");\n#include \"h.h\"\n";
    let mut sandbox = project(&[("k.cu", source), ("in c/h.h", "")]);
    sandbox.write("outer.txt", "\u{feff}-DA=1\r\n-I\"in c\"\r\n--options-file inner.txt\r\n");
    sandbox.write("inner.txt", "-DC=\"\\\\\\\"a b\\\\\\\"\" --ptx-version=8.0");
    sandbox
        .cmd("warpcc nvcc -optf outer.txt k.cu")
        .env("NVCC_PREPEND_FLAGS", "-DB=2 -ptx")
        .env("NVCC_APPEND_FLAGS", "-o x.ptx")
        .ok();
    assert!(sandbox.read("x.ptx").contains(".version 8.0"));

    sandbox.write("outer.rsp", "\u{feff}-DA=1\r\n-I'in c'\r\n@inner.rsp\r\n");
    sandbox.write("inner.rsp", "-DB=2 '-DC=\"a b\"' --ptx-version=7.0");
    sandbox.set_env("WARPCC_FLAGS", "--ptx-version=7.5");
    sandbox
        .ok(&format!("warpcc {LEAN_CLANG} @outer.rsp -S --cuda-device-only k.cu -o -"))
        .stdout_has(".version 7.5");
}

/// The defines that reach the preprocessor, as a shell reads them from a dry run.
fn defines(sandbox: &Sandbox, command: &str, flags: &str) -> Option<String> {
    let ran = sandbox.cmd(command).env("NVCC_APPEND_FLAGS", flags).run();
    let line = ran
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("#$ gcc "))
        .filter(|_| ran.status.success())?;
    let words = sandbox.cmd("sh -c").arg(format!("printf '<%s>' {line}")).run();
    words.status.success().then_some(words.stdout)
}

#[test]
fn options_files_are_split_as_nvcc_splits_them() {
    let sandbox = project(&[("k.cu", "")]);
    let pieces = ["x", "x", "\"", "\"", "\\", "\\\\", "'", ",", " -DB="];
    let mut state = 7u32;
    let mut compared = 0;
    for _ in 0..150 {
        let mut text = String::from("-DA=");
        for _ in 0..5 {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            text += pieces[(state >> 16) as usize % pieces.len()];
        }
        text += "x\n";
        sandbox.write("flags.txt", &text);
        for (args, variable) in [("-optf flags.txt", ""), ("", text.trim())] {
            let Some(bare) = defines(&sandbox, &format!("nvcc --dryrun -E k.cu {args}"), variable)
            else {
                continue;
            };
            let ours = defines(&sandbox, &format!("warpcc nvcc --dryrun -E k.cu {args}"), variable);
            assert_eq!(Some(bare), ours, "{args} {text}");
            compared += 1;
        }
    }
    assert!(compared > 100, "{compared}");
}

#[test]
fn forwarded_flags_follow_nvccs_comma_and_quote_rules() {
    let sandbox = project(&[(
        "k.cu",
        &format!(
            "constexpr int d[] = {{D}};\nstatic_assert(A + B + C + d[1] == 10, \"\");\n{KERNEL}"
        ),
    )]);
    let flags = r#"-Xcompiler -DA=1,-DB=2 --compiler-options "'-fPIC'" '-Xcompiler -DC=3' '-DD=0\,4' -Xptxas=-v,-O1"#;
    sandbox.ok(&format!("warpcc nvcc -c -c k.cu {flags}")).stderr_has("Used 4 registers");
}

#[test]
fn kept_files_have_the_compilers_names_and_change_nothing() {
    let sandbox = project(&[("k.cu", KERNEL), ("bare/.keep", ""), ("ours/.keep", "")]);
    sandbox.ok("nvcc -c k.cu --keep --keep-dir bare");
    sandbox.ok("warpcc nvcc -c k.cu --keep --keep-dir ours -o kept.o");
    sandbox.ok("warpcc nvcc -c k.cu -o plain.o");
    assert_eq!(sandbox.list("bare"), sandbox.list("ours"));
    for file in ["k.cpp1.ii", "k.cpp4.ii", "k.ptx", "k.sm_75.cubin"] {
        assert!(
            sandbox.bytes(format!("bare/{file}")) == sandbox.bytes(format!("ours/{file}")),
            "{file}"
        );
    }
    sandbox.assert_same_code("kept.o", "plain.o");

    let sandbox = project(&[("k.cu", LEAN_KERNEL), ("bare/.keep", ""), ("ours/.keep", "")]);
    for (driver, folder) in [("", "bare"), ("warpcc", "ours")] {
        let command = format!(
            "{driver} {LEAN_CLANG} --cuda-path=$CUDA --offload-arch=sm_80 -c ../k.cu --save-temps"
        );
        sandbox.cmd(&command).in_dir(folder).ok();
    }
    assert_eq!(sandbox.list("bare"), sandbox.list("ours"));
    sandbox.assert_same_code("bare/k.o", "ours/k.o");
}

#[test]
fn the_host_compilers_side_files_land_beside_the_object() {
    let sandbox = project(&[("k.cu", KERNEL), ("out/.keep", "")]);
    for _ in 0..2 {
        sandbox.ok("warpcc nvcc -c k.cu -o out/x.o -g -Xcompiler -gsplit-dwarf,--coverage");
        assert_eq!(sandbox.list("out"), [".keep", "x.dwo", "x.gcno", "x.o"]);
        sandbox.ok("rm out/x.dwo out/x.gcno out/x.o");
    }
}

#[test]
fn messages_are_the_compilers_in_its_order() {
    let source = "__attribute__((device)) void f() { int unused; }\n#if __CUDA_ARCH__ == 900\n#warning only-hopper\n#endif\n#warning everywhere\n";
    let sandbox = project(&[("k.cu", source)]);
    let nvcc = "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    for compiler in
        [nvcc, &format!("{LEAN_CLANG} --cuda-path=$CUDA -Wall --offload-arch=sm_80,sm_90")]
    {
        let ran = sandbox.ok(&format!("warpcc {compiler} -c k.cu"));
        let bare = sandbox.ok(&format!("{compiler} -c k.cu")).stderr_has("only-hopper");
        assert_eq!(ran.stderr, bare.stderr);
        let serial = sandbox
            .cmd(&format!("warpcc {compiler} -c k.cu"))
            .env("WARPCC_JOBS", "1")
            .env("WARPCC_CACHE", "off")
            .ok();
        assert_eq!(serial.stderr, ran.stderr_lacks("\x1b").stderr);
    }
}

#[test]
fn a_terminal_gets_colour_and_progress_and_a_build_tool_does_not() {
    let mut sandbox = project(&[("k.cu", &format!("#warning hello\n{LEAN_KERNEL}"))]);
    sandbox.script(
        "slow-ptxas",
        "case \"$*\" in *--output-file*) sleep 2;; esac\nexec \"$CUDA/bin/ptxas\" \"$@\"",
    );
    sandbox
        .set_env("TERM", "xterm")
        .set_env("WARPCC_CACHE", "off")
        .set_env("WARPCC", tools::warpcc());
    let on_terminal =
        format!("script -qec '$WARPCC {LEAN_CLANG} -c k.cu --ptxas-path=slow-ptxas' /dev/null");
    sandbox.ok(&on_terminal).stdout_has("\x1b[35mwarning").stdout_has("ptxas sm_75 k.cu");
    sandbox
        .cmd(&on_terminal)
        .env("MAKELEVEL", "1")
        .env("NO_COLOR", "1")
        .ok()
        .stdout_has("hello")
        .stdout_lacks("\x1b");
}

#[test]
fn verbose_prints_the_steps_that_run() {
    let sandbox = project(&[("k.cu", KERNEL)]);
    sandbox.ok("warpcc nvcc -v -cubin k.cu").stderr_has("#$ TOP=").stderr_has("-arch compute_75");
    sandbox
        .ok(&format!("warpcc {CLANG} -v -c k.cu"))
        .stderr_has("\" -cc1 -triple nvptx64")
        .stderr_has("#include <...> search starts here");
    assert!(sandbox.exists("k.cubin") && sandbox.exists("k.o"));
}

#[test]
fn pairs_that_the_bare_compilers_reject_work() {
    let source =
        format!("#include <cuda/atomic>\n{KERNEL}int main() {{ k<<<1, 1>>>(nullptr); }}\n");
    let sandbox = project(&[("k.cu", &source)]);
    sandbox.fails("nvcc k.cu");
    sandbox.ok("warpcc nvcc k.cu");
    for (clang, toolkit) in
        [("clang++-22", tools::cuda_conda()), ("clang++-19", tools::cuda_13_0())]
    {
        let command = format!(
            "{clang} --cuda-path={} --offload-arch=sm_80 k.cu -L$RUNTIME -lcudart",
            toolkit.display()
        );
        sandbox.fails(&command);
        sandbox.ok(&format!("warpcc {command}"));
        sandbox.ok("./a.out").stdout_has("launch _Z1kPi");
    }
}

#[test]
fn a_library_holds_only_what_the_command_names() {
    let sandbox = project(&[("k.cu", KERNEL), ("old.o", "")]);
    for flags in ["", "-arbin /usr/bin/ar -Xarchive -D"] {
        sandbox.ok("ar cr 'lib k.a' old.o");
        sandbox.ok(&format!("warpcc nvcc -lib k.cu -o 'lib k.a' {flags}"));
        assert_eq!(sandbox.ok("ar t 'lib k.a'").stdout, "k.o\n");
    }
}

#[test]
fn clangs_rarer_command_lines_work() {
    let variable = "__attribute__((device)) int v;\n";
    let sandbox = project(&[("k.cu", variable), ("sub/j.cu", LEAN_KERNEL), ("p.cpp", "")]);
    let clang = format!("warpcc {LEAN_CLANG} --offload-arch=sm_80 -c");
    sandbox.cmd(&format!("{clang} -- k.cu")).env("WARPCC_FLAGS", "--cuda-include-ptx=all").ok();
    assert_eq!(sandbox.images("k.o").len(), 2);

    sandbox.ok(&format!("{clang} k.cu -o mj.o -MJ k.json --cuda-include-ptx=all"));
    assert_eq!(sandbox.images("mj.o"), sandbox.images("k.o"));
    sandbox.fails(&format!("{clang} k.cu -MJ k.json --ptx-version=8.0")).stderr_has("with -MJ");

    sandbox.cmd(&format!("{clang} j.cu -working-directory")).arg(sandbox.path("sub")).ok();
    assert!(sandbox.exists("sub/j.o"));

    sandbox.script("piped", "echo p.cpp | \"$@\" @/dev/stdin");
    let plain = sandbox.cmd("./piped").arg(tools::warpcc()).args(["clang++-22", "-Werror", "-c"]);
    plain.env("WARPCC_FLAGS", "--cuda-feature=+ptx78").ok();
    assert!(sandbox.exists("p.o"));

    let amd = "warpcc clang++-22 -fopenmp --offload-arch=gfx90a -c p.cpp --print-plan=json";
    sandbox.fails(amd).stderr_has("straight to the compiler");
}

#[test]
fn an_object_records_the_users_command_line_and_folders() {
    let sandbox = project(&[("k.cu", LEAN_KERNEL), ("out/k.o", "")]);
    for flags in ["-frecord-command-line", "-g -save-temps", "-g -save-temps=obj"] {
        let line = format!("{LEAN_CLANG} --offload-arch=sm_80 {flags} -c k.cu -o out/k.o");
        sandbox.ok(&line);
        let bare = sandbox.bytes("out/k.o");
        sandbox.ok(&format!("warpcc {line}"));
        assert!(sandbox.bytes("out/k.o") == bare, "{flags}");
    }
}

#[test]
fn a_failure_leaves_the_objects_and_messages_that_the_compiler_does() {
    let sources = ["a.cu", "b.cu", "c.cu", "d.cpp", "e.cpp", "f.cpp"];
    let clang = format!("{LEAN_CLANG} --cuda-path=$CUDA --offload-arch=sm_80");
    for compiler in ["nvcc", &clang, &format!("{clang} --no-offload-new-driver")] {
        let [bare, ours] = ["", "warpcc"].map(|launcher| {
            let text = |name| if name == "b.cu" || name == "e.cpp" { "oops" } else { "int i;" };
            let sandbox = project(&sources.map(|name| (name, text(name))));
            let ran = sandbox.fails(&format!("{launcher} {compiler} -c {}", sources.join(" ")));
            (sandbox.list("."), ran.status, ran.stderr)
        });
        assert!(bare.0.contains(&"a.o".into()));
        assert_eq!(bare, ours);
    }
}

#[test]
fn clang_reports_a_tool_that_fails() {
    let sandbox = project(&[("k.cu", LEAN_KERNEL)]);
    let command = format!("{LEAN_CLANG} --cuda-path=$CUDA --offload-arch=sm_80 k.cu");
    for flags in ["-c -Xcuda-ptxas --nonsense -fno-crash-diagnostics", "-lnonsense"] {
        let bare = sandbox.fails(&format!("{command} {flags}"));
        let ours = sandbox.fails(&format!("warpcc {command} {flags}"));
        assert_eq!((bare.status, bare.stderr), (ours.status, ours.stderr));
    }
}

#[test]
fn nvcc_forwards_patterns_and_linker_groups() {
    let sandbox = project(&[("k.cu", KERNEL), ("m.c", "int f(); int main() { return f(); }")]);
    sandbox.write("parts/f.c", "int f() { return 0; }");
    sandbox.ok("gcc -c parts/f.c -o parts/f1.o");
    sandbox.ok("warpcc nvcc m.c -L$RUNTIME -Xlinker parts/f?.o");
    sandbox.ok("./a.out");
    sandbox.ok(r"warpcc nvcc -c -MD k.cu -Xcompiler '-Wl\,--start-group'");
    assert!(sandbox.read("k.d").contains("cuda_runtime.h"));
}

#[test]
fn a_file_that_every_pass_writes_ends_as_the_last_pass_leaves_it() {
    let slow =
        "constexpr int spin(int n) { while (n) --n; return 1; }\nstatic_assert(spin(300000));";
    let source =
        format!("#ifdef __CUDA_ARCH__\n{slow}\n#else\nint on_host() {{ return 1; }}\n#endif\n");
    let mut sandbox = project(&[("k.cu", &format!("{source}{LEAN_KERNEL}"))]);
    sandbox.set_env("WARPCC_JOBS", "4");
    let clang =
        format!("{LEAN_CLANG} --cuda-path=$CUDA --offload-arch=sm_80 -fconstexpr-steps=9999999");
    let [bare, ours] = ["", "warpcc"].map(|launcher| {
        sandbox.ok(&format!("{launcher} {clang} -fstack-usage -c k.cu"));
        sandbox.read("k.su")
    });
    assert!(bare.contains("on_host") && bare == ours, "{ours}");

    // No flag tells of this one.
    let pause = r#"case "$*" in *-E*) case "$*" in *ARCH__=*) ;; *) sleep 1 ;; esac ;; esac"#;
    let note = r#"case "$*" in *-E*k.cu*) echo "$*" > last-call ;; esac"#;
    sandbox.script("noting-g++", &format!("{pause}\n{note}\nexec g++ \"$@\""));
    sandbox.write("k.cu", KERNEL);
    sandbox.ok("warpcc nvcc -ccbin ./noting-g++ -c k.cu");
    assert!(sandbox.read("last-call").contains("ARCH__=750"));
}
