//! Full folders, shared folders, missing locks, confined cores and unusual outputs.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::SystemTime;

use warpcc_action::{Action, Caching, Failure, Outcome, Placement};

use crate::support::*;

/// The engine's child process, started by `sh -c LINE` as `"$@"`.
fn child_through(site: &Site, line: &str, scripts: &[&str]) -> Command {
    let inner = site.child_command(scripts);
    let mut command = Command::new("sh");
    command.args(["-c", line, "sh"]).arg(inner.get_program()).args(inner.get_args());
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env_remove("MAKEFLAGS").current_dir(&site.settings.cwd);
    command
}

fn complaint(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(101), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn an_elf_file_that_lacks_its_end_fails_the_action_and_is_not_kept() {
    let site = Site::new();
    site.write("a.c", "int one = 1;");
    site.build(&[uncached("gcc -c a.c")]);
    let length = site.path("a.o").metadata().unwrap().len();
    for kept in [5, 64, length / 2, length - 1] {
        let reports = site.run(&[script(&format!("head -c {kept} a.o >%out"), &[], &["out"])]);
        let Outcome::Failed(Failure::Message(message)) = &reports[0].outcome else { panic!() };
        assert!(message.starts_with("out was cut short"), "{message}");
    }
    assert!(site.cache_files("output").is_empty());
    site.build(&[script("cp a.o %out", &[], &["out"])]);
}

#[test]
fn a_failed_write_that_the_program_ignores_fails_the_action() {
    let site = Site::new();
    let careless = ["trap '' XFSZ; head -c 100001 /dev/zero >%0; true"];
    let full =
        r#"exec unshare -rm sh -c 'mount -t tmpfs -o size=16k none ../tmp && exec "$@"' sh "$@""#;
    for (line, cause) in [(full, "No space left"), (r#"ulimit -f 51; exec "$@""#, "ulimit -f")] {
        let said = complaint(child_through(&site, line, &careless));
        assert!(said.contains(cause), "{said}");
    }
    assert!(site.cache_files("output").is_empty());
}

#[test]
fn a_file_that_ends_with_a_block_is_made_once_more() {
    let site = Site::new();
    let text = "[ -e full ] && head -c 4096 /dev/zero >%out && rm full || echo whole >%out";
    site.write("full", "");
    assert_eq!(site.build(&[script(text, &[], &["out"])]).1, "whole\n");
    site.misses(&script("head -c 4096 /dev/zero >%out", &[], &["out"]), "arguments changed");
}

#[test]
fn another_nodes_work_folder_stays_until_it_is_old() {
    let site = Site::new();
    let theirs = site.settings.temp_dir.join("warpcc-run-0123456789abcdef-3fffff-abcdef");
    fs::create_dir(&theirs).unwrap();
    site.build(&[uncached(":")]);
    File::open(&theirs).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    site.build(&[uncached(":")]);
    assert!(!theirs.exists());
}

#[test]
fn without_locks_the_budget_the_statistics_and_the_trace_hold() {
    let site = Site::new();
    site.write(
        "no-locks.c",
        r#"#include <errno.h>
        #include <fcntl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int flock(int fd, int how) { errno = ENOSYS; return -1; }
        int refuse(int fd, int command, long arg) __asm__("fcntl");
        int refuse(int fd, int command, long arg) {
            if (command == F_OFD_SETLK || command == F_OFD_GETLK) return flock(fd, 0);
            return syscall(SYS_fcntl, fd, command, arg);
        }"#,
    );
    site.build(&[uncached("gcc -D_GNU_SOURCE -shared -fPIC no-locks.c -o no-locks.so")]);
    let line = r#"LD_PRELOAD=$PWD/no-locks.so MEMORY=1 exec "$@" >/dev/null"#;
    let action = "echo + >>log; sleep .1; echo - >>log";
    let builds = [(); 8].map(|()| child_through(&site, line, &[action]).spawn().unwrap());
    assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
    assert_eq!(site.most_at_once(), 1);
    assert_eq!(site.disk().stats().unwrap().stages["tool"].misses, 8);
    let events: Vec<serde_json::Value> = serde_json::from_str(&site.read("../trace")).unwrap();
    assert_eq!(events.len(), 8);
}

#[test]
fn processes_wait_only_for_those_on_their_own_cores() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cores: Vec<_> = (0..1024).filter(|&core| allowed.is_set(core)).collect();
    assert!(cores.len() > 1, "the test needs two cores");
    let meet = "echo + >>log; timeout 60 sh -c 'until [ $(wc -l <log) -gt 1 ]; do sleep .02; done'; echo - >>log";
    let pass = "echo + >>log; sleep .3; echo - >>log";
    for (pair, action, most) in [([0, 1], meet, 2), ([0, 0], pass, 1)] {
        let site = Site::new();
        let builds = pair.map(|index| {
            let line = format!(r#"JOBS=1 NEVER= exec taskset -c {} "$@" >/dev/null"#, cores[index]);
            child_through(&site, &line, &[action]).spawn().unwrap()
        });
        assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
        assert_eq!(site.most_at_once(), most);
    }
}

#[test]
fn outputs_take_a_links_name_or_go_through_it_as_their_program_would() {
    use Placement::{Overwrite, Replace, ReplaceUnlessEmpty};
    for (placement, old, goes_through) in [
        (Overwrite, "a longer text", true),
        (Replace, "", false),
        (ReplaceUnlessEmpty, "old", false),
        (ReplaceUnlessEmpty, "", true),
    ] {
        let site = Site::new();
        site.write("target", old);
        site.write("twin", old);
        site.link("soft", "target");
        fs::hard_link(site.path("twin"), site.path("hard")).unwrap();
        let mut engine = site.engine();
        run(&mut engine, &[Action { placement, ..script("echo new >%out", &[], &["out"]) }]);
        engine.publish(&["soft", "hard"].map(|to| (work("out"), to.into()))).unwrap();
        assert_eq!([site.read("soft"), site.read("hard")], ["new\n"; 2]);
        let other = if goes_through { "new\n" } else { old };
        assert_eq!([site.read("target"), site.read("twin")], [other; 2], "{placement:?}");
    }
}

#[test]
fn an_action_writes_its_own_output_where_that_has_a_second_name() {
    let site = Site::new();
    site.write("source", "new");
    let action = Action {
        outputs: vec!["copy".into()],
        ..command("cp", &["source", "copy"], Caching::Observed)
    };
    site.build(std::slice::from_ref(&action));
    site.write("copy", "old");
    fs::hard_link(site.path("copy"), site.path("twin")).unwrap();
    site.build(&[action]);
    assert_eq!((&*site.read("twin"), site.path("twin").metadata().unwrap().nlink()), ("new", 2));
}

#[test]
fn a_mounted_output_is_written_through_even_in_a_read_only_folder() {
    for folder in ["", "mount -o remount,bind,ro out &&"] {
        let site = Site::new();
        site.write("out/file", "");
        site.write("real", "a longer text");
        let mounts = format!("mount --bind out out && mount --bind real out/file && {folder}");
        let line =
            format!(r#"RESULT=out/file exec unshare -rm sh -c '{mounts} exec "$@"' sh "$@""#);
        let output = child_through(&site, &line, &["echo new >%0"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!((&*site.read("real"), children(&site.path("out")).len()), ("new\n", 1));
    }
}
