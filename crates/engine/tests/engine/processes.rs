//! Signals, daemons, and many processes on one cache.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use warpcc_action::{Action, Caching, Error, Graph, Outcome};
use warpcc_engine::Engine;

use crate::support::*;

/// Runs each line of `SCRIPTS` as an action that may write `%0`, `%1`... The last goes to `RESULT`.
#[test]
#[ignore = "the main function of the processes that other tests start"]
fn child() {
    let Some(root) = env::var_os("SITE") else { return };
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let mut settings = settings(root.as_ref());
    settings
        .env
        .extend(env::vars_os().filter(|(name, _)| name == "WARPCC_IN_JOB" || name == "MAKEFLAGS"));
    settings.memory = number("MEMORY").or(settings.memory);
    settings.jobs = number("JOBS").map(|actions| actions as usize).or(settings.jobs);
    settings.trace = Some(Path::new(&root).join("trace"));
    settings.cache.as_mut().unwrap().max_size = number("SIZE").unwrap_or(1 << 30);
    let caching = if env::var_os("NEVER").is_some() { Caching::Never } else { Caching::Observed };
    let mut actions: Vec<Action> = Vec::new();
    for text in env::var("SCRIPTS").unwrap().lines() {
        let inputs = (0..actions.len()).filter(|input| text.contains(&format!("%{input}")));
        let inputs = inputs.map(|input| work(&input.to_string())).collect();
        actions.push(Action {
            caching,
            inputs,
            ..script(text, &[], &[&actions.len().to_string()])
        });
    }
    let last = work(&(actions.len() - 1).to_string());
    let mut engine = Engine::new(settings);
    match engine.run(&Graph { actions }, &mut |_| {}) {
        Err(Error::Interrupted(signal)) => {
            drop(engine);
            std::process::exit(128 + signal);
        }
        report => {
            report
                .unwrap()
                .iter()
                .for_each(|action| assert_eq!(action.outcome, Outcome::Succeeded));
        }
    }
    engine.publish(&Vec::from_iter(env::var_os("RESULT").map(|to| (last, to.into())))).unwrap();
}

/// The state letter of the process whose number an action wrote to `pid`. `Z` if it is gone.
fn state(site: &Site) -> char {
    eventually(|| site.read("pid").ends_with('\n'));
    let stat = site.read(&format!("/proc/{}/stat", site.read("pid").trim()));
    stat.rsplit_once(") ").map_or('Z', |(_, rest)| rest.chars().next().unwrap())
}

#[test]
fn a_signal_stops_every_descendant_and_leaves_no_file() {
    for signal in [
        Signal::TERM,
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::USR1,
        Signal::ALARM,
        Signal::XCPU,
        Signal::ABORT,
    ] {
        let site = Site::new();
        let mut command = site.child_command(&["sh -c 'echo $$ >pid; exec sleep 600'; :"]);
        // SAFETY: only a system call. A test runner in the background ignores some of these signals.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal.as_raw(), libc::SIG_DFL);
                Ok(())
            })
        };
        let mut build = command.spawn().unwrap();
        assert_ne!(state(&site), 'Z');
        kill_process(Pid::from_child(&build), signal).unwrap();
        assert_eq!(build.wait().unwrap().code(), Some(128 + signal.as_raw()));
        eventually(|| state(&site) == 'Z');
        assert!(children(&site.settings.temp_dir).is_empty());
    }
}

#[test]
fn children_are_suspended_and_killed_with_the_engine_and_its_folder_is_swept() {
    let site = Site::new();
    let mut command = site.child_command(&["echo $$ >pid; exec sleep 600"]);
    let mut build = command.process_group(0).spawn().unwrap();
    assert_ne!(state(&site), 'Z');
    site.build(&[uncached(":")]);
    kill_process_group(Pid::from_child(&build), Signal::STOP).unwrap();
    eventually(|| matches!(state(&site), 't' | 'T' | 'D'));
    build.kill().unwrap();
    build.wait().unwrap();
    eventually(|| state(&site) == 'Z');
    assert_eq!(children(&site.settings.temp_dir).len(), 1);
    site.build(&[uncached(":")]);
    assert!(children(&site.settings.temp_dir).is_empty());
}

#[test]
fn a_daemon_that_an_action_starts_outlives_the_engine() {
    let daemon =
        "sh -c 'echo $$ >pid; until [ -e go ]; do sleep .05 || exit; done; cat go >answer' &";
    for (start, then) in [("", ":"), ("setsid", ":"), ("setsid", "exec sleep 600")] {
        let site = Site::new();
        let action =
            format!("{start} {daemon} until [ -s pid ]; do sleep .02; done; touch up; {then}");
        let mut build = site.spawn(&[&action], &[]);
        if then != ":" {
            eventually(|| site.path("up").exists());
            build.kill().unwrap();
            build.wait().unwrap();
        }
        assert_eq!(build.wait().unwrap().success(), then == ":");
        site.write("next", "alive");
        std::fs::rename(site.path("next"), site.path("go")).unwrap();
        eventually(|| site.read("answer") == "alive");
    }
}

#[test]
fn processes_that_want_the_same_result_make_it_once() {
    let site = Site::new();
    let builds = [(); 6].map(|()| site.spawn(&["sleep .5; echo >%0"], &[]));
    assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
    let stage = site.disk().stats().unwrap().stages["tool"];
    assert_eq!((stage.misses, stage.hits), (1, 5));
    let events: Vec<serde_json::Value> = serde_json::from_str(&site.read("../trace")).unwrap();
    assert_eq!(events.len(), 6);
}

#[test]
fn thirty_two_builds_on_a_small_cache_survive_some_being_killed() {
    let site = Site::new();
    site.write("a.c", "int value(void) { return VALUE; }\n");
    for value in 0..8 {
        site.build(&[uncached(&format!("gcc -DVALUE={value} -c a.c -o expected{value}"))]);
    }
    let start = |number: usize| {
        let first = format!("gcc -DVALUE={} -S a.c -o %0", number % 8);
        let result = format!("result{number}");
        site.spawn(&[&first, "as %0 -o %1"], &[("SIZE", "100000"), ("RESULT", &result)])
    };
    let object = |name: String| std::fs::read(site.path(&name)).ok();
    let is_right =
        |number| object(format!("result{number}")) == object(format!("expected{}", number % 8));
    let mut builds: Vec<_> = (0..32).map(start).collect();
    for build in builds.iter_mut().rev().step_by(3) {
        build.kill().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(15));
    }
    for (number, build) in builds.iter_mut().enumerate() {
        let status = build.wait().unwrap();
        let gave_nothing = status.code().is_none() && object(format!("result{number}")).is_none();
        assert!(gave_nothing || (is_right(number) && status.code().is_none_or(|code| code == 0)));
    }
    let hits = || site.disk().stats().unwrap().stages["tool"].hits;
    assert!(start(32).wait().unwrap().success());
    let before = hits();
    assert!(start(40).wait().unwrap().success() && is_right(32) && is_right(40));
    assert_eq!(hits(), before + 2);
}
