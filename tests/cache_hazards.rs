//! Ways a compile cache goes wrong. Each test builds, changes one thing, builds again, and compares
//! with a build that has no cache.

use std::os::unix::fs::symlink;

use warpcc_testkit::{Ran, Sandbox, tools};

const NVCC: &str = "nvcc -arch=sm_80";
/// Without the CUDA headers, which no hazard needs.
const CLANG: &str = "clang++-22 -Wno-unknown-cuda-version -nocudainc --offload-arch=sm_80";

/// `VALUE` reaches both the host code and the device code.
const USES: &str = "__attribute__((device)) int on_device = VALUE;\nint on_host = VALUE;\n";

struct Project {
    sandbox: Sandbox,
    compiler: &'static str,
}

impl std::ops::Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

fn in_both_dialects(test: impl Fn(&mut Project)) {
    for compiler in [NVCC, CLANG] {
        println!("{compiler}");
        test(&mut Project { sandbox: Sandbox::new(), compiler });
    }
}

impl Project {
    fn is_nvcc(&self) -> bool {
        self.compiler == NVCC
    }

    fn source(&self, prelude: &str) {
        self.write("k.cu", format!("{prelude}\n{USES}"));
    }

    /// Spells a flag for the host compiler.
    fn host(&self, flag: &str) -> String {
        if self.is_nvcc() { format!("-Xcompiler {flag}") } else { flag.to_owned() }
    }

    fn command(&self, flags: &str) -> String {
        format!("warpcc {} -c k.cu {flags}", self.compiler)
    }

    #[track_caller]
    fn build(&self, flags: &str) -> Vec<u8> {
        self.ok(&self.command(flags));
        self.bytes("k.o")
    }

    #[track_caller]
    fn assert_fresh(&self, flags: &str) -> Vec<u8> {
        let cached = self.build(flags);
        self.cmd(&self.command(flags)).env("WARPCC_CACHE", "off").ok();
        let differences = warpcc_testkit::differences(&cached, &self.bytes("k.o"));
        assert!(cached == self.bytes("k.o"), "stale with {flags}: {differences:?}");
        cached
    }

    /// Also checks that the change matters, and that the cache was in use before it.
    #[track_caller]
    fn assert_notices(&mut self, flags: &str, change: impl FnOnce(&mut Self)) {
        let before = self.build(flags);
        assert_eq!(self.ran(flags), [""; 0], "an unchanged compile ran jobs");
        change(self);
        assert!(before != self.assert_fresh(flags), "the change had no effect");
    }

    /// The stages that run, sorted.
    #[track_caller]
    fn ran(&self, flags: &str) -> Vec<String> {
        stages_run(&self.ok(&self.command(&format!("{flags} --explain"))))
    }
}

fn stages_run(ran: &Ran) -> Vec<String> {
    let lines =
        ran.stderr.lines().filter_map(|line| line.strip_prefix("warpcc: ")?.split_once(": ran"));
    let mut stages: Vec<String> =
        lines.map(|(label, _)| label.trim_end_matches(" k.cu").to_owned()).collect();
    stages.sort();
    stages
}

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

/// Gives the project a toolkit of links, whose parts it can replace.
fn own_toolkit(project: &mut Project) {
    project.ok("cp -rs $CUDA cuda");
    project.ok("cp --remove-destination $CUDA/bin/nvcc $CUDA/bin/nvcc.profile cuda/bin");
    let root = project.path("cuda");
    project.sandbox.set_env("WARPCC_TOOLKIT", root);
}

fn repoint(project: &Project, link: &str, target: impl AsRef<std::path::Path>) {
    let _ = std::fs::remove_file(project.path(link));
    symlink(target, project.path(link)).unwrap();
}

#[test]
fn parts_of_the_toolkit_are_replaced() {
    in_both_dialects(|project| {
        own_toolkit(project);
        let declaration = if project.is_nvcc() {
            ""
        } else {
            "extern \"C\" __attribute__((device)) float __nv_erff(float);\n#define erff __nv_erff"
        };
        project.source(&format!("{declaration}\n#ifndef VALUE\n#define VALUE 1\n#endif\n__attribute__((device)) float f(float x) {{ return erff(x); }}"));
        let flags = if project.is_nvcc() { "-rdc=true" } else { "-fgpu-rdc" };
        project.assert_notices(flags, |project| {
            repoint(project, "cuda/bin/ptxas", tools::cuda_newest().join("bin/ptxas"))
        });
        if project.is_nvcc() {
            project.assert_notices(flags, |project| {
                repoint(project, "cuda/nvvm/bin/cicc", tools::cuda_newest().join("nvvm/bin/cicc"))
            });
            project.assert_notices(flags, |project| {
                let profile = project.read("cuda/bin/nvcc.profile");
                project.write(
                    "cuda/bin/nvcc.profile",
                    profile + "\nINCLUDES += -DVALUE=2 $(_SPACE_)\n",
                );
            });
        } else {
            // cicc has libdevice built in.
            let libdevice = "cuda/nvvm/libdevice/libdevice.10.bc";
            project.ok(&format!("rm {libdevice}"));
            project.write(libdevice, "not bitcode");
            project.fails(&project.command(flags));
        }
    });
}

#[test]
fn the_compiler_behind_a_link_or_a_script_changes() {
    in_both_dialects(|project| {
        project.source("#ifndef VALUE\n#define VALUE 1\n#endif");
        project.ok("mkdir bin");
        project.sandbox.prepend_path("bin");
        let (link, first, second) = match project.is_nvcc() {
            true => ("bin/gcc", "/usr/bin/gcc", "/usr/bin/clang-19"),
            false => ("bin/clang++-22", "/usr/bin/clang++-22", "/usr/bin/clang++-19"),
        };
        repoint(project, link, first);
        project.assert_notices("", |project| repoint(project, link, second));

        project.ok(&format!("rm {link}"));
        project.script(link, &format!("exec {first} $SITE_FLAGS \"$@\""));
        project.assert_notices("", |project| {
            project.sandbox.set_env("SITE_FLAGS", "-DVALUE=2");
        });
    });
}

#[test]
fn native_is_asked_afresh() {
    in_both_dialects(|project| {
        own_toolkit(project);
        project.source("#define VALUE 1");
        project.ok("rm cuda/bin/__nvcc_device_query");
        project.script("cuda/bin/__nvcc_device_query", "printf %s $GPU");
        project.sandbox.set_env("CUDA_VISIBLE_DEVICES", "-1");
        let (compiler, flag) = if project.is_nvcc() {
            ("nvcc", "-arch")
        } else {
            ("clang++-22 -nocudainc", "--offload-arch")
        };
        for gpu in ["86", "89"] {
            project.cmd(&format!("warpcc {compiler} -c k.cu {flag}=native")).env("GPU", gpu).ok();
            assert!(project.images("k.o").contains(&format!("sass sm_{gpu}")));
        }
        project.assert_fresh(&project.host("-march=native"));
    });
}

#[test]
fn checkouts_share_only_what_does_not_depend_on_their_path() {
    in_both_dialects(|project| {
        let source = format!("#define VALUE 1\n{USES}int f() {{ return 1; }}");
        let debug = ["-g", "-gsplit-dwarf", "--coverage"].map(|flag| project.host(flag));
        for flags in ["", &debug[0], &debug[..2].join(" "), &debug[2]] {
            let command = project.command(&format!("{flags} -w --explain"));
            let [_, second] = ["a", "b"].map(|folder| {
                project.write(format!("{folder}/k.cu"), &source);
                project.cmd(&command).in_dir(folder).ok()
            });
            if flags.is_empty() {
                let ran = stages_run(&second);
                assert!(
                    !ran.iter().any(|stage| ["ptxas", "preprocess", "clang"]
                        .iter()
                        .any(|name| stage.starts_with(name))),
                    "{ran:?}"
                );
            }
            let cached = project.bytes("b/k.o");
            project.cmd(&command).in_dir("b").env("WARPCC_CACHE", "off").ok();
            let folder = |name| format!("project/{name}").into_bytes();
            let mentions =
                |object: &[u8], name| object.windows(9).any(|bytes| bytes == folder(name));
            assert!(
                !mentions(&cached, "a")
                    && mentions(&cached, "b") == mentions(&project.bytes("b/k.o"), "b"),
                "{flags}"
            );
            // gcc stamps coverage data with the time.
            assert!(flags.contains("coverage") || cached == project.bytes("b/k.o"), "{flags}");
        }
    });
}

#[test]
fn unit_ids_agree_after_a_partial_hit_and_differ_between_objects() {
    in_both_dialects(|project| {
        let flags = if project.is_nvcc() { "-rdc=true" } else { "-fgpu-rdc" };
        let source = |host| {
            format!(
                "static __attribute__((device)) int hidden;\nstatic void* volatile use = &hidden;\n#ifndef __CUDA_ARCH__\nstatic volatile int host = {host};\nstatic int copy = host + !use;\n#endif\n"
            )
        };
        project.write("k.cu", source(1));
        project.assert_notices(flags, |project| drop(project.write("k.cu", source(2))));
        project.ok(&project.command(&format!("{flags} -o other.o")));
        let id = |object: &str| project.ok(&format!("readelf -p __nv_module_id {object}")).stdout;
        assert_ne!(id("k.o"), id("other.o"));
    });
}

#[test]
fn a_hit_restores_every_output_and_starts_no_process() {
    in_both_dialects(|project| {
        project.source("#warning careful\n#define VALUE 1");
        let extra =
            if project.is_nvcc() { "-Xptxas -v --keep" } else { "-Xcuda-ptxas -v --save-temps" };
        for flags in ["-MD", &format!("-MD {extra}")] {
            let first = project.ok(&project.command(flags)).stderr_has("careful");
            let outputs = || project.list(".").into_iter().filter(|name| name != "k.cu");
            let files: Vec<_> = outputs().map(|name| (project.bytes(&name), name)).collect();
            outputs().for_each(|name| std::fs::remove_file(project.path(name)).unwrap());

            let traced =
                format!("strace -fqq -e trace=execve -o ../trace {}", tools::warpcc().display());
            let second = project.ok(&project.command(flags).replacen("warpcc", &traced, 1));
            assert_eq!(project.read("../trace").matches("execve(").count(), 1);
            assert_eq!(first.stderr, second.stderr);
            assert!(
                files == outputs().map(|name| (project.bytes(&name), name)).collect::<Vec<_>>()
            );
        }
    });
}

#[test]
fn each_stage_runs_only_when_its_own_input_changes() {
    in_both_dialects(|project| {
        let (ptxas_flag, arch, front_end) = match project.is_nvcc() {
            true => ("-Xptxas -O1", "-gencode arch=compute_90,code=sm_90", "cicc"),
            false => ("-Xcuda-ptxas -O1", "--offload-arch=sm_90", "clang device"),
        };
        let has = |ran: &[String], stage: &str| ran.iter().any(|label| label.starts_with(stage));
        project.source("#include \"value.h\"");
        project.write("value.h", "#define VALUE 1");
        project.build("");

        project.write("value.h", "#define VALUE (2 - 1)");
        let explained = project.ok(&project.command("--explain")).stderr_has("value.h changed");
        let ran = stages_run(&explained);
        assert!(has(&ran, front_end) && !has(&ran, "ptxas"), "{ran:?}");
        for flags in [ptxas_flag, &format!("--ptxas-path={}", tools::cuda_newest().display())] {
            let ran = project.ran(flags);
            assert!(has(&ran, "ptxas") && !has(&ran, front_end), "{ran:?}");
        }
        let ran = project.ran(arch);
        assert!(
            has(&ran, "ptxas sm_90") && !has(&ran, "ptxas sm_80") && !has(&ran, "cicc sm_80"),
            "{ran:?}"
        );
        project.ok("warpcc cache stats").stdout_has("ptxas");
        project.ok("warpcc cache clear");
        assert!(has(&project.ran(""), front_end));
    });
}

fn cache_files(project: &Project) -> Vec<String> {
    let mut files: Vec<String> =
        project.ok("find cache -type f").stdout.lines().map(String::from).collect();
    files.sort();
    files
}

#[test]
fn a_damaged_or_unusable_cache_is_a_miss() {
    in_both_dialects(|project| {
        project.source("#define VALUE 1");
        project.sandbox.set_env("WARPCC_CACHE_DIR", "cache");
        let right = project.build("");
        let damages: [fn(&mut Vec<u8>); 2] = [
            |bytes| bytes.truncate(bytes.len() / 2),
            |bytes| bytes.iter_mut().rev().take(3).for_each(|byte| *byte ^= 1),
        ];
        for damage in damages {
            for file in cache_files(project) {
                let mut bytes = project.bytes(&file);
                damage(&mut bytes);
                project.ok(&format!("chmod u+w {file}"));
                project.write(file, bytes);
            }
            assert!(project.build("") == right);
        }
        project.sandbox.set_env("WARPCC_CACHE_DIR", "/proc/no-such-folder");
        assert!(project.build("") == right);
    });
}

#[test]
fn random_edits_flag_changes_and_evictions_never_give_a_stale_object() {
    in_both_dialects(|project| {
        let mut state = 2027u32;
        let mut pick = |count: usize| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 16) as usize % count
        };
        project.sandbox.set_env("WARPCC_CACHE_DIR", "cache");
        project.source("#include \"a.h\"\n#ifdef __CUDA_ARCH__\n#include \"b.h\"\n#else\n#include \"c.h\"\n#endif\n#define VALUE A + SIDE + D");
        let define = |name: &str, value| {
            format!("#define {} {value}", if name == "a.h" { "A" } else { "SIDE" })
        };
        let headers = ["a.h", "b.h", "c.h"];
        headers
            .iter()
            .for_each(|name| drop(project.write(format!("late/{name}"), define(name, 0))));
        for _ in 0..if project.is_nvcc() { 10 } else { 40 } {
            let name = headers[pick(3)];
            let header = format!("{}/{name}", ["late", "early", "."][pick(3)]);
            match pick(4) {
                0 if !header.starts_with("late") => {
                    drop(std::fs::remove_file(project.path(header)))
                }
                1 if project.exists("cache") => {
                    cache_files(project)
                        .iter()
                        .filter(|_| pick(3) == 0)
                        .for_each(|file| drop(std::fs::remove_file(project.path(file))));
                }
                _ => drop(project.write(header, define(name, pick(3)))),
            }
            project.assert_fresh(&format!(
                "-Iearly -Ilate -DD={} {}",
                pick(2),
                ["", "-O2", "-g", "--ptx-version=8.0"][pick(4)]
            ));
        }
    });
}

#[test]
fn many_compiles_on_one_small_cache_with_some_killed_leave_only_right_objects() {
    let mut project = Project { sandbox: Sandbox::new(), compiler: CLANG };
    project.source("");
    project.sandbox.set_env("WARPCC_CACHE_SIZE", "40K");
    let flags = |number: usize| format!("-DVALUE={} -o {number}.o", number % 8);
    let spawn =
        |number| project.cmd(&project.command(&flags(number))).into_command().spawn().unwrap();
    let mut compiles: Vec<_> = (0..32).map(spawn).collect();
    for compile in compiles.iter_mut().step_by(3) {
        std::thread::sleep(std::time::Duration::from_millis(40));
        compile.kill().unwrap();
    }
    let statuses: Vec<_> = compiles.iter_mut().map(|compile| compile.wait().unwrap()).collect();
    let right: Vec<Vec<u8>> =
        (0..8).map(|value| project.assert_fresh(&format!("-DVALUE={value}"))).collect();
    for (number, status) in statuses.iter().enumerate() {
        assert!(status.success() || number % 3 == 0);
        let object = format!("{number}.o");
        assert!(if project.exists(&object) {
            project.bytes(&object) == right[number % 8]
        } else {
            !status.success()
        });
    }
    project.sandbox.set_env("WARPCC_CACHE_SIZE", "10M");
    project.build("-DVALUE=7");
    assert_eq!(project.ran("-DVALUE=7"), [""; 0]);
}
