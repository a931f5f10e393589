//! Without warpcc's own flags, the images, the machine code and the host code are the bare
//! compiler's.

use std::path::PathBuf;

use warpcc_testkit::{Sandbox, stand_in_runtime, tools};

const LANGUAGE: &str = include_str!("sources/language.cu");
const SAXPY: &str = include_str!("../examples/saxpy.cu");
const THRUST: &str = include_str!("sources/thrust.cu");

const NVCC: &str = "nvcc --extended-lambda";
const NVCC_ARCHS: &str =
    "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]";

/// Compiles `k.cu` both ways, once for each set of flags. The bare compiler also gets `crutches`.
fn assert_same(toolkit: PathBuf, source: &str, compiler: &str, crutches: &str, flag_sets: &[&str]) {
    let sandbox = Sandbox::with_toolkit(toolkit);
    sandbox.write("k.cu", source);
    for flags in flag_sets {
        let bare = sandbox.ok(&format!("{compiler} {crutches} {flags} k.cu -o out"));
        sandbox.ok("mv out bare");
        let ours = sandbox.ok(&format!("warpcc {compiler} {flags} k.cu -o out"));
        println!("{compiler} {flags}");
        sandbox.assert_same_code("bare", "out");
        assert_eq!(bare.stderr, ours.stderr);
    }
}

#[test]
fn nvcc_13_0() {
    let several = format!("-c -O3 {NVCC_ARCHS}");
    let flag_sets = [
        &several,
        // Apart, since host debug information holds the length of a fatbin with temporary names.
        "-c -G -arch=sm_80",
        "-c -g -arch=sm_80",
        "-c -lineinfo --use_fast_math -arch=sm_90a",
        "-dc -arch=sm_100f",
    ];
    assert_same(tools::cuda_13_0(), LANGUAGE, NVCC, "", &flag_sets);
}

#[test]
fn nvcc_13_0_device_outputs() {
    let flag_sets =
        ["-ptx", "-cubin -arch=sm_86", "-fatbin -arch=compute_80 -code=sm_80,sm_89,compute_80"];
    assert_same(tools::cuda_13_0(), LANGUAGE, NVCC, "", &flag_sets);
}

#[test]
fn newest_nvcc() {
    let several = format!("-c -O3 {NVCC_ARCHS}");
    assert_same(
        tools::cuda_newest(),
        LANGUAGE,
        NVCC,
        "",
        &[&several, "-c -G", "-c -lineinfo --use_fast_math"],
    );
}

#[test]
fn conda_nvcc_12_9() {
    assert_same(tools::cuda_conda(), LANGUAGE, NVCC, "", &["-c -O2 -arch=sm_80"]);
}

#[test]
fn nvcc_with_thrust() {
    assert_same(tools::cuda_13_0(), THRUST, "nvcc", "", &["-c -O3 -arch=sm_80"]);
}

#[test]
fn newest_nvcc_with_thrust() {
    assert_same(tools::cuda_newest(), THRUST, "nvcc", "", &["-c -O3 -arch=sm_80"]);
}

const CLANG_FLAG_SETS: [&str; 3] = [
    "-c -O3 --offload-arch=sm_80,sm_90",
    "-c -g --offload-arch=sm_80",
    "-c -O2 -gline-tables-only -ffast-math --offload-arch=sm_90a --cuda-include-ptx=all",
];

#[test]
fn clang_22() {
    assert_same(tools::cuda_13_0(), LANGUAGE, "clang++-22", "--cuda-path=$CUDA", &CLANG_FLAG_SETS);
}

#[test]
fn clang_22_one_side_at_a_time() {
    let flag_sets = [
        "-S --cuda-device-only --offload-arch=sm_75",
        "-c --cuda-device-only --offload-arch=sm_80",
        "-S -emit-llvm --cuda-host-only",
        "-S -O1 --offload-arch=sm_80",
    ];
    assert_same(tools::cuda_13_0(), LANGUAGE, "clang++-22", "--cuda-path=$CUDA", &flag_sets);
}

#[test]
fn clang_22_with_thrust() {
    let crutches = "--cuda-path=$CUDA -idirafter $CUDA/include/cccl";
    assert_same(
        tools::cuda_13_0(),
        THRUST,
        "clang++-22",
        crutches,
        &["-c -O3 --offload-arch=sm_80"],
    );
}

/// Bare clang 19 needs a toolkit in NVIDIA's layout, and one older than 13.
fn toolkit_for_bare_clang_19(sandbox: &Sandbox) -> PathBuf {
    let conda = tools::cuda_conda();
    let target = conda.join("targets").read_dir().unwrap().next().unwrap().unwrap().path();
    let root = sandbox.path("cuda");
    std::fs::create_dir(&root).unwrap();
    for (name, real) in [("bin", &conda), ("nvvm", &conda), ("include", &target), ("lib", &target)]
    {
        std::os::unix::fs::symlink(real.join(name), root.join(name)).unwrap();
    }
    root
}

#[test]
fn clang_19() {
    let holder = Sandbox::new();
    let toolkit = toolkit_for_bare_clang_19(&holder);
    let compiler = "clang++-19 --cuda-path=$CUDA";
    let sandbox = Sandbox::with_toolkit(toolkit);
    // clang 19 writes debug information for the half types that ptxas cannot read.
    let cases =
        CLANG_FLAG_SETS.map(|flags| (if flags.contains("-g ") { SAXPY } else { LANGUAGE }, flags));
    for (source, flags) in cases.into_iter().chain([(THRUST, "-c -O3 --offload-arch=sm_80")]) {
        sandbox.write("k.cu", source);
        sandbox.ok(&format!("{compiler} {flags} k.cu -o bare.o"));
        sandbox.ok(&format!("warpcc {compiler} {flags} k.cu"));
        sandbox.assert_same_code("bare.o", "k.o");
    }
}

#[test]
fn linked_programs_register_and_launch_every_kernel() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("RUNTIME", stand_in_runtime()).write("k.cu", LANGUAGE);
    for compiler in [NVCC, "clang++-22", "clang++-19"] {
        sandbox.ok(&format!("warpcc {compiler} k.cu -L$RUNTIME -o program"));
        let ran =
            sandbox.ok("./program").stdout_has("fatbin sass:75").stdout_has("constant weights 16");
        for (grid, kernel) in
            ["fillIf", "fillId", "apply", "anonymous", "sample", "halves"].iter().enumerate()
        {
            let is_launch = |line: &str| {
                line.starts_with("launch ") && line.contains(&format!("grid={},", grid + 1))
            };
            assert!(
                ran.stdout.lines().any(|line| is_launch(line) && line.contains(kernel)),
                "{kernel}\n{ran}"
            );
        }
        assert_eq!(ran.stdout.contains("managed shared_with_host"), compiler == NVCC);
    }
}

#[test]
fn the_same_command_gives_the_same_bytes() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("WARPCC_CACHE", "off");
    // With no external definition, nvcc's module id is random.
    sandbox.write("k.cu", "namespace { __global__ void k(int* p) { *p = 1; } }\nstatic int run = (k<<<1, 1>>>(0), 0);\n");
    for command in [
        "nvcc -c",
        "nvcc -dc -g -G",
        "clang++-22 -c -g -Xarch_device -g0",
        "clang++-22 -c -fgpu-rdc",
    ] {
        let [first, second] = [(); 2].map(|()| {
            // Device debug information records the source's time.
            if !command.contains("-G") {
                sandbox.ok("touch k.cu");
            }
            sandbox.ok(&format!("warpcc {command} k.cu"));
            sandbox.bytes("k.o")
        });
        assert!(first == second, "{command}");
    }
}

#[test]
fn a_prefix_map_changes_no_module_id_and_no_device_code() {
    let sandbox = Sandbox::new();
    let hidden = "namespace { __global__ void k() {} }\n";
    sandbox.write("k.cu", format!("{hidden}void run() {{ k<<<1, 1>>>(); }}\n"));
    let map = format!("-Xcompiler -ffile-prefix-map={}=.", sandbox.dir().display());
    sandbox.ok(&format!("nvcc -dc -lineinfo {map} k.cu -o bare.o"));
    sandbox.ok(&format!("warpcc nvcc -dc -lineinfo {map} k.cu -o ours.o"));
    sandbox.assert_same_code("bare.o", "ours.o");

    // Without an external definition, the id is warpcc's to choose.
    for command in ["nvcc -dc -Xcompiler", "clang++-22 -fgpu-rdc -c"] {
        for folder in ["one", "two"] {
            sandbox.write(format!("{folder}/k.cu"), format!("{hidden}static int i = !k;\n"));
            let map = format!("-ffile-prefix-map={}=.", sandbox.path(folder).display());
            sandbox.cmd(&format!("warpcc {command} {map} k.cu")).in_dir(folder).ok();
        }
        sandbox.ok("warpcc nvcc -dlink one/k.o two/k.o");
    }
}

#[test]
fn flags_that_make_nvcc_repeatable_give_its_very_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}");
    for flags in ["-objtemp", "-objtemp -g -G", "-objtemp --jobserver --split-compile 2"] {
        let [bare, ours] = ["", "warpcc"].map(|launcher| {
            sandbox.ok(&format!("{launcher} nvcc {flags} -c k.cu -o out.o"));
            sandbox.bytes("out.o")
        });
        assert!(bare == ours, "{flags}");
    }
}

#[test]
fn tile_kernels_are_compiled_once() {
    let sandbox = Sandbox::with_toolkit(tools::cuda_newest());
    sandbox.write("k.cu", "__tile_global__ void tiled(int* p) { *p = 2; }\n__global__ void k() {}");
    let command = "nvcc -std=c++20 --enable-tile -arch=compute_100 -c k.cu";
    sandbox.ok(&format!("{command} -o bare.o"));
    let ran = sandbox.ok(&format!("warpcc {command} --explain -o ours.o"));
    assert_eq!(ran.stderr.matches("host compile").count(), 1, "{ran}");
    ran.stderr_lacks("again");
    sandbox.assert_same_code("bare.o", "ours.o");
}

#[test]
fn a_fatbin_that_a_source_includes_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}");
    sandbox.ok("nvcc -arch=sm_80 -cubin k.cu");
    sandbox.ok("fatbinary --embedded-fatbin=k.h --image3=kind=elf,sm=80,file=k.cubin");
    sandbox
        .write("host.cu", "#include \"k.h\"\nconst void* image() { return &__fatDeviceText; }\n");
    sandbox.ok("warpcc clang++-22 --offload-arch=sm_80 -c host.cu -o ours.o");
    assert!(sandbox.cuobjdump("--dump-sass", "ours.o").contains("_Z1kv"));
}
