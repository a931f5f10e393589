//! Builds the library that is preloaded into compilers.

use std::env;
use std::path::PathBuf;

const SOURCE: &str = "src/sys/preload.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("preload.so");
    let mut build = cc::Build::new();
    // On arm64, atomics would otherwise be calls into libgcc.
    build.opt_level(2).debug(false).flag_if_supported("-mno-outline-atomics");
    let mut compiler = build.get_compiler().to_command();
    // It names no C library, so it fits whichever one the compiler has.
    compiler.args(["-shared", "-fPIC", "-nostdlib", "-s", "-fno-sanitize=all", "-fno-lto"]);
    compiler.args(["-fno-builtin", "-fno-stack-protector", "-U_FORTIFY_SOURCE", SOURCE, "-o"]);
    let status = compiler.arg(library).status().expect("a C compiler is needed");
    assert!(status.success(), "cannot build {SOURCE}");
}
