//! Cores, memory and make's tokens.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use warpcc_action::{Failure, Outcome};

use crate::support::*;

const LOGGED: &str = "echo + >>log; sleep .3; echo - >>log";
const ONE_CORE_OF_MEMORY: &[(&str, &str)] = &[("MEMORY", "1"), ("NEVER", "")];

#[test]
fn actions_that_need_three_times_the_budget_stay_inside_it() {
    let site = Site::new();
    site.write(
        "a.c",
        "#include <unistd.h>\nvolatile char block[40 << 20];
        int main() { for (int i = 0; i < sizeof block; i += 4096) block[i] = 1; usleep(400000); }",
    );
    site.build(&[warpcc_action::Action { stage: "set-up".into(), ..uncached("gcc a.c -o hog") }]);
    // Nothing is known of these actions, so the first runs alone and the rest go by its size.
    let action = "echo + >>log; ./hog; echo - >>log";
    let limit = (100 << 20).to_string();
    let builds =
        [(); 4].map(|()| site.spawn(&[action, action], &[("MEMORY", &limit), ("NEVER", "")]));
    assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
    assert_eq!((site.most_at_once(), site.read("log").lines().count()), (2, 16));
}

#[test]
fn processes_share_the_cores() {
    let site = Site::new();
    let cores = std::thread::available_parallelism().unwrap().get();
    let builds: Vec<_> =
        (0..cores + 2).map(|_| site.spawn(&[LOGGED], &[("NEVER", ""), ("JOBS", "1")])).collect();
    assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
    assert!(site.most_at_once() as usize <= cores);
}

#[test]
fn a_last_action_shares_the_cores_rather_than_run_alone() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let most_at_once = |count: usize, limit| {
        let mut site = Site::new();
        site.settings.jobs = limit;
        site.settings.memory = Some(1 << 50);
        site.build(&vec![uncached(LOGGED); count]);
        site.most_at_once() as usize
    };
    assert_eq!(most_at_once(cores + 1, None), if cores > 1 { cores + 1 } else { 1 });
    assert_eq!(most_at_once(cores + 1, Some(cores)), cores);
}

#[test]
fn many_cores_do_not_use_up_the_descriptors() {
    let site = Site::new();
    let mut command = site.child_command(&["sleep .1"; 24]);
    let limit = Rlimit { current: Some(96), maximum: Some(96) };
    // SAFETY: only a system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    assert!(command.env("JOBS", "24").status().unwrap().success());
}

#[test]
fn links_do_not_lead_the_budget_to_other_files() {
    for (link, target) in [("../budget", "project"), ("../budget/shares-2", "../project/shares-2")]
    {
        let site = Site::new();
        site.write("shares-2", "mine");
        std::fs::create_dir_all(site.path(link).parent().unwrap()).unwrap();
        site.link(link, target);
        site.build(&[uncached(":")]);
        assert_eq!(site.read("shares-2"), "mine");
    }
}

#[test]
fn a_killed_or_suspended_process_holds_nobody_up() {
    for signal in [Signal::KILL, Signal::STOP] {
        let site = Site::new();
        let mut holder = site.spawn(&["touch started; exec sleep 600"], ONE_CORE_OF_MEMORY);
        eventually(|| site.path("started").exists());
        let mut waiter = site.spawn(&["touch ran"], ONE_CORE_OF_MEMORY);
        settle();
        assert!(!site.path("ran").exists());
        kill_process(Pid::from_child(&holder), signal).unwrap();
        eventually(|| site.path("ran").exists());
        holder.kill().unwrap();
        assert!(waiter.wait().unwrap().success() && !holder.wait().unwrap().success());
    }
}

#[test]
fn an_action_that_starts_another_engine_does_not_wait_for_itself() {
    for clear in ["", "env -u WARPCC_IN_JOB"] {
        let mut site = Site::new();
        site.settings.memory = Some(1);
        let inner = site.child_command(&["touch ran"]);
        for (name, value) in inner.get_envs().filter_map(|(name, value)| Some((name, value?))) {
            site.settings.env.insert(name.into(), value.into());
        }
        let args: Vec<_> = inner.get_args().map(|arg| arg.to_str().unwrap()).collect();
        site.build(&[uncached(&format!(
            "MEMORY=1 {clear} {:?} {}",
            inner.get_program(),
            args.join(" ")
        ))]);
        assert!(site.path("ran").exists());
    }
}

#[test]
fn a_killed_action_is_tried_once_more_alone() {
    let site = Site::new();
    let victim = format!("[ -e once ] || {{ touch once; kill -9 $$; }}; {LOGGED}");
    site.build(&[uncached(LOGGED), uncached(&victim)]);
    assert_eq!((site.most_at_once(), site.read("log").lines().count()), (1, 4));
    let reports = site.run(&[uncached("echo >>tries; kill -9 $$")]);
    assert_eq!(
        (&reports[0].outcome, &*site.read("tries")),
        (&Outcome::Failed(Failure::Signal(9)), "\n\n")
    );
}

#[test]
fn tokens_limit_the_actions_and_all_come_back() {
    for (style, tokens, interrupt) in
        [("pipe", 0, false), ("pipe", 1, true), ("fifo", 2, false), ("fifo", 1, true)]
    {
        let site = Site::new();
        site.build(&[uncached("mkfifo tokens")]);
        let mut pipe = File::options().read(true).write(true).open(site.path("tokens")).unwrap();
        pipe.write_all(&b"++"[..tokens]).unwrap();
        let inherited = rustix::io::dup(&pipe).unwrap();
        let flags = match style {
            "pipe" => format!("-j --jobserver-auth={0},{0}", inherited.as_raw_fd()),
            _ => format!("-j --jobserver-auth=fifo:{}", site.path("tokens").display()),
        };
        let action = "echo + >>log; until [ -e go ]; do sleep .02; done; echo - >>log";
        let mut build = site.spawn(&[action; 4], &[("MAKEFLAGS", &flags), ("NEVER", "")]);
        eventually(|| site.read("log").lines().count() > tokens);
        settle();
        match interrupt {
            true => kill_process(Pid::from_child(&build), Signal::TERM).unwrap(),
            false => site.write("go", ""),
        }
        assert_eq!(build.wait().unwrap().success(), !interrupt);
        assert_eq!(site.most_at_once() as usize, tokens + 1);
        pipe.write_all(b".").unwrap();
        assert_eq!(pipe.read(&mut [0; 16]).unwrap(), tokens + 1);
    }
}
