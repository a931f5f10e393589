//! Sites put scripts round nvcc, clang and the host compiler. The result is the script's.

use warpcc_testkit::{Sandbox, stand_in_runtime, tools};

const SOURCE: &str = "#include <size.h>
__global__ void fill(int* p) { *p = SIZE; }
int main() { fill<<<1, 1>>>(nullptr); }
";
const LEAN: &str = "-Wno-unknown-cuda-version --cuda-path=$CUDA --offload-arch=sm_80 -nocudainc";

fn project() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("RUNTIME", stand_in_runtime()).set_env("CPATH", "user");
    sandbox.write("k.cu", SOURCE);
    sandbox.write("user/size.h", "#define SIZE 1");
    sandbox.write("site/size.h", "#define SIZE 2");
    sandbox
}

/// Returns what `--explain` says of a second compile.
fn assert_like_script(sandbox: &Sandbox, command: &str) -> String {
    let bare = sandbox.ok(&format!("{command} -o bare.o"));
    let ours = sandbox.ok(&format!("warpcc {command} -o ours.o"));
    assert_eq!((bare.stdout, bare.stderr), (ours.stdout, ours.stderr));
    sandbox.assert_same_code("bare.o", "ours.o");
    sandbox.ok(&format!("warpcc {command} -o ours.o --explain")).stderr
}

#[test]
fn a_script_that_becomes_the_compiler_is_seen_through() {
    let sandbox = project();
    let body = "echo site; export CPATH=site TMPDIR=$PWD/site\nexec env \"$CUDA/bin/nvcc\" -objtemp \"$@\"";
    sandbox.script("bin/nvcc", body);
    let said = assert_like_script(&sandbox, "bin/nvcc -c k.cu");
    assert!(said.contains("cached") && !said.contains(": ran"), "{said}");
    assert_eq!(sandbox.list("site"), ["size.h"]);

    sandbox.ok("warpcc bin/nvcc -ptx k.cu --ptx-version=8.0");
    let ptx = sandbox.read("k.ptx");
    assert!(ptx.contains(".version 8.0") && ptx.contains(", 2;"), "{ptx}");

    sandbox.write("lean.cu", "#include <size.h>\n__attribute__((device)) int size = SIZE;\n");
    sandbox.script("bin/clang++", "unset CPATH; exec clang++-22 -Isite \"$@\"");
    assert!(
        assert_like_script(&sandbox, &format!("bin/clang++ {LEAN} -c lean.cu")).contains("cached")
    );
}

#[test]
fn any_other_script_runs_as_it_is() {
    let sandbox = project();
    sandbox.write("lean.cu", "#warning hello\n__attribute__((device)) int size;\n");
    for body in [
        "clang++-22 \"$@\" && echo done",
        "exec clang++-22 \"$@\" 2> log",
        "umask 077; exec clang++-22 \"$@\"",
    ] {
        sandbox.script("bin/clang++", body);
        let said = assert_like_script(&sandbox, &format!("bin/clang++ {LEAN} -c lean.cu"));
        assert!(!said.contains("cached"), "{body}");
    }
    sandbox.script("bin/nvcc", "exit 9");
    assert_eq!(sandbox.fails("warpcc bin/nvcc -c k.cu").status.code(), Some(9));
}

#[test]
fn a_renamed_nvcc_is_still_nvcc() {
    let sandbox = project();
    sandbox.ok("cp -rs $CUDA cuda");
    sandbox.ok("rm cuda/bin/nvcc");
    sandbox.ok("cp $CUDA/bin/nvcc cuda/bin/nvcc.real");
    let launcher = tools::warpcc();
    sandbox.script("cuda/bin/nvcc", &format!("exec '{}' \"$0.real\" \"$@\"", launcher.display()));
    assert!(assert_like_script(&sandbox, "cuda/bin/nvcc -c k.cu").contains("cached"));
    sandbox.ok("nvcc -c k.cu -o bare.o");
    sandbox.assert_same_code("bare.o", "ours.o");
}

#[test]
fn flags_that_the_host_compiler_adds_have_their_effect() {
    let sandbox = project();
    sandbox.script("script/g++", "exec g++ -flto --coverage \"$@\"");
    // This one is the real program, and takes its flags from a file beside it.
    sandbox.write("configured/clang++.cfg", "--coverage -Wno-unused-command-line-argument");
    sandbox.ok("cp /usr/lib/llvm-19/bin/clang configured/clang++");
    sandbox.ok("ln -s /usr/lib/llvm-19/lib lib");
    for compiler in ["script/g++", "configured/clang++", "script/g++"] {
        sandbox.ok("mkdir out");
        sandbox.ok(&format!("warpcc nvcc -ccbin ./{compiler} -c k.cu -o out/k.o"));
        assert_eq!(sandbox.list("out"), ["k.gcno", "k.o"]);
        if compiler == "script/g++" {
            sandbox.ok("script/g++ out/k.o -L$RUNTIME -lcudart");
            sandbox.ok("./a.out").stdout_has("sass:75").stdout_has("launch _Z4fillPi");
            assert!(sandbox.exists("out/k.gcda"));
        }
        sandbox.ok("rm -r out");
    }
}
