//! ccache and sccache in the same command line.

use warpcc_testkit::{Sandbox, tools};

use super::project::with_shims;

const NVCC_FLAGS: &str = "-arch=sm_80 -c k.cu -o k.o";
const CLANG_FLAGS: &str = "--offload-arch=sm_80 -x cuda -c k.cu -o k.o";

/// Compiles, edits one side, compiles, edits the other, compiles.
#[track_caller]
fn sees_both_sides(sandbox: &Sandbox, compiler: &str, flags: &str) {
    for (host, device) in [(1001, 2001), (1002, 2001), (1002, 2002)] {
        let source = format!(
            "#ifndef __CUDA_ARCH__\nint host{host};\n#endif\n\
             __global__ void k(int* p) {{\n#ifdef __CUDA_ARCH__\n*p = {device};\n#endif\n}}\n"
        );
        sandbox.write("k.cu", source);
        sandbox.ok(&format!("{compiler} {flags}")).stderr_lacks("warpcc: ");
        sandbox.ok("nm k.o").stdout_has(&format!("host{host}"));
        let code = sandbox.cuobjdump("--dump-sass", "k.o");
        assert!(code.contains(&format!("{device:#x}")), "{compiler}: no {device} in {code}");
    }
}

fn sandbox() -> Sandbox {
    let mut sandbox = with_shims(&tools::cuda_13_0());
    sandbox.set_env("WARPCC_TOOLKIT", tools::cuda_13_0());
    sandbox.set_env("NVCC", tools::program("nvcc"));
    sandbox
}

#[test]
fn ccache_in_front() {
    let sandbox = sandbox();
    for compiler in ["ccache $SHIMS/nvcc", "ccache $WARPCC nvcc", "ccache $WARPCC $NVCC"] {
        sees_both_sides(&sandbox, compiler, NVCC_FLAGS);
    }
    sees_both_sides(&sandbox, "ccache $SHIMS/clang++", CLANG_FLAGS);
    let line = format!("ccache $SHIMS/clang++ {CLANG_FLAGS}");
    sandbox.cmd(&line).env("WARPCC_FLAGS", "--cuda-include-ptx=all").ok();
    assert_eq!(sandbox.images("k.o"), ["ptx sm_80", "sass sm_80"]);
    sandbox.ok("ccache $SHIMS/nvcc -E k.cu").stdout_has("2002");
}

#[test]
fn ccache_is_refused_where_it_would_keep_the_result() {
    let mut sandbox = sandbox();
    sandbox.write("k.cu", "__global__ void k() {}\n");
    sandbox.set_env("WARPCC", tools::warpcc());
    let script = sandbox.script("launcher", "\"$WARPCC\" \"$@\"; exit $?");
    for prefix in [tools::warpcc(), script] {
        let compile = sandbox.cmd(&format!("ccache $NVCC {NVCC_FLAGS}"));
        compile.env("CCACHE_PREFIX", prefix).fails().stderr_has("ccache's prefix_command");
    }
    assert!(!sandbox.exists("k.o"));
}

#[test]
fn a_cache_behind_warpcc_is_left_out() {
    let mut sandbox = sandbox();
    sandbox.ok("mkdir masquerade");
    sandbox.cmd("ln -s").arg(tools::program("ccache")).arg("masquerade/nvcc").ok();
    sandbox.prepend_path(sandbox.var("SHIMS")).prepend_path("masquerade");
    for compiler in ["warpcc ccache nvcc", "warpcc sccache $NVCC", "warpcc masquerade/nvcc"] {
        sees_both_sides(&sandbox, compiler, NVCC_FLAGS);
    }
    assert!(!sandbox.var("XDG_CACHE_HOME").join("ccache").exists());
    sees_both_sides(&sandbox, "nvcc", NVCC_FLAGS);
}

/// An sccache server on a socket of the sandbox's own.
struct Server<'a>(&'a Sandbox);

impl Drop for Server<'_> {
    fn drop(&mut self) {
        self.0.cmd("sccache --stop-server").run();
    }
}

#[test]
fn sccache_in_front() {
    let sandbox = sandbox();
    sandbox.ok("sccache --start-server");
    let _server = Server(&sandbox);
    for compiler in ["sccache $SHIMS/nvcc", "sccache $WARPCC nvcc"] {
        sees_both_sides(&sandbox, compiler, NVCC_FLAGS);
    }
    sees_both_sides(&sandbox, "sccache $SHIMS/clang++", CLANG_FLAGS);
    let line = format!("sccache $SHIMS/nvcc {NVCC_FLAGS}");
    let with_control = sandbox.cmd(&line).env("WARPCC_FLAGS", "--no-cuda-include-ptx=all");
    with_control.fails().stderr_has("cannot be used behind sccache");
}
