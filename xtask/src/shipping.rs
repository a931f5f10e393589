//! Checks what users install, which the tests' unoptimised build for this machine does not show.

use std::process::Command;

use warpcc_testkit::Sandbox;

use crate::project::{Result, build_warpcc, run, target_dir, workspace};
use crate::setup;

/// That of RHEL 8 and manylinux_2_28, the oldest systems that CUDA 12 and 13 support.
const OLDEST_GLIBC: [u32; 2] = [2, 28];

pub fn release() -> Result {
    setup::run()?;
    let warpcc = build_warpcc()?;
    let mut sandbox = Sandbox::without_toolkit();
    sandbox.allow_downloads().set_env("RELEASE", &warpcc).set_env("CHECKOUT", workspace());

    let needs = sandbox.ok("readelf --version-info $RELEASE").stdout;
    let versions = needs.split("GLIBC_").skip(1).map(|rest| {
        rest.split(['.', ' ', ')'])
            .map_while(|part| part.parse().ok())
            .take(2)
            .collect::<Vec<u32>>()
    });
    if let Some(newest) = versions.max().filter(|newest| newest[..] > OLDEST_GLIBC[..]) {
        return Err(format!("{} needs glibc {newest:?}", warpcc.display()).into());
    }

    let compile = "$RELEASE nvcc --toolkit=13.0 $CHECKOUT/examples/saxpy.cu -o saxpy";
    sandbox.ok(compile);
    sandbox.ok(&format!("{compile} --explain")).stderr_has("cached");
    sandbox.ok("$RELEASE check saxpy --gpu H100");
    let ran = sandbox.cmd("./saxpy").run();
    // Without a GPU it says so, and fails.
    let lacks_gpu =
        ["CUDA driver", "no CUDA-capable device"].iter().any(|it| ran.stderr.contains(it));
    if !ran.stdout.contains("saxpy: ok") && !lacks_gpu {
        return Err(format!("the example did not run\n{ran}").into());
    }
    Ok(())
}

pub fn arm64() -> Result {
    let rust = setup::arm64()?;
    let mut cargo = Command::new(rust.join("cargo"));
    cargo.args(["build", "--locked", "--quiet", "--target", "aarch64-unknown-linux-gnu"]);
    cargo.arg("--target-dir").arg(target_dir().join("arm64")).current_dir(workspace());
    cargo.env("RUSTC", rust.join("rustc")).envs([
        ("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc"),
        ("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", "cc"),
        // Nothing runs the result.
        ("TARGET_CFLAGS", "-O0"),
    ]);
    run(&mut cargo)
}
