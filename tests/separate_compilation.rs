//! Relocatable device code: a link gives a program whose kernels are all there, or an error.

#[path = "separate_compilation/clang.rs"]
mod clang;
#[path = "separate_compilation/controls.rs"]
mod controls;
#[path = "separate_compilation/inputs.rs"]
mod inputs;
#[path = "separate_compilation/llvm_format.rs"]
mod llvm_format;
#[path = "separate_compilation/nvcc.rs"]
mod nvcc;

use warpcc_testkit::{Ran, Sandbox, stand_in_runtime};

/// Without CUDA's headers, clang does not know the release, and so how kernels are launched.
const BARE: &str = "-nocudainc -nocudalib -w -Xclang -target-sdk-version=12.0";

const PRELUDE: &str = r#"
#ifndef __global__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1) : x(x), y(1), z(1) {} };
extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
extern "C" int cudaLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
#endif
"#;

const CALLER: &str = r#"
__device__ int twice(int);
extern "C" __global__ void caller(int* p) { *p = twice(*p); }
void launch_other();
int main() { caller<<<1, 1>>>(0); launch_other(); return 0; }
"#;

const CALLEE: &str = r#"
__device__ int factor = 2;
__device__ int twice(int x) { return factor * x; }
extern "C" __global__ void other(int* p) { *p = factor; }
void launch_other() { other<<<1, 1>>>(0); }
"#;

/// `a.cu` calls a device function in `b.cu`. `$RUNTIME` is the stand-in runtime's folder.
fn project() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("RUNTIME", stand_in_runtime());
    sandbox.write("a.cu", [PRELUDE, CALLER].concat());
    sandbox.write("b.cu", [PRELUDE, CALLEE].concat());
    sandbox
}

#[track_caller]
fn compile(sandbox: &Sandbox, args: &str) {
    sandbox.ok(&format!("warpcc clang++-22 {BARE} -fgpu-rdc -c {args}")).silent();
}

/// Runs a program of `a.cu` and `b.cu`, whose first fatbin must be described so.
#[track_caller]
fn assert_whole(sandbox: &Sandbox, program: &str, fatbin: &str) -> Ran {
    let ran = sandbox.ok(program).stdout_has(&format!("fatbin {fatbin}\n"));
    ran.stdout_has("variable factor 4").stdout_has("launch caller ").stdout_has("launch other ")
}

#[track_caller]
fn assert_linked_code(sandbox: &Sandbox, file: &str) {
    let code = sandbox.cuobjdump("-symbols", file);
    assert!(["caller", "other", "_Z5twicei"].iter().all(|name| code.contains(name)), "{code}");
    assert!(!code.lines().any(|line| line.contains(" U ") && line.contains("twice")), "{code}");
}
