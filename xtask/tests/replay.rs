//! `replay` with real compilers, and scripts in warpcc's place that are faithful or not.

use serde_json::json;
use warpcc_testkit::{Cmd, Sandbox};

fn replay(sandbox: &Sandbox, options: &str) -> Cmd {
    let xtask = shlex::try_quote(env!("CARGO_BIN_EXE_xtask")).unwrap();
    sandbox.cmd(&format!("{xtask} replay build --bare-results kept --warpcc launcher {options}"))
}

#[test]
fn tells_faithful_from_unfaithful_and_leaves_the_build_alone() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a b.cu", "#ifndef N\n#define N 1\n#endif\n__global__ void k(int* p) { *p = N; }");
    sandbox.write("internal.cu", "namespace { __global__ void k() {} }");
    sandbox.write("build/flags.rsp", "-arch=sm_80\r\n-MD -MT a.o -MF a.d -o a.o\r\n");
    let (build, cuda) = (sandbox.path("build"), sandbox.var("CUDA"));
    let cuda_path = format!("--cuda-path={}", cuda.display());
    let entries = json!([
        { "directory": build, "file": "../a b.cu", "command": "ccache nvcc --options-file flags.rsp -c '../a b.cu'" },
        { "directory": build, "file": "../host.cpp", "command": "g++ -c ../host.cpp" },
        { "directory": build, "file": "../internal.cu", "command": "nvcc -c ../internal.cu" },
        { "directory": build, "file": "../internal.cu",
          "arguments": ["clang++-22", cuda_path, "--offload-arch=sm_80", "-fgpu-rdc", "-c", "../internal.cu", "-oi.o"] },
    ]);
    sandbox.write("build/compile_commands.json", entries.to_string());
    sandbox.script("launcher", r#"exec "$@""#);

    replay(&sandbox, "--jobs 2").ok().stdout_has("2 same, 1 same (id pinned)");
    replay(&sandbox, "--filter 'a b' -- -DN=2")
        .fails()
        .stdout_has("1 DIFFERENT")
        .stdout_has(".text._Z1kPi");
    assert_eq!(sandbox.list("build"), ["compile_commands.json", "flags.rsp"]);

    sandbox.script("launcher", r#"case "$*" in *seed*) exec "$@";; *) exec "$@" -DN=2;; esac"#);
    replay(&sandbox, "--filter 'a b'").fails().stdout_has("1 DIFFERENT");

    sandbox.script("launcher", "echo 'k.cu: error: invented'; exit 1");
    sandbox.script("broken/nvcc", "exit 1");
    replay(&sandbox, "--limit 1")
        .env("PATH", sandbox.path("broken"))
        .fails()
        .stdout_has("only warpcc fails")
        .stdout_has(r#"only warpcc prints "k.cu: error: invented""#);
}
