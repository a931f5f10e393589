//! A project that sends its steps to a server.

use std::time::{Duration, Instant};

use warpcc_testkit::{Ran, Sandbox};

pub const THERE: &str = "; on the cluster";
pub const BACK: &str = "not on the cluster";
pub const CLANG: &str = "clang++-22 -Wno-unknown-cuda-version --offload-arch=sm_80";
/// The cheapest step that can go. Each number makes another action of it.
const ASSEMBLE: &str = "warpcc nvcc --explain -arch=sm_80 -cubin kNUMBER.ptx";

pub fn project(url: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let budget = sandbox.path("../budget");
    sandbox.set_env("WARPCC_BUDGET_DIR", budget).set_env("WARPCC_REMOTE_EXECUTOR", url);
    sandbox.set_env("WARPCC_REMOTE_MODE", "prefer-remote").set_env("WARPCC_REMOTE_TIMEOUT", "60");
    sandbox
}

/// Writes a PTX file, and gives the command that assembles it.
pub fn assemble(sandbox: &Sandbox, number: usize) -> String {
    let header = ".version 7.0\n.target sm_80\n.address_size 64";
    let ptx = format!("{header}\n.visible .entry k{number}() {{ ret; }}\n");
    sandbox.write(format!("k{number}.ptx"), ptx);
    ASSEMBLE.replace("NUMBER", &number.to_string())
}

/// The cubin of [`assemble`] is the bare compiler's.
#[track_caller]
pub fn assert_assembled(sandbox: &Sandbox, number: usize) {
    sandbox.ok(&format!("nvcc -arch=sm_80 -cubin k{number}.ptx -o bare.cubin"));
    assert!(sandbox.bytes("bare.cubin") == sandbox.bytes(format!("k{number}.cubin")));
}

/// Runs a compile at home and then with the cluster, and expects the same of both.
#[track_caller]
pub fn same_as_home(sandbox: &Sandbox, compile: &str) -> Ran {
    let line = format!("warpcc {compile} -o out");
    let home = sandbox.cmd(&line).env_remove("WARPCC_REMOTE_EXECUTOR").env("WARPCC_CACHE", "off");
    let take = || {
        std::fs::read(sandbox.path("out")).ok().zip(std::fs::remove_file(sandbox.path("out")).ok())
    };
    let (home, expected) = (home.run(), take());
    let there = sandbox.cmd(&line).arg("--explain").run();
    assert!(take() == expected, "the output differs\n{there}");
    let messages = |ran: &Ran| {
        let lines = ran
            .stderr
            .lines()
            .filter(|line| !line.starts_with("warpcc: ") || line.contains("warning"));
        (ran.status, ran.stdout.clone(), lines.map(String::from).collect::<Vec<_>>())
    };
    assert_eq!(messages(&there), messages(&home));
    there
}

/// These stages ran on a worker, and none came back.
#[track_caller]
pub fn assert_sent(ran: Ran, stages: &[&str]) -> Ran {
    for stage in stages {
        let lines =
            ran.stderr.lines().filter(|line| line.starts_with(&format!("warpcc: {stage} ")));
        let lines: Vec<_> = lines.filter(|line| line.contains(": ran")).collect();
        let is_sent = |line: &&str| line.contains(THERE) || line.contains("the cluster's cache");
        assert!(!lines.is_empty() && lines.iter().all(is_sent), "{stage} stayed\n{ran}");
    }
    ran.stderr_lacks(BACK)
}

pub fn warnings(ran: &Ran) -> usize {
    ran.stderr.matches("warning").count()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}
