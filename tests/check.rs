//! `warpcc check`: each rule, on images made by the real tools.

use serde_json::Value;
use warpcc_testkit::{Sandbox, stand_in_runtime, tools};

/// Builds `k.fatbin` from images named as in nvcc's `code=`.
fn fatbin(ptxas: &str, ptx_version: &str, images: &str, options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let ptx =
        format!(".version {ptx_version}\n.target sm_75\n.address_size 64\n.entry k() {{ ret; }}");
    sandbox.write("k.ptx", ptx + &"\n".repeat(300));
    let images = images.split(' ').map(|image| match image.split_once('_').unwrap() {
        ("compute", id) => format!("--image3=kind=ptx,sm={id},file=k.ptx"),
        (_, id) => {
            sandbox.ok(&format!("'{ptxas}' -arch={image} k.ptx -o {id}.cubin"));
            format!("--image3=kind=elf,sm={id},file={id}.cubin")
        }
    });
    sandbox.cmd(&format!("fatbinary --create=k.fatbin {options}")).args(images).ok();
    sandbox
}

/// Each case is the arguments and the outcome. Only `fails` may fail the command.
#[track_caller]
fn assert_outcomes(sandbox: &Sandbox, files: &str, cases: &[(&str, &str)]) {
    for (arguments, outcome) in cases {
        let ran = sandbox.cmd(&format!("warpcc check {files} --json --gpu {arguments}")).run();
        let json: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran}"));
        assert_eq!(json["gpus"][0]["outcome"], *outcome, "{ran}");
        assert_eq!(ran.status.success(), *outcome != "fails", "{ran}");
    }
}

#[test]
fn machine_code_runs_within_its_major_version_and_suffix() {
    let sandbox = fatbin("ptxas", "9.0", "sm_86 sm_90a sm_100f sm_120a", "");
    let (runs, fails) = ("machine code", "fails");
    let cases = [
        ("sm_80", fails),
        ("8.6", runs),
        ("89", runs),
        ("Orin", "unknown"),
        ("H100", runs),
        ("B200", runs),
        ("10.3", runs),
        ("sm_110", fails),
        ("sm_120a", runs),
        ("12.1", fails),
    ];
    assert_outcomes(&sandbox, "k.fatbin", &cases);
    sandbox
        .fails("warpcc check k.fatbin --gpu A100,H100")
        .stdout_has("module 1: fails: it holds sm_86, sm_90a, sm_100f, sm_120a")
        .stdout_has("sm_90: machine code")
        .stderr_has("1 module would fail on sm_80")
        .stderr_has("hint: add -gencode arch=compute_80,code=sm_80 (nvcc) or --offload-arch=sm_80");
}

#[test]
fn ptx_with_a_suffix_is_not_forward_compatible() {
    let sandbox = fatbin("ptxas", "8.8", "compute_90a compute_100f", "");
    let (runs, fails) = ("compiles PTX", "fails");
    let cases = [("9.0", runs), ("10.0", runs), ("10.3", runs), ("12.0", fails), ("8.9", fails)];
    assert_outcomes(&sandbox, "k.fatbin", &cases);
}

#[test]
fn the_driver_limits_the_ptx_version_and_the_gpu() {
    let sandbox = fatbin("ptxas", "8.8", "compute_75", "--compress=false");
    let (runs, fails) = ("compiles PTX", "fails");
    let cases = [
        ("sm_120 --driver 12.9", runs),
        ("sm_120 --driver 575.57.08", runs),
        ("sm_120 --driver r580", runs),
        ("sm_120 --driver 572.83", fails),
        ("V100", fails),
        ("sm_110 --driver 12.9", fails),
        ("sm_130", runs),
        ("sm_130 --driver 13.0", fails),
    ];
    assert_outcomes(&sandbox, "k.fatbin", &cases);
    sandbox
        .fails("warpcc check k.fatbin --gpu sm_120 --driver 12.8")
        .stdout_has("compute_75 is PTX 8.8, and driver 12.8 (r570) takes up to 8.7")
        .stderr_has("--ptx-version=8.7");
    sandbox.ok("warpcc check k.fatbin --gpu T4").stdout_has("oldest driver: 12.9 (r575)");

    let sandbox = fatbin("ptxas", "7.0", "compute_70", "--compress=false");
    assert_outcomes(
        &sandbox,
        "k.fatbin",
        &[("V100 --driver 13.0", runs), ("V100 --driver 13.1", fails)],
    );
}

#[test]
fn no_flag_is_suggested_where_the_toolkit_is_a_major_release_ahead() {
    fatbin("ptxas", "9.0", "compute_75", "")
        .fails("warpcc check k.fatbin --gpu H100 --driver 12.8")
        .stderr_has("hint: build with CUDA 12.8 or older, or use driver 13.0 (r580) or later")
        .stderr_lacks("-gencode");
}

#[test]
fn a_driver_beyond_the_table_is_not_guessed_at() {
    let sandbox = fatbin("ptxas", "12.0", "compute_75", "");
    assert_outcomes(
        &sandbox,
        "k.fatbin",
        &[("H100 --driver 900.1", "unknown"), ("H100 --driver 13.0", "fails")],
    );
    sandbox
        .ok("warpcc check k.fatbin --gpu H100 --driver 20.0")
        .stderr_has("the last that warpcc knows");
    let sandbox = fatbin("ptxas", "8.0", "compute_75", "");
    assert_outcomes(&sandbox, "k.fatbin", &[("H100 --driver 20.0", "compiles PTX")]);
}

#[test]
fn the_driver_limits_the_compression_and_the_toolkit() {
    let old = tools::ptxas("12.2").display().to_string();
    let (runs, fails) = ("machine code", "fails");
    let zstd = fatbin(&old, "8.0", "sm_80", "--compress-all --compress-mode=size");
    assert_outcomes(
        &zstd,
        "k.fatbin",
        &[("A100 --driver 12.4", runs), ("A100 --driver 535", fails)],
    );
    zstd.fails("warpcc check k.fatbin --gpu A100 --driver 12.3").stderr_has("--no-compress");
    let lz4 = fatbin(&old, "8.0", "sm_80", "--compress-all --compress-mode=speed");
    assert_outcomes(
        &lz4,
        "k.fatbin",
        &[("A100 --driver 12.0", runs), ("A100 --driver 11.8", fails)],
    );
    let new = fatbin("ptxas", "8.0", "sm_120", "");
    assert_outcomes(
        &new,
        "k.fatbin 120.cubin",
        &[("12.0 --driver 13.0", runs), ("12.0 --driver 12.9", fails)],
    );
}

#[test]
fn a_device_link_falls_back_on_its_inputs() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}\nint main() {}");
    sandbox.write("plain.cu", "__global__ void plain() {}");
    sandbox.ok("nvcc -arch=sm_80 -dc k.cu");
    sandbox.ok("nvcc -gencode arch=compute_80,code=sm_80 -c plain.cu");
    sandbox.ok("nvcc -arch=sm_80 -dlink k.o -o dlink.o -L$CUDA/lib");
    let link = |line: &str| sandbox.cmd(line).arg(stand_in_runtime().join("runtime.o")).ok();
    link("g++ k.o dlink.o -o program");
    link("g++ plain.o k.o dlink.o -o mixed -fuse-ld=gold");
    let cases = [("A100", "machine code"), ("H100", "compiles PTX"), ("T4", "fails")];
    assert_outcomes(&sandbox, "program", &cases);
    assert_outcomes(&sandbox, "dlink.o k.o", &cases);
    sandbox
        .fails("warpcc check mixed --gpu H100")
        .stdout_has("module 1: fails: it holds sm_80,")
        .stdout_has("module 2: compiles PTX: the driver must redo the device link");
    sandbox.ok("warpcc prune k.o --keep sm_80 -o k.o");
    assert_outcomes(&sandbox, "dlink.o k.o", &[("H100", "fails")]);
}

#[test]
fn modules_with_nothing_in_them_do_not_count() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k() {}\nint main() {}");
    sandbox.write("host.cu", "int host;");
    sandbox.write("data.cu", "__constant__ int data;");
    let archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_100,code=sm_100";
    sandbox.ok(&format!("nvcc {archs} -G -c host.cu"));
    sandbox.ok("nvcc -gencode arch=compute_80,code=sm_80 -c data.cu");
    sandbox.ok("nvcc -arch=sm_80 -c k.cu");
    sandbox.ok(&format!("nvcc {archs} k.o host.o -L$CUDA/lib -o program"));
    assert_outcomes(&sandbox, "program", &[("H100", "compiles PTX"), ("T4", "fails")]);
    assert_outcomes(&sandbox, "host.o", &[("H100", "nothing to run")]);
    assert_outcomes(&sandbox, "program data.o", &[("H100", "fails")]);
}

#[test]
fn cut_files_fail() {
    let sandbox = fatbin("ptxas", "9.0", "sm_80 compute_75", "--compress=false");
    let fails = |name: &str, bytes: &[u8]| {
        sandbox.write(name, bytes);
        sandbox.fails(&format!("warpcc check {name} --gpu A100")).stderr_has("cut short");
    };
    let (ptx, cubin) = (sandbox.read("k.ptx"), sandbox.bytes("80.cubin"));
    fails("cut.ptx", &ptx.as_bytes()[..ptx.find('}').unwrap()]);
    fails("cut.cubin", &cubin[..cubin.len() - 1]);
    for from in [&b"ret;"[..], b".entry"] {
        let mut fatbin = sandbox.bytes("k.fatbin");
        let at = fatbin.windows(from.len()).rposition(|text| text == from).unwrap();
        fatbin[at..].fill(0);
        fails("cut.fatbin", &fatbin);
    }

    sandbox.write("last.c", "int last;");
    sandbox.ok("gcc -c last.c");
    for flags in ["rcs", "rcsT", "rcST"] {
        sandbox.ok(&format!("ar {flags} {flags}.a k.fatbin last.o"));
        sandbox.ok(&format!("warpcc check {flags}.a --gpu A100"));
        let archive = sandbox.bytes(format!("{flags}.a"));
        let member = if flags.ends_with('T') { 0 } else { sandbox.bytes("last.o").len() };
        fails("cut.a", &archive[..archive.len() - member - 60]);
    }
    sandbox.write("last.o", "");
    sandbox.fails("warpcc check rcsT.a --gpu A100").stderr_has("cut short");
}

#[test]
fn without_a_gpu_there_is_a_matrix() {
    let ran = fatbin("ptxas", "9.0", "sm_80 compute_90", "").ok("warpcc check k.fatbin");
    for (arch, result) in
        [("sm_75 ", "fails"), ("sm_89 ", "machine code"), ("sm_120 ", "compiles PTX")]
    {
        assert!(
            ran.stdout.lines().any(|row| row.starts_with(arch) && row.ends_with(result)),
            "{ran}"
        );
    }
}

#[test]
fn gpus_are_known_by_name_and_bad_arguments_are_explained() {
    let sandbox = fatbin("ptxas", "9.0", "compute_75", "");
    for (name, arch) in [
        ("NVIDIA A100-SXM4-80GB", "sm_80"),
        ("a10g", "sm_86"),
        ("rtx4090", "sm_89"),
        ("5090", "sm_120"),
        ("NVIDIA GeForce RTX 3080 Ti", "sm_86"),
        ("NVIDIA RTX A6000", "sm_86"),
        ("Tesla T4", "sm_75"),
        ("Quadro RTX 4000", "sm_75"),
        ("NVIDIA RTX 4000 SFF Ada Generation", "sm_89"),
        ("NVIDIA RTX PRO 4000 Blackwell", "sm_120"),
    ] {
        let ran = sandbox.cmd("warpcc check k.fatbin --gpu").arg(name).ok();
        assert!(ran.stdout.starts_with(&format!("{arch}:")), "{ran}");
    }
    sandbox.fails("warpcc check k.fatbin --gpu A1000").stderr_has("compute_cap");
    sandbox.fails("warpcc check k.fatbin --gpu 8.10").stderr_has("unknown GPU");
    sandbox.fails("warpcc check k.fatbin --driver new").stderr_has("not a driver version");
    sandbox.fails("warpcc check k.fatbin --driver 11.9").stderr_has("there is no CUDA 11.9");
    sandbox.fails("warpcc check k.fatbin --driver 440").stderr_has("older than CUDA 11.0");
    sandbox.fails("warpcc check /bin/sh --gpu H100").stderr_has("no NVIDIA device code");
}

#[test]
fn several_drivers_and_a_named_matrix_make_a_grid() {
    let sandbox = Sandbox::new();
    sandbox.write("build/k.cu", "__global__ void k() {}");
    sandbox.cmd("nvcc -arch=sm_80 -c k.cu").in_dir("build").ok();
    let support = "\u{feff}[release]\r\ngpus = ['A100', 'B300']\r\ndrivers = ['580', '12.8']\r\n";
    sandbox.write("warpcc-support.toml", support);
    let grid = sandbox.cmd("warpcc check k.o --matrix release").in_dir("build").fails();
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows: Vec<_> = grid.stdout.lines().map(words).collect();
    assert_eq!(
        rows,
        ["GPU 12.8 (r570) 13.0 (r580)", "sm_80 fails machine code", "sm_103 - compiles PTX"]
    );
    grid.stderr_has("sm_80 with driver 12.8").stderr_lacks("sm_103");

    sandbox.ok("warpcc check build/k.o --gpu A100,H100 --driver 13.0,13.1 --driver 595");
    sandbox.fails("warpcc check build/k.o --gpu B300 --driver 12.2,12.4").stderr_has("12.9");
    sandbox.fails("warpcc check build/k.o --matrix geforce").stderr_has("fail on sm_75");
    sandbox.fails("warpcc check build/k.o --matrix nightly").stderr_has("geforce, release");
    sandbox.write("warpcc-support.toml", "[release]\ngpu = 1");
    sandbox.fails("warpcc check build/k.o --matrix release").stderr_has("unknown field `gpu`");
}
