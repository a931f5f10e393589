//! Declarations that nothing names still act on the program, and edits redo only what they reach.

use warpcc_testkit::Sandbox;

const COMPILE: &str = "nvcc -isystem lib -c k.cu";

#[test]
fn what_unused_library_code_instantiates_is_in_the_object() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "lib/lib.h",
        "template <int N> __global__ void mark(int* p) { *p = N; }
        inline void never_called() { mark<5><<<1, 1>>>(nullptr); }\n",
    );
    sandbox.write("k.cu", "#include <lib.h>\nint external;\n");
    sandbox.ok(&format!("{COMPILE} -o bare.o"));
    sandbox.ok(&format!("warpcc {COMPILE}"));
    sandbox.assert_same_code("bare.o", "k.o");
    assert!(sandbox.cuobjdump("-symbols", "k.o").contains("markILi5E"));

    sandbox.write("lib/lib.h", "inline int never_called() { return undeclared; }\n");
    let bare = sandbox.fails(COMPILE);
    let ours = sandbox.fails(&format!("warpcc {COMPILE}"));
    assert_eq!((bare.status, bare.stderr), (ours.status, ours.stderr));
}

#[test]
fn an_edit_to_a_kernels_body_skips_the_host_compile() {
    let sandbox = Sandbox::new();
    let source = "__global__ void k(int* p) { *p = 101; }\nvoid run() { k<<<1, 1>>>(0); }\n";
    sandbox.write("k.cu", source);
    sandbox.ok(&format!("warpcc {COMPILE}"));
    sandbox.write("k.cu", source.replace("101", "202"));
    sandbox
        .ok(&format!("warpcc {COMPILE} --explain"))
        .stderr_has("cicc sm_75 k.cu: ran")
        .stderr_has("host compile k.cu: cached");
    sandbox.ok(&format!("{COMPILE} -o bare.o"));
    sandbox.assert_same_code("bare.o", "k.o");
}
