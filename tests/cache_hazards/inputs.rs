//! A source, a header, a file of flags or the environment changes.

use crate::*;

#[test]
fn a_new_header_shadows_a_later_one() {
    in_both_dialects(|project| {
        project.source("#include \"deep/value.h\"");
        project.write("late/deep/value.h", "#define VALUE 1");
        project.assert_notices("-Iearly -Ilate", |project| {
            drop(project.write("early/deep/value.h", "#define VALUE 2"))
        });
        project.assert_notices("-Iearly -Ilate", |project| {
            drop(project.write("deep/value.h", "#define VALUE 3"))
        });
    });
}

#[test]
fn has_include_changes_its_answer() {
    in_both_dialects(|project| {
        project.source(
            "#if __has_include(\"maybe.h\")\n#define VALUE 1\n#else\n#define VALUE 2\n#endif",
        );
        project.assert_notices("", |project| drop(project.write("maybe.h", "")));
        project.assert_notices("", |project| drop(project.ok("rm maybe.h")));
    });
}

#[test]
fn embedded_files_change() {
    in_both_dialects(|project| {
        project.write("blob", "one");
        project.source(
            "#define VALUE 1\n#ifndef __CUDA_ARCH__\nasm(\".incbin \\\"blob\\\"\");\n#endif",
        );
        project.assert_notices("", |project| drop(project.write("blob", "two")));
        // gcc 12 has no #embed.
        if !project.is_nvcc() {
            project.source("#if __has_embed(\"data\")\nconstexpr int VALUE =\n#embed \"data\"\n;\n#else\n#define VALUE 0\n#endif");
            project.assert_notices("-w", |project| drop(project.write("data", "a")));
            project.assert_notices("-w", |project| drop(project.write("data", "b")));
        }
    });
}

#[test]
fn an_edit_that_only_one_pass_sees() {
    in_both_dialects(|project| {
        let second = if project.is_nvcc() {
            "-gencode arch=compute_90,code=sm_90"
        } else {
            "--offload-arch=sm_90"
        };
        let source = |host| {
            format!(
                "#if __CUDA_ARCH__ == 900\n#include \"hopper.h\"\n#elif defined(__CUDA_ARCH__)\n#define VALUE 1\n#else\n#define VALUE {host}\n#endif"
            )
        };
        project.source(&source(1));
        project.write("hopper.h", "#define VALUE 1");
        project.assert_notices(second, |project| project.source(&source(2)));
        project
            .assert_notices(second, |project| drop(project.write("hopper.h", "#define VALUE 2")));
    });
}

#[test]
fn contents_change_while_size_and_time_do_not() {
    in_both_dialects(|project| {
        project.source("#include \"value.h\"");
        let write = |project: &Project, value| {
            project.write("value.h", format!("#define VALUE {value}"));
            project.ok("touch -d 2020-01-01 value.h");
        };
        write(project, 1);
        project.assert_notices("", |project| write(project, 2));
    });
}

#[test]
fn a_file_changes_during_the_compile() {
    in_both_dialects(|project| {
        // The second header is a pipe, so the compiler waits there with the first already read.
        project.source("#include \"value.h\"\n#include \"gate.h\"");
        project.write("value.h", "#define VALUE 1");
        project.ok("mkfifo gate.h");
        let mut compile = project
            .cmd(&project.command(""))
            .env("WARPCC_JOBS", "1")
            .into_command()
            .spawn()
            .unwrap();
        let gate = std::fs::File::create(project.path("gate.h")).unwrap();
        project.write("value.h", "#define VALUE 2");
        project.ok("rm gate.h");
        project.write("gate.h", "");
        drop(gate);
        compile.wait().unwrap();
        project.assert_fresh("");
    });
}

#[test]
fn the_date_and_time_move_on() {
    in_both_dialects(|project| {
        project.source(
            "#define GLUE(a, b) a##b\nchar now[] = GLUE(__TI, ME__) __DATE__;\n#define VALUE 1",
        );
        let before = project.build("");
        std::thread::sleep(std::time::Duration::from_millis(1100));
        assert!(before != project.build(""));

        project.sandbox.set_env("SOURCE_DATE_EPOCH", "1000");
        let before = project.build("");
        project.sandbox.set_env("SOURCE_DATE_EPOCH", "2000");
        assert!(before != project.assert_fresh(""));
    });
}

#[test]
fn a_sources_own_time_reaches_the_output() {
    in_both_dialects(|project| {
        project.source("char stamp[] = __TIMESTAMP__;\n#define VALUE 1");
        let before = project.build("");
        project.ok("touch -d 2020-01-01 k.cu");
        assert!(before != project.assert_fresh(""));

        // ptxas records it in the line table.
        project.source("#define VALUE 1\n__attribute__((device)) int f() { return 1; }");
        let lines =
            if project.is_nvcc() { "-lineinfo -rdc=true" } else { "-gline-tables-only -fgpu-rdc" };
        project.assert_notices(lines, |project| drop(project.ok("touch -d 2021-01-01 k.cu")));
    });
}

#[test]
fn a_users_own_precompiled_header_changes() {
    let mut project = Project { sandbox: Sandbox::new(), compiler: CLANG };
    let precompile = |project: &Project, value| {
        project.write("value.h", format!("#define VALUE {value}"));
        project.ok(&format!("{CLANG} --cuda-path=$CUDA --cuda-host-only -x cuda -S -Xclang -emit-pch value.h -o value.pch"));
    };
    project.source("");
    precompile(&project, 1);
    project.assert_notices("--cuda-host-only -include-pch value.pch", |project| {
        precompile(project, 2)
    });
}

#[test]
fn the_environment_changes() {
    in_both_dialects(|project| {
        project.source("#include <value.h>");
        (1..=4).for_each(|value| {
            drop(project.write(format!("{value}/value.h"), format!("#define VALUE {value}")))
        });
        project.sandbox.set_env("CPLUS_INCLUDE_PATH", "1");
        let mut changes = vec![("CPLUS_INCLUDE_PATH", "2"), ("CPATH", "3")];
        if project.is_nvcc() {
            changes.extend([
                ("NVCC_APPEND_FLAGS", "-I1"),
                ("NVCC_PREPEND_FLAGS", "-I4"),
                ("NVCC_CCBIN", "clang++-19"),
            ]);
        } else {
            changes.push(("CCC_OVERRIDE_OPTIONS", "#+-I1"));
        }
        for (name, value) in changes {
            project.assert_notices("", |project| {
                project.sandbox.set_env(name, value);
            });
        }
    });
}

#[test]
fn the_variables_of_a_cluster_job_or_a_terminal_cause_no_miss() {
    in_both_dialects(|project| {
        project.source("#define VALUE 1");
        project.build("");
        let names = "CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_MPS_PIPE_DIRECTORY NV_GPU \
                     NVIDIA_VISIBLE_DEVICES SLURM_JOB_ID LOCAL_RANK HOSTNAME TERM COLUMNS";
        for name in names.split(' ') {
            project.sandbox.set_env(name, "1");
        }
        assert_eq!(project.ran(""), [""; 0]);
    });
}

#[test]
fn files_of_flags_change() {
    in_both_dialects(|project| {
        project.source("");
        let ways: &[&str] = if project.is_nvcc() {
            &["-optf flags", "-Xcompiler @flags"]
        } else {
            &["@flags", "--config=./flags"]
        };
        for flags in ways {
            project.write("flags", "-DVALUE=1");
            project.assert_notices(flags, |project| drop(project.write("flags", "-DVALUE=2")));
        }
    });
}

#[test]
fn a_file_named_in_a_forwarded_flag_changes() {
    in_both_dialects(|project| {
        project.source("#define VALUE 1\nint next(int x) { return x + 1; }");
        let (flags, contents) = match project.is_nvcc() {
            true => ("-Xcompiler -specs=list", "*cc1plus:\n+ -fstack-protector-all\n"),
            false => ("-fsanitize=undefined -fsanitize-ignorelist=list", "src:*\n"),
        };
        project.write("list", "");
        project.assert_notices(flags, |project| drop(project.write("list", contents)));
    });
}
