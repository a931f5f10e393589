//! What a command line turns into, without running it.

use serde_json::Value;
use warpcc_testkit::Sandbox;

const CLANG: &str = "warpcc clang++-22 -Wno-unknown-cuda-version";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}\n");
    sandbox
}

fn jobs(sandbox: &Sandbox, command: &str) -> Vec<Value> {
    let plan: Value =
        serde_json::from_str(&sandbox.ok(&format!("{command} --print-plan=json")).stdout).unwrap();
    plan["jobs"].as_array().unwrap().clone()
}

fn archs(sandbox: &Sandbox, command: &str) -> String {
    let jobs = jobs(sandbox, command);
    let assembled =
        jobs.iter().filter(|job| job["stage"] == "ptxas" && job["outputs"][0].is_string());
    assembled.map(|job| job["arch"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// The line of `-###` that holds `marker`, without its quotes.
fn line(sandbox: &Sandbox, flags: &str, marker: &str) -> String {
    let ran = sandbox.ok(&format!("{CLANG} '-###' -c k.cu {flags}"));
    let mut lines = ran.stderr.lines().map(|line| line.replace('"', ""));
    lines.find(|line| line.contains(marker)).unwrap_or_else(|| panic!("no {marker}\n{ran}"))
}

#[test]
fn the_graph_says_what_waits_for_what() {
    let sandbox = project();
    let outline = |command: &str| -> Vec<String> {
        let describe = |job: &Value| {
            format!("{} {} {}", job["stage"], job["arch"], job["after"]).replace('"', "")
        };
        jobs(&sandbox, command).iter().map(describe).collect()
    };
    let nvcc = outline(
        "warpcc nvcc -c k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -t4",
    );
    #[rustfmt::skip]
    assert_eq!(nvcc, [
        "preprocess null []", "cudafe++ null [0]", "strip kernel bodies null [1]",
        "preprocess sm_80 []", "cicc sm_80 [1,3]", "ptxas sm_80 [4]",
        "preprocess sm_90 []", "cicc sm_90 [1,6]", "ptxas sm_90 [7]", "fatbinary null [5,8]",
        "placeholder GPU code null []", "host compile null [2,7,10]", "embed GPU code null [9,11]",
    ]);
    assert_eq!(sandbox.list("."), ["k.cu"]);
}

#[test]
fn every_way_to_name_targets() {
    let sandbox = project();
    let majors = "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120";
    for (flags, expected) in [
        ("", "sm_75"),
        ("-arch=all-major", majors),
        ("-arch=sm_90a", "sm_90a"),
        ("-arch compute_100f -code sm_103", "sm_103f"),
    ] {
        assert_eq!(archs(&sandbox, &format!("warpcc nvcc -c k.cu {flags}")), expected);
    }
    for (flags, expected) in [
        ("", "sm_75"),
        ("--offload-arch=all-major", "sm_100 sm_110 sm_120 sm_75 sm_80 sm_90"),
        (
            "--cuda-gpu-arch=sm_90a --offload-arch=sm_80,sm_86 --no-offload-arch=sm_80",
            "sm_86 sm_90a",
        ),
        ("--offload-arch=sm_80 --no-offload-arch=all --offload-arch=sm_100f", "sm_100f"),
    ] {
        assert_eq!(archs(&sandbox, &format!("{CLANG} -c k.cu {flags}")), expected);
    }
    // clang 19 does not know Blackwell.
    assert_eq!(
        archs(&sandbox, "warpcc clang++-19 -c k.cu --offload-arch=all"),
        "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90"
    );
}

#[test]
fn native_without_a_gpu_says_what_it_builds() {
    let mut sandbox = project();
    sandbox.set_env("CUDA_VISIBLE_DEVICES", "-1");
    sandbox
        .ok("warpcc clang++-22 --offload-arch=native -c k.cu --print-plan=json")
        .stderr_has("no GPU was found")
        .stderr_has("builds for sm_75");
    let [bare, ours] = ["", "warpcc"]
        .map(|launcher| sandbox.ok(&format!("{launcher} nvcc -arch=native -ptx k.cu")));
    assert_eq!(bare.stderr_has("Cannot find valid GPU").stderr, ours.stderr);
}

#[test]
fn flags_that_a_device_pass_refuses_reach_the_host_pass_only() {
    let sandbox = project();
    let flags = "-fcf-protection -mcmodel=kernel -fzero-call-used-regs=used -Werror";
    let (device, host) = (
        line(&sandbox, flags, "-fcuda-is-device"),
        line(&sandbox, flags, "-fcuda-include-gpubinary"),
    );
    for flag in ["-fcf-protection", "-mcmodel=kernel", "-fzero-call-used-regs"] {
        assert!(host.contains(flag) && !device.contains(flag), "{flag}");
    }
}

#[test]
fn assembler_flags_are_mapped_as_clang_maps_them() {
    let sandbox = project();
    let debug = "-m64 -g --dont-merge-basicblocks --return-at-end --gpu-name";
    for (flags, expected) in [
        ("", "-m64 -O0"),
        ("-O1", "-m64 -O1"),
        ("-O2", "-m64 -O2"),
        ("-O3", "-m64 -O3"),
        ("-O4", "-m64 -O3"),
        ("-Ofast", "-m64 -O3"),
        ("-Os", "-m64 -O2"),
        ("-Oz", "-m64 -O2"),
        ("-O2 -g --cuda-noopt-device-debug", debug),
        ("-O2 --cuda-noopt-device-debug --no-cuda-noopt-device-debug", "-m64 -O2"),
        ("-v", "-O0 -v"),
        ("-Xcuda-ptxas -foo -Xcuda-fatbinary -bar -Xcuda-ptxas -baz", ".s -foo -baz"),
        ("--target=i386-linux-gnu", "-m32"),
        ("--target=x86_64-apple-macosx", "-m64"),
    ] {
        let ptxas = line(&sandbox, flags, "--gpu-name");
        assert!(ptxas.contains(expected), "{flags}: {ptxas}");
    }
    assert!(
        line(&sandbox, "-Xcuda-fatbinary -a -Xcuda-fatbinary -b", "--create").ends_with("-a -b")
    );
    assert!(line(&sandbox, "--target=i386-apple-macosx", "--create").contains(" -32 "));
    assert!(
        line(&sandbox, "-fcuda-flush-denormals-to-zero", "-fcuda-is-device")
            .contains("-fdenormal-fp-math-f32=preserve-sign")
    );
    for flag in ["-fcuda-approx-transcendentals", "-fgpu-approx-transcendentals"] {
        assert!(line(&sandbox, flag, "-fcuda-is-device").contains("-fgpu-approx-transcendentals"));
    }
}

#[test]
fn offload_jobs_is_never_an_unused_argument() {
    project()
        .ok(&format!("{CLANG} -c k.cu --offload-jobs=4 -Werror --print-plan=json"))
        .stderr_lacks("unused");
}

#[test]
fn a_printed_plan_runs_in_a_shell() {
    let sandbox = project();
    let nvcc = sandbox.ok("warpcc nvcc --dryrun -c k.cu --ptx-version=8.0 -o nvcc.o").stderr;
    let nvcc: Vec<String> = nvcc
        .lines()
        .map(|line| match line[3..].split_once('=') {
            Some((name, value)) if !name.contains(' ') => format!("export {name}='{value}'"),
            _ => line[3..].to_owned(),
        })
        .collect();
    let clang = sandbox.ok(&format!("{CLANG} '-###' -c k.cu -o clang.o")).stderr;
    let clang: Vec<&str> = clang.lines().filter(|line| line.starts_with(" \"")).collect();
    sandbox.write("steps.sh", format!("{}\n{}\n", nvcc.join("\n"), clang.join("\n")));
    sandbox.ok("sh -e steps.sh");
    assert!(sandbox.cuobjdump("-ptx", "nvcc.o").contains(".version 8.0"));
    assert_eq!(sandbox.images("clang.o"), ["sass sm_75"]);
}

#[test]
fn a_step_that_warpcc_does_not_know_still_runs_in_order() {
    let sandbox = project();
    let add_step = r#"/^#\$ ptxas/{p;s|.*-o \("[^"]*"\).*|#$ cp \1 copy.cubin|}"#;
    sandbox.write("add-step.sed", add_step);
    sandbox.script("future/nvcc", "\"$CUDA/bin/nvcc\" \"$@\" 2>&1 | sed -f add-step.sed >&2");
    for _ in 0..2 {
        sandbox.ok("warpcc future/nvcc -fatbin k.cu --cuda-include-ptx=all");
        assert!(sandbox.cuobjdump("-symbols", "copy.cubin").contains("_Z1kv"));
        sandbox.ok("rm copy.cubin");
    }
}

#[test]
fn a_configuration_file_or_sysroot_counts_as_it_does_for_clang() {
    let mut sandbox = project();
    sandbox.set_env("WARPCC_TOOLKIT", "");
    sandbox.write("archs.cfg", "--offload-arch=sm_80,sm_90");
    let configured = format!("{CLANG} -c k.cu --config ./archs.cfg");
    assert_eq!(archs(&sandbox, &format!("{configured} --no-offload-arch=sm_90,sm_100f")), "sm_80");
    assert_eq!(
        archs(&sandbox, &format!("{configured} --no-offload-arch=all --offload-arch=sm_86")),
        "sm_86"
    );

    // A tree with no tools, for an arch that the ptxas on PATH lacks.
    for file in ["bin/empty", "lib64/empty", "nvvm/libdevice/libdevice.10.bc"] {
        sandbox.write(format!("root/usr/local/cuda/{file}"), "");
    }
    sandbox.write("root/usr/local/cuda/include/cuda.h", "#define CUDA_VERSION 11010\n");
    sandbox.write("toolkit.cfg", "--cuda-path=root/usr/local/cuda");
    for flags in [
        "--config ./toolkit.cfg",
        "--sysroot=root --cuda-path-ignore-env",
        "--cuda-path=root/usr/local/cuda",
    ] {
        let pass = line(&sandbox, &format!("{flags} --offload-arch=sm_35"), "-fcuda-is-device");
        assert!(pass.contains("root/usr/local/cuda/nvvm") && pass.contains("+ptx71"), "{pass}");
    }
}

#[test]
fn the_plan_the_explanation_and_the_trace_agree() {
    for command in ["warpcc nvcc -c k.cu", &format!("{CLANG} -c k.cu --offload-arch=sm_80")] {
        let mut sandbox = project();
        sandbox.set_env("WARPCC_BUDGET_DIR", "budget");
        let planned = jobs(&sandbox, command);
        let mut planned: Vec<_> =
            planned.iter().map(|job| job["stage"].as_str().unwrap()).collect();
        let ran = sandbox.ok(&format!("{command} --explain --trace=trace.json"));
        assert_eq!(ran.stderr.lines().count(), planned.len(), "{ran}");
        for (line, stage) in ran.stderr.lines().zip(&planned) {
            assert!(line.starts_with(&format!("warpcc: {stage} ")), "{stage}\n{ran}");
        }
        let trace: Vec<Value> = serde_json::from_str(&sandbox.read("trace.json")).unwrap();
        let stages = trace.iter().filter_map(|event| event["cat"].as_str());
        let mut traced: Vec<_> = stages.filter(|stage| *stage != "probe").collect();
        traced.sort_unstable();
        planned.sort_unstable();
        assert_eq!(traced, planned);
    }
}
