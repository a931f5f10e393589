//! Links the C library into the program, so that it loads where glibc is older than it is here.
//!
//! `-C target-feature=+crt-static` would do the same, but needs `--target`, and `cargo install --git`
//! and pip would not see it. So the names that rustc gives the linker are led to the static libraries.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Each shared library that rustc asks for, and what stands in for it.
const STAND_INS: [(&str, &str); 7] = [
    ("c", "-l:libc.a -l:libgcc_eh.a -l:libgcc.a"),
    ("gcc_s", "-l:libgcc_eh.a"),
    ("m", "-l:libm.a"),
    ("dl", "-l:libdl.a"),
    ("rt", "-l:librt.a"),
    ("util", "-l:libutil.a"),
    ("pthread", "-l:libpthread.a"),
];

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=WARPCC_LINK");
    let variable = |name| env::var(name).unwrap_or_default();
    // A cross build has chosen its C library, and its compiler is not the one that is asked below.
    if !variable("TARGET").ends_with("-linux-gnu")
        || variable("TARGET") != variable("HOST")
        || variable("CARGO_CFG_TARGET_FEATURE").contains("crt-static")
        || variable("WARPCC_LINK") == "dynamic"
    {
        return Ok(());
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    for (name, archives) in STAND_INS {
        fs::write(folder.join(format!("lib{name}.so")), format!("GROUP({archives})\n"))?;
    }
    let flags = ["-static-pie".to_owned(), format!("-L{}", folder.display())];

    fs::write(folder.join("probe.c"), "int main(void) { return 0; }\n")?;
    let mut probe = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    probe.current_dir(&folder).args(["-fPIE", "probe.c", "-o", "probe"]).args(&flags);
    probe.arg("-Wl,-Bdynamic").args(STAND_INS.map(|(name, _)| format!("-l{name}")));
    let succeeds = |command: &mut Command| command.output().is_ok_and(|ran| ran.status.success());
    if succeeds(&mut probe) && succeeds(&mut Command::new(folder.join("probe"))) {
        flags.iter().for_each(|flag| println!("cargo::rustc-link-arg-bins={flag}"));
    } else {
        println!(
            "cargo::warning=there is no static glibc, so warpcc will need this machine's or a later one"
        );
    }
    Ok(())
}
