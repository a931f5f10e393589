//! Which steps go, and what they take of this machine.

use warpcc_testkit::Sandbox;
use warpcc_testkit::servers::BuildBox;

use crate::support::*;

/// Four passes that skip CUDA's headers.
fn four_archs(sandbox: &Sandbox, value: usize) -> String {
    sandbox.write("k.cu", format!("__attribute__((global)) void k(int* p) {{ *p = {value}; }}\n"));
    format!("warpcc {CLANG},sm_86,sm_89,sm_90 -nocudainc --cuda-device-only --explain -c k.cu")
}

#[test]
fn steps_that_are_away_take_no_core_memory_or_token() {
    let server = BuildBox::with_workers(4);
    let mut sandbox = project(&server.url());
    sandbox.set_env("MAKEFLAGS", "-j1").set_env("WARPCC_JOBS", "1").set_env("WARPCC_MEMORY", "1M");
    // No worker starts until all four have a step.
    let meet = "touch here-$$; while [ $(ls here-* | wc -l) -lt 4 ]; do sleep 0.05; done";
    server.set_worker(&format!("{meet}; exec /usr/bin/bwrap \"$@\""));
    assert_sent(sandbox.ok(&four_archs(&sandbox, 1)), &["clang device", "ptxas"]);
}

#[test]
fn an_idle_core_takes_a_step_and_short_steps_stay() {
    let server = BuildBox::start();
    let mut sandbox = project(&server.url());
    sandbox.set_env("WARPCC_REMOTE_MODE", "hybrid").set_env("WARPCC_JOBS", "1");
    sandbox.ok(&assemble(&sandbox, 0)).stderr_lacks("cluster");

    let passes = |stderr: &str| {
        let lines = stderr.lines().filter(|line| line.contains("clang device"));
        lines.filter(|line| line.contains("the cluster")).count()
    };
    assert_eq!(passes(&sandbox.ok(&four_archs(&sandbox, 1)).stderr), 3);
    // Now their times are known. A busy machine may make one of them look long.
    let mut later = (2..12).map(|value| passes(&sandbox.ok(&four_archs(&sandbox, value)).stderr));
    assert!(later.any(|sent| sent < 3));
}
