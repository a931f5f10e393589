//! A tool, the machine or the folder changes.

use std::os::unix::fs::symlink;

use warpcc_testkit::tools;

use crate::{Project, USES, in_both_dialects, stages_run};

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
