//! Command lines that the bare compilers read, however long or new.

use warpcc_testkit::{Sandbox, tools};

const CLANG: &str = "clang++-22 -nocudainc -nocudalib -w --cuda-path=$CUDA --offload-arch=sm_80 -c";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__attribute__((device)) int value = VALUE;");
    sandbox
}

#[test]
fn a_response_file_may_be_longer_than_a_command_line() {
    let sandbox = project();
    let unused = (0..3000).map(|index| format!("'-DX{index}=\"{}\\\\n\"'\n", "x ".repeat(400)));
    sandbox.write("flags", unused.collect::<String>() + "-DVALUE=X7[800]");
    sandbox.ok(&format!("{CLANG} @flags k.cu -o bare.o"));
    sandbox.ok(&format!("warpcc {CLANG} @flags k.cu"));
    sandbox.assert_same_code("bare.o", "k.o");
    sandbox.ok(&format!("warpcc {CLANG} @flags k.cu --explain")).stderr_lacks("ran:");
}

#[test]
fn clang_reads_utf_16_in_either_byte_order() {
    let sandbox = project();
    sandbox.ok(&format!("{CLANG} -DVALUE=40+2 k.cu -o bare.o"));
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let text = "\u{feff}\"-DVALUE=40 + 2\"\r\n-o é𝄞.o".encode_utf16().flat_map(bytes);
        sandbox.write("flags", text.collect::<Vec<u8>>());
        sandbox.ok(&format!("warpcc {CLANG} @flags k.cu"));
        sandbox.assert_same_code("bare.o", "é𝄞.o");
    }
}

#[test]
fn nvcc_says_which_of_its_flags_take_a_value() {
    let mut sandbox = project();
    sandbox.set_env("NEWEST", tools::cuda_newest());
    let plan = |flags: &str| {
        let line = format!("warpcc $NEWEST/bin/nvcc {flags} -c k.cu --print-plan=json");
        sandbox.ok(&line).stdout_has(r#""stage": "cicc""#)
    };
    for flags in
        ["-Xtileiras --version", "--nvprune-options --explain", "-Xarchive -v", "-restrict"]
    {
        assert_eq!(plan(flags).stderr, "", "{flags}");
    }
}
