//! `WARPCC_ARCHS`: only what the driver would pick, and exactly the full build's.

use warpcc_testkit::{Sandbox, stand_in_runtime};

/// The host side names a kernel that only the last arch has.
const SOURCE: &str = "__global__ void k(int* p) {\n#ifdef __CUDA_ARCH__\n *p = __CUDA_ARCH__;\n#endif\n}\n\
    #if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900\n\
    template <int> __global__ void hopper() {}\nvoid later() { hopper<1><<<1, 1>>>(); }\n#endif\n\
    int main() { k<<<1, 1>>>(nullptr); }";
const NVCC: &str = "nvcc -gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=sm_80 \
    -gencode arch=compute_90,code=[sm_90,compute_90]";
const CLANG: &str = "clang++-22 -O1 --offload-arch=sm_75,sm_80,sm_90 --cuda-include-ptx=sm_90";

fn project(archs: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("k.cu", SOURCE);
    sandbox.set_env("WARPCC_ARCHS", archs);
    sandbox
}

#[test]
fn the_drivers_choice_is_kept_and_comes_from_the_full_builds_cache() {
    for compiler in [NVCC, CLANG] {
        let sandbox = project("");
        let compile = format!("warpcc {compiler} -MD -c k.cu -o k.o");
        sandbox.ok(&compile).stderr_lacks("WARPCC_ARCHS");
        let sass = |options: &str| {
            let listing = sandbox.cuobjdump(&format!("-sass {options}"), "k.o");
            listing.lines().filter(|line| line.contains("/*")).collect::<String>()
        };
        let full = sass("-arch sm_80");
        for (gpus, images) in [
            ("RTX 5090", &["ptx sm_90"][..]),
            ("T4, 9.0", &["sass sm_75", "sass sm_90"]),
            ("sm_70", &["sass sm_90"]),
            ("sm_86", &["sass sm_80"]),
        ] {
            let ran = sandbox.cmd(&compile).arg("--explain").env("WARPCC_ARCHS", gpus).ok();
            assert_eq!(sandbox.images("k.o"), images, "{compiler} for {gpus}");
            let is_heavy =
                |line: &&str| ["device", "ptxas", "preprocess"].iter().any(|it| line.contains(it));
            assert!(
                ran.stderr.lines().filter(is_heavy).all(|line| line.ends_with("cached")),
                "{ran}"
            );
        }
        assert!(!full.is_empty() && sass("") == full);
        assert!(sandbox.read("k.d").contains("cuda_runtime.h"));
    }
}

#[test]
fn a_cold_build_has_the_full_builds_host_code() {
    let sandbox = project("A100");
    sandbox.ok(&format!("{NVCC} -c k.cu -o full.o"));
    sandbox
        .ok(&format!("warpcc {NVCC} -c k.cu -o k.o --explain"))
        .stderr_lacks("sm_75")
        .stderr_lacks("ptxas sm_90");
    let code = |file: &str| sandbox.ok(&format!("objdump -d {file}")).stdout.replace(file, "");
    assert_eq!(code("k.o"), code("full.o"));
}

#[test]
fn device_links_follow_and_a_build_is_told_once() {
    for (compiler, relocatable) in [(NVCC, "-rdc=true"), (CLANG, "-fgpu-rdc")] {
        let sandbox = project("sm_86");
        let runtime = stand_in_runtime().display().to_string();
        sandbox.write("k.cu", "__device__ int f(); __global__ void k(int* p) { *p = f(); }\nint main() { k<<<1, 1>>>(nullptr); }");
        sandbox.write("f.cu", "__device__ int f() { return 1; }");
        let warpcc = format!("{} {compiler} {relocatable}", env!("CARGO_BIN_EXE_warpcc"));
        sandbox.write(
            "Makefile",
            format!("app: k.o f.o\n\t{warpcc} $^ -L{runtime} -o $@\n%.o: %.cu\n\t{warpcc} -c $<\n"),
        );
        for _ in 0..2 {
            let said = sandbox.ok("make -B -j2").stderr;
            assert_eq!(said.matches("not for shipping").count(), 1, "{said}");
        }
        assert!(sandbox.images("app").iter().all(|image| image == "sass sm_80"), "{compiler}");
        sandbox.ok("warpcc check app --gpu sm_86").stdout_has("machine code");
    }
}

#[test]
fn native_asks_the_driver_and_a_bad_name_is_refused() {
    let mut sandbox = project("native");
    let compile = format!("warpcc {CLANG} -c k.cu");
    sandbox.script("bin/nvidia-smi", "echo 8.9; echo 8.9");
    sandbox.prepend_path("bin");
    sandbox.ok(&compile).stderr_has("sm_89");
    assert_eq!(sandbox.images("k.o"), ["sass sm_80"]);
    sandbox
        .cmd(&compile)
        .env("WARPCC_ARCHS", "sm_80,Voodoo")
        .fails()
        .stderr_has("WARPCC_ARCHS")
        .stderr_has("Voodoo");
}

#[test]
fn a_library_with_more_archs_than_its_program_still_links() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("WARPCC_ARCHS", "sm_86");
    sandbox.write("f.cu", "__device__ int f() { return 1; }");
    sandbox.write("k.cu", "__device__ int f(); __global__ void k(int* p) { *p = f(); }");
    let [old, new] = [80, 86].map(|it| format!("-gencode=arch=compute_{it},code=sm_{it}"));
    sandbox.ok(&format!("warpcc nvcc -dc f.cu {old} {new}"));
    sandbox.ok(&format!("warpcc nvcc -dc k.cu {old}"));
    sandbox.ok(&format!("warpcc nvcc -dlink f.o k.o {old} -o linked.o"));
    assert_eq!(sandbox.images("linked.o"), ["sass sm_80"]);
}
