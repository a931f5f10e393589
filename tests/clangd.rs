//! `warpcc clangd`, judged by the real clangd and clang-tidy.

use serde_json::json;
use warpcc_testkit::{Ran, Sandbox};

const KERNEL: &str = r#"
#include <cuda/std/array>
#include <omp.h>
#include <vector>
#include "tile.cuh"
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != EXPECTED_ARCH
#error another arch
#endif
static_assert(sizeof(GREETING) == sizeof("a b") && FROM_HOST_FLAGS == 2 && __cplusplus >= 202002);
static_assert(__CUDACC_VER_MAJOR__ == 13 && (char)-1 > 0);
__global__ void child(int* p) { *p = lane() + cuda::std::array<int, 2>{}[0]; }
__global__ void parent(int* p) { child<<<1, 1>>>(p); }
void launch(std::vector<int>& all, long n) {
  int unused, sizes[] = {n, min(1, 2), (int)max(1.f, rsqrtf(2))};
  parent<<<sizes[0], 1>>>(all.data());
}
"#;

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("src/k.cu", KERNEL);
    sandbox.write("src/host.cpp", "#include <string>\nstd::string name = NAME;");
    sandbox.write("my é/tile.cuh", "inline __device__ int lane() { return threadIdx.x; }");
    sandbox.write("build/includes.rsp", "-I\"../my é\"\r\n-DEXPECTED_ARCH=860\r\n");
    let nvcc = "ccache nvcc -forward-unknown-to-host-compiler --options-file includes.rsp -std=c++20 \
        '-DGREETING=\"a b\"' -Xcompiler=-DFROM_HOST_FLAGS=2,-funsigned-char,-fno-gnu-unique,-Wall,-Werror \
        --generate-code=arch=compute_80,code=[sm_80] -gencode arch=compute_86,code=sm_86 -rdc=true \
        --expt-relaxed-constexpr -Xptxas -v -MD -MF k.d -x cu -c ../src/k.cu -o k.o";
    let gcc = ["g++", "-fconserve-stack", "-DNAME=\"x\"", "-c", "../src/host.cpp", "-o", "host.o"];
    let directory = sandbox.path("build");
    let database = json!([
        { "directory": directory, "file": sandbox.path("build/../src/k.cu"), "command": nvcc },
        { "directory": directory, "file": "../src/host.cpp", "arguments": gcc },
    ]);
    sandbox.write("build/compile_commands.json", database.to_string());
    sandbox
}

fn clangd(sandbox: &Sandbox, file: &str) -> Ran {
    sandbox
        .cmd("clangd-22 --check-locations=false --log=error")
        .arg(format!("--check={file}"))
        .run()
}

#[test]
fn clangd_and_clang_tidy_find_true_errors_only() {
    let sandbox = project();
    let original = sandbox.read("build/compile_commands.json");
    sandbox.ok("warpcc clangd build").stdout_has("2 commands, 1 for CUDA");
    assert_eq!(sandbox.read("build/compile_commands.json"), original);
    assert_eq!(sandbox.list("build"), ["clangd", "compile_commands.json", "includes.rsp"]);
    for file in ["src/k.cu", "src/host.cpp", "my é/tile.cuh"] {
        clangd(&sandbox, file).silent();
    }
    sandbox.ok("clang-tidy-22 -p build/clangd --checks=-*,misc-redundant-expression src/k.cu");

    sandbox.ok("warpcc clangd build --gpu A100").stdout_has("already points");
    clangd(&sandbox, "src/k.cu").stderr_has("another arch");
    sandbox.ok("warpcc clangd build --gpu A100 --host");
    clangd(&sandbox, "src/k.cu").silent();
}

#[test]
fn a_users_configuration_is_left_alone_and_bad_input_is_named() {
    let sandbox = project();
    sandbox.write(".clangd", "Index:\n  Background: Skip\n");
    let advice = sandbox.ok("warpcc clangd build/compile_commands.json").stdout;
    assert_eq!(sandbox.read(".clangd"), "Index:\n  Background: Skip\n");
    sandbox.write(".clangd", sandbox.read(".clangd") + advice.split_once("\n\n").unwrap().1);
    clangd(&sandbox, "src/host.cpp").silent();

    sandbox.fails("warpcc clangd src").stderr_has("CMAKE_EXPORT_COMPILE_COMMANDS");
    std::fs::remove_file(sandbox.path("build/includes.rsp")).unwrap();
    sandbox
        .fails("warpcc clangd build")
        .stderr_has("1 command left untranslated")
        .stderr_has("includes.rsp");
    sandbox.write("build/compile_commands.json", "[{\"file\": 1}]");
    sandbox.fails("warpcc clangd build").stderr_has("cannot read");
}
