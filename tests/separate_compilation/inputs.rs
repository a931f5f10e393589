//! What goes into a link is what the linker takes.

use super::*;

const LINK: &str = "warpcc clang++-22 -L$RUNTIME";

#[test]
fn code_that_only_the_linker_finds_is_linked() {
    for (format, fatbin) in [("--offload-new-driver", "sass:80"), ("", "linked sass:80")] {
        let sandbox = project();
        compile(&sandbox, &format!("--offload-arch=sm_80 {format} a.cu b.cu"));
        sandbox.ok("ar rcs libb.a b.o");
        sandbox.ok("ar rcsT libthin.a b.o");
        sandbox.ok("ar rcs 'all (1).a' a.o b.o");
        sandbox.write("decoy.cpp", "void launch_other() {}");
        sandbox.ok("g++ -shared -fPIC decoy.cpp -o libb.so");
        sandbox.write("objects.ld", "INPUT(a.o b.o)");
        sandbox.write("libscript.so", "GROUP(libthin.a)");
        sandbox.write("all.ld", r#"INPUT("all (1).a")"#);
        for inputs in [
            "a.o -L. -Wl,-Bstatic -lb -Wl,-Bdynamic",
            "objects.ld",
            "all.ld -fuse-ld=gold",
            "a.o -L. -lscript",
            "a.o --for-linker=b.o",
        ] {
            sandbox.ok(&format!("{LINK} {inputs}")).silent();
            assert_whole(&sandbox, "./a.out", fatbin);
            assert_linked_code(&sandbox, "a.out");
        }
        if !format.is_empty() {
            let refused = sandbox.fails("warpcc nvcc -L$RUNTIME decoy.cpp -Xlinker all.ld");
            refused.stderr_has("(a.o) holds device code in LLVM's");
            assert!(!sandbox.exists("a.out"));
        }
    }
}

#[test]
fn a_member_that_a_source_does_not_use_is_left_alone() {
    let sandbox = project();
    compile(&sandbox, "--offload-arch=sm_80 -Dmain=entry a.cu");
    compile(&sandbox, "--offload-arch=sm_80 --offload-new-driver b.cu");
    sandbox.write("plain.cpp", "int plain() { return 0; }");
    sandbox.write("main.cpp", "int plain(); int main() { return plain(); }");
    sandbox.ok("g++ -c plain.cpp");
    sandbox.ok("ar rcs libmixed.a a.o plain.o b.o");
    for flags in ["", "-fuse-ld=gold", "-Wl,-t", "-Wl,-v", "-grecord-command-line -g"] {
        let line = format!("clang++-22 {flags} main.cpp libmixed.a");
        let bare = (sandbox.ok(&line), sandbox.bytes("a.out"));
        let ours = (sandbox.ok(&format!("warpcc {line}")), sandbox.bytes("a.out"));
        assert_eq!(bare.0.stdout.lines().count(), ours.0.stdout.lines().count(), "{flags}");
        assert!(bare.1 == ours.1 && bare.0.stderr == ours.0.stderr, "{flags}");
    }
    sandbox.ok("cp main.cpp main.cu");
    sandbox.ok(&format!("{LINK} {BARE} --offload-arch=sm_90 main.cu libmixed.a")).silent();
    sandbox.ok("./a.out").stdout_lacks("kernel");
    sandbox.ok("warpcc nvcc -L$RUNTIME main.cpp libmixed.a").silent();
    sandbox.fails(&format!("{LINK} main.cpp libmixed.a -Wl,--defsym=start=_Z5entryv"));
}

#[test]
fn an_ordinary_link_runs_the_linker_once() {
    let sandbox = project();
    sandbox.script("counted/ld", r#"echo ran >> count; exec /usr/bin/ld "$@""#);
    sandbox.write("k.cu", [PRELUDE, "__global__ void k() {} int main() {}"].concat());
    sandbox.write("main.cpp", "int main() {}");
    compile(&sandbox, "--offload-arch=sm_80 a.cu b.cu");
    for line in [
        format!("{LINK} -Bcounted main.cpp"),
        format!("{LINK} -Bcounted {BARE} --offload-arch=sm_80 k.cu"),
        "warpcc nvcc -L$RUNTIME -Xcompiler -Bcounted a.o b.o".into(),
    ] {
        sandbox.write("count", "");
        sandbox.ok(&line).silent();
        assert_eq!(sandbox.read("count"), "ran\n", "{line}");
    }
}

#[test]
fn a_shared_library_may_leave_its_device_link_to_another() {
    let sandbox = project();
    compile(&sandbox, "--offload-arch=sm_80 -fPIC -Dmain=entry a.cu b.cu");
    sandbox.write("main.cpp", "int entry(); int main() { entry(); }");
    sandbox.ok(&format!("{LINK} -shared b.o -o libb.so")).silent();
    sandbox.ok(&format!("{LINK} -shared a.o -o liba.so")).silent();
    sandbox.ok("warpcc nvcc -Xcompiler -fPIC -dlink a.o b.o -o link.o");
    sandbox.ok(&format!("{LINK} -shared link.o -o liblink.so"));
    for inputs in [
        "./liblink.so ./liba.so ./libb.so",
        "./liba.so ./libb.so ./liblink.so",
        "a.o b.o ./liblink.so",
    ] {
        sandbox.ok(&format!("{LINK} main.cpp {inputs}")).silent();
        assert_whole(&sandbox, "./a.out", "linked sass:80");
    }
    let closed = sandbox.fails(&format!("{LINK} -shared -Wl,-z,defs a.o -o liba.so"));
    closed.stderr_has("Undefined reference to '_Z5twicei'");
}

#[test]
fn a_link_is_silent_under_werror() {
    let sandbox = project();
    let flags = "--offload-arch=sm_80 -fgpu-rdc --offload-new-driver";
    compile(&sandbox, &format!("{flags} a.cu b.cu"));
    sandbox.ok(&format!("{LINK} {flags} -Werror a.o b.o")).silent();
    assert_whole(&sandbox, "./a.out", "sass:80");
}

#[test]
fn a_link_may_be_longer_than_a_command_line() {
    let sandbox = project();
    compile(&sandbox, "--offload-arch=sm_80 a.cu b.cu");
    sandbox.ok("gcc -c -xc /dev/null -o empty.o");
    // 2.4 MB of names, where Linux usually takes 2.
    let folder = vec!["long name".repeat(22); 4].join("/");
    sandbox.write(format!("{folder}/list"), "");
    let mut list = String::from("a.o\n");
    for name in (0..3000).map(|index| format!("{folder}/{index}.o")) {
        std::fs::hard_link(sandbox.path("empty.o"), sandbox.path(&name)).unwrap();
        list += &format!("\"{name}\"\n");
    }
    sandbox.write("list", list + "b.o");
    for line in [format!("{LINK} @list"), "warpcc nvcc -L$RUNTIME -optf list".into()] {
        sandbox.ok(&line).silent();
        assert_whole(&sandbox, "./a.out", "linked sass:80");
        assert_linked_code(&sandbox, "a.out");
    }
}

#[test]
fn a_link_to_bitcode_needs_no_toolkit() {
    let sandbox = Sandbox::without_toolkit();
    sandbox.write("k.c", "__attribute__((nvptx_kernel)) void kern(int* p) { *p = 1; }");
    let clang = "clang-22 --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx70 -w -flto";
    sandbox.ok(&format!("warpcc {clang} -c k.c"));
    for (launcher, output) in [("", "bare"), ("warpcc", "ours")] {
        sandbox.ok(&format!("{launcher} {clang} -Wl,--lto-emit-llvm k.o -o {output}"));
    }
    assert!(sandbox.bytes("bare") == sandbox.bytes("ours"));
}
