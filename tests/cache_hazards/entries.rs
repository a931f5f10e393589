//! What a hit restores, and what damage, eviction and killed compiles leave.

use warpcc_testkit::tools;

use crate::*;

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
