//! Order, failures and outputs.

use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use warpcc_action::{Action, Caching, Failure, Outcome};

use crate::support::*;

#[test]
fn actions_wait_for_writers_and_for_earlier_readers() {
    let site = Site::new();
    let actions = [
        script("sleep .1; echo one >%d/a", &[], &["d/a"]),
        script("sleep .1; cat %d/a >%b", &["d/a"], &["b"]),
        script("echo two >%d/a", &[], &["d/a"]),
        script("cat %b %d/a >%out", &["b", "d/a"], &["out"]),
    ];
    assert_eq!(site.build(&actions).1, "one\ntwo\n");
    assert_eq!(site.build(&actions), (vec!["hit".into(); 4], "one\ntwo\n".into()));
    assert!(children(&site.settings.temp_dir).is_empty());
}

#[test]
fn the_longest_path_goes_first_by_weight_and_then_by_memory_of_the_last_run() {
    let mut site = Site::new();
    site.settings.jobs = Some(1);
    let action =
        |variant: &str, text, weight| Action { variant: variant.into(), weight, ..uncached(text) };
    let actions = [action("a", "echo a >>log; sleep 1", 1), action("b", "echo b >>log", 50)];
    site.build(&actions);
    site.build(&actions);
    assert_eq!(site.read("log"), "b\na\na\nb\n");
}

#[test]
fn a_failure_stops_later_actions_and_lets_earlier_ones_finish() {
    let site = Site::new();
    let failing = Action { outputs: vec!["half".into()], ..uncached("touch half failed; exit 4") };
    let earlier = uncached("until [ -e failed ]; do sleep .02; done; sleep .2; exit 3");
    let reports = site.run(&[earlier, failing, uncached("sleep 600")]);
    let outcomes: Vec<_> = reports.into_iter().map(|report| report.outcome).collect();
    let failed = |status| Outcome::Failed(Failure::Status(status));
    assert_eq!(outcomes, [failed(3), failed(4), Outcome::Skipped]);
    assert!(!site.path("half").exists());
}

#[test]
fn a_missing_program_is_named() {
    let reports = Site::new().run(&[command("no-such-tool", &[], Caching::Observed)]);
    let Outcome::Failed(Failure::Message(message)) = &reports[0].outcome else { panic!() };
    assert!(message.starts_with("cannot run no-such-tool: No such file"), "{message}");
}

#[test]
fn the_work_folder_is_private_and_never_shows() {
    let site = Site::new();
    let action = script(
        "stat -c 'mode '$(printf '\\45')a $TMPDIR; echo %x >&2; echo %y >%out",
        &[],
        &["out"],
    );
    let mut engine = site.engine();
    let reports = run(&mut engine, &[Action { scrubbed: vec![work("out")], ..action }]);
    assert_eq!(reports[0].printed.stdout, b"mode 700\n");
    assert_eq!(reports[0].printed.stderr, b"/warpcc-work/x\n");
    assert_eq!(engine.read(&work("out")).unwrap().unwrap(), b"/warpcc-work/y\n");
}

#[test]
fn a_barrier_sees_and_may_change_files_that_nobody_declared() {
    let site = Site::new();
    let barrier = Action { barrier: true, ..uncached("cat %side word >>%a") };
    let actions = [
        script("echo a >%a; echo side >%side", &[], &["a"]),
        barrier,
        script("cp %a %out", &["a"], &["out"]),
    ];
    for (word, first) in [("1", "first build"), ("2", "hit"), ("1", "hit")] {
        site.write("word", word);
        let (reasons, out) = site.build(&actions);
        assert_eq!((&*reasons[0], out), (first, format!("a\nside\n{word}")));
    }
}

#[test]
fn publishing_replaces_files_and_writes_through_everything_else() {
    let site = Site::new();
    site.build(&[uncached("mkfifo pipe; echo old >target")]);
    site.link("link", "target");
    for _miss_then_hit in 0..2 {
        let mut engine = site.engine();
        run(&mut engine, &[script("echo new >%out; chmod +x %out", &[], &["out", "unwritten"])]);
        let pipe = site.path("pipe");
        let reader = std::thread::spawn(|| fs::read_to_string(pipe).unwrap());
        let files = [("out", "tool"), ("out", "link"), ("out", "pipe"), ("unwritten", "none")];
        engine.publish(&files.map(|(from, to)| (work(from), to.into()))).unwrap();
        assert_eq!([reader.join().unwrap(), site.read("target"), site.read("tool")], ["new\n"; 3]);
        assert!(site.path("tool").metadata().unwrap().permissions().mode() & 0o100 != 0);
        assert!(site.path("pipe").metadata().unwrap().file_type().is_fifo());
        assert!(site.path("link").is_symlink() && !site.path("none").exists());
    }
}

#[test]
fn a_full_disk_publishes_nothing() {
    let site = Site::new();
    let mut engine = site.engine();
    run(&mut engine, &[script("echo new >%out", &[], &["out"])]);
    let files = ["first", "/dev/full"].map(|to| (work("out"), to.into()));
    let error = engine.publish(&files).unwrap_err().to_string();
    assert!(error.starts_with("cannot write /dev/full: No space left"), "{error}");
    assert!(children(&site.settings.cwd).is_empty());
}

#[test]
fn a_trace_is_whole_json_and_never_replaces_another_file() {
    let mut site = Site::new();
    site.settings.trace = Some(site.path("trace"));
    let actions =
        [Action { subject: "a \"b\".cu".into(), variant: "sm_90".into(), ..script(":", &[], &[]) }];
    site.build(&actions);
    site.build(&actions);
    let events: Vec<serde_json::Value> = serde_json::from_str(&site.read("trace")).unwrap();
    let events: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
    assert_eq!([&events[0]["args"]["cache"], &events[1]["args"]["cache"]], ["miss", "hit"]);
    assert_eq!(events[0]["name"], "tool sm_90");
    assert!(
        events[0]["dur"].as_u64() > Some(0) && events[0]["args"]["peak_memory"].as_u64() > Some(0)
    );
    site.write("trace", "notes");
    assert!(
        site.engine().run(&warpcc_action::Graph { actions: actions.into() }, &mut |_| {}).is_err()
    );
    assert_eq!(site.read("trace"), "notes");
}
