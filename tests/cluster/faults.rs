//! Nothing that a server or a worker does can break a build.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use warpcc_testkit::Sandbox;
use warpcc_testkit::servers::{BuildBox, Mischief, Nginx, Proxy, free_port};

use crate::support::*;

/// It ends with the server.
const HANG: &str =
    "touch started; while [ -e started ] && kill -0 $PPID; do sleep 0.1; done; exit 1";

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.cmd(line).into_command().stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

#[test]
fn a_server_that_is_down_or_silent_gets_one_warning() {
    let server = BuildBox::start();
    let silent = Proxy::start(server.0.port, Mischief::Silence);
    for (port, why, timeout) in [(free_port(), "refused", "60"), (silent.port, "no answer", "0.05")]
    {
        let mut sandbox = project(&format!("grpc://127.0.0.1:{port}"));
        sandbox.set_env("WARPCC_REMOTE_TIMEOUT", timeout);
        let first = sandbox.ok(&assemble(&sandbox, 0)).stderr_has("cannot use the cluster at");
        assert_eq!(warnings(&first.stderr_has(why)), 1);
        assert_eq!(warnings(&sandbox.ok(&assemble(&sandbox, 1))), 0);
        assert_assembled(&sandbox, 0);
        sandbox.fails("warpcc doctor").stdout_has("did not run on the cluster").stdout_has(why);
    }
}

#[test]
fn a_bad_setting_is_named() {
    let sandbox = project("grpc://127.0.0.1:1");
    for (name, value) in [
        ("WARPCC_REMOTE_EXECUTOR", "https://127.0.0.1"),
        ("WARPCC_REMOTE_MODE", "remote"),
        ("WARPCC_REMOTE_PLATFORM", "linux"),
        ("WARPCC_REMOTE_PATIENCE", "-1"),
    ] {
        sandbox.cmd(&assemble(&sandbox, 0)).env(name, value).fails().stderr_has(name);
    }
}

#[test]
fn what_is_evicted_is_sent_again() {
    let server = BuildBox::with_workers(1);
    let mut sandbox = project(&server.url());
    sandbox.set_env("WARPCC_CACHE", "off");
    sandbox.ok(&assemble(&sandbox, 0)).stderr_has(THERE);
    server.evict_blobs();
    assert_eq!(warnings(&sandbox.ok(&assemble(&sandbox, 0)).stderr_has(THERE)), 0);

    // Between the upload and the run.
    server.set_worker("rm bwrap; find data/cas/objects -type f -size +0 -delete; exit 1");
    sandbox.ok(&assemble(&sandbox, 1)).stderr_has(THERE);
    assert_assembled(&sandbox, 1);
}

#[test]
fn a_worker_that_dies_or_cannot_run_the_step_is_tried_again_and_then_left() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    server.set_worker("rm bwrap; kill -KILL $$");
    let ran = sandbox.ok(&assemble(&sandbox, 0)).stderr_has("a step was lost").stderr_has(THERE);
    assert_eq!(warnings(&ran), 1);

    let sandbox = project(&server.url());
    server.set_worker("echo \"libc.so.6: version 'GLIBC_2.99' not found\" >&2; exit 1");
    let ran = sandbox.ok(&assemble(&sandbox, 0)).stderr_has("GLIBC_2.99").stderr_has(BACK);
    assert_eq!(warnings(&ran), 1);
    assert_assembled(&sandbox, 0);
}

#[test]
fn a_worker_that_hangs_is_overtaken() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    server.set_worker(HANG);
    let ran = sandbox.cmd(&assemble(&sandbox, 0)).env("WARPCC_REMOTE_PATIENCE", "0.2").ok();
    assert_eq!(warnings(&ran.stderr_has("for over 0.2 s, so it ran here")), 1);
    assert_assembled(&sandbox, 0);
}

#[test]
fn a_connection_or_a_server_that_goes_mid_step_costs_only_time() {
    let mut server = BuildBox::start();
    let proxy = Proxy::start(server.0.port, Mischief::None);
    let sandbox = project(&format!("grpc://127.0.0.1:{}", proxy.port));
    let wait = "touch started; while [ -e started ]; do sleep 0.05; done";
    server.set_worker(&format!("rm bwrap; {wait}; exec /usr/bin/bwrap \"$@\""));
    let (compile, started) = (start(&sandbox, &assemble(&sandbox, 0)), server.0.path("started"));
    wait_until(|| started.exists());
    proxy.set(Mischief::CutAfter(0));
    std::fs::remove_file(&started).unwrap();
    wait_until(|| proxy.connections() > 1);
    proxy.set(Mischief::None);
    finish(compile);
    assert_assembled(&sandbox, 0);

    let sandbox = project(&server.url());
    server.set_worker(HANG);
    let compile = start(&sandbox, &assemble(&sandbox, 1));
    wait_until(|| started.exists());
    server.0.stop();
    let said = finish(compile);
    assert!(said.contains(BACK) && said.matches("warning").count() == 1, "{said}");
    assert_assembled(&sandbox, 1);
}

#[test]
fn ctrl_c_ends_the_step_on_its_worker() {
    let server = BuildBox::start();
    let sandbox = project(&server.url());
    server.set_worker(&format!("echo $$ > pid; {HANG}"));
    let mut compile = start(&sandbox, &assemble(&sandbox, 0));
    wait_until(|| server.0.path("started").exists());
    kill_process(Pid::from_child(&compile), Signal::INT).unwrap();
    assert_eq!(compile.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    let pid = std::fs::read_to_string(server.0.path("pid")).unwrap();
    let status = format!("/proc/{}/cmdline", pid.trim());
    wait_until(|| std::fs::read(&status).unwrap_or_default().is_empty());
    assert!(!sandbox.exists("k0.cubin") && sandbox.list(sandbox.var("TMPDIR")).is_empty());
}

#[test]
fn workers_need_a_namespace_or_a_root_of_their_own() {
    let server = BuildBox::start();
    // Finds the input root among the runner's arguments.
    let input_root = "while [ \"$1\" != --bind ] || [ \"$3\" != / ]; do shift; done";
    let confined = "--unshare-user --disable-userns --cap-drop ALL --proc /proc --dev /dev";
    let in_folder = "--ro-bind /usr /usr --bind \"$2\" /build --chdir /build";
    let own_libc = "--ro-bind /bin/sh /lib/own/libc.so.6 --ro-bind /bin/sh /etc/ld.so.cache";
    for (number, (sandboxing, outcome)) in [
        (format!("--unshare-user --uid 7 --proc /proc --dev /dev {in_folder}"), THERE),
        (format!("--bind \"$2\" / --tmpfs /tmp {confined} --chdir /"), THERE),
        (format!("--bind \"$2\" / {own_libc} {confined} --chdir /"), THERE),
        (format!("{confined} {in_folder}"), "a worker must allow user namespaces"),
    ]
    .into_iter()
    .enumerate()
    {
        let sandbox = project(&server.url());
        let run = format!("exec /usr/bin/bwrap {sandboxing} ./warpcc cluster work");
        server.set_worker(&format!("{input_root}; {run}"));
        sandbox.ok(&assemble(&sandbox, number)).stderr_has(outcome);
        assert_assembled(&sandbox, number);
    }
}

#[test]
fn doctor_runs_an_action_with_tls_and_a_key() {
    let server = BuildBox::start();
    let hosted = Nginx::start_before_grpc(server.0.port);
    let mut sandbox = project(&format!("grpcs://localhost:{}", hosted.0.port));
    sandbox.set_env("SSL_CERT_FILE", hosted.0.path("cert.pem"));
    sandbox.fails("warpcc doctor").stdout_has("did not run on the cluster");
    sandbox.set_env("WARPCC_REMOTE_HEADERS", format!("x-api-key={}", Nginx::TOKEN));
    sandbox.ok("warpcc doctor").stdout_has("a small action ran on the cluster");
}
