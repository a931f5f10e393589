//! A second server, with a queue, an instance name and platform properties.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use warpcc_testkit::servers::BuildGrid;

use crate::bot::Bot;
use crate::support::*;

#[test]
fn buildgrid_queues_runs_caches_and_cancels() {
    let grid = BuildGrid::start();
    let project = || {
        let mut sandbox = project(&grid.url());
        sandbox.set_env("WARPCC_REMOTE_PLATFORM", "OSFamily=linux").set_env("WARPCC_CACHE", "off");
        sandbox
    };

    // No worker has joined, so the queue is endless.
    let sandbox = project();
    let ran = sandbox.cmd(&assemble(&sandbox, 0)).env("WARPCC_REMOTE_PATIENCE", "1").ok();
    assert_eq!(warnings(&ran.stderr_has("a step was queued for over 1 s")), 1);
    assert_assembled(&sandbox, 0);

    // Its first lease is this step's, since the last was cancelled.
    let (sandbox, mut bot) = (project(), Bot::join(&grid));
    let start = |number| {
        let mut command = sandbox.cmd(&assemble(&sandbox, number)).into_command();
        command.stderr(Stdio::piped()).spawn().unwrap()
    };
    let compile = start(1);
    wait_until(|| bot.has_lease());
    bot.run_lease();
    assert!(!bot.has_lease());
    let said = String::from_utf8(compile.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains(THERE) && !said.contains("warning"), "{said}");
    assert_assembled(&sandbox, 1);
    sandbox.ok(&assemble(&sandbox, 1)).stderr_has("from the cluster's cache");

    let mut compile = start(2);
    wait_until(|| bot.has_lease());
    kill_process(Pid::from_child(&compile), Signal::INT).unwrap();
    compile.wait().unwrap();
    wait_until(|| !bot.has_lease());

    let refused = sandbox.cmd(&assemble(&sandbox, 3)).env("WARPCC_REMOTE_PLATFORM", "no-such=1");
    assert_eq!(warnings(&refused.ok().stderr_has("no-such")), 1);
}
