//! What makes an action run again, and what does not.

use std::fs::{self, File};
use std::os::unix::net::UnixListener;

use warpcc_action::{Action, Builtin, Caching, Failure, Outcome, Printed, Program};

use crate::support::*;

const FIRST: &str = "first build";

fn project() -> Site {
    let site = Site::new();
    site.write(
        "a.c",
        "#include <value.h>\n#if __has_include(\"sub/extra.h\")\nint extra;\n#endif\n",
    );
    site.write("late/value.h", "int one;\n");
    site.write("inc/other.h", "");
    site
}

#[test]
fn headers_that_change_appear_or_go() {
    let (site, action) = (project(), gcc(&["-E", "-Iinc", "-Ilate"]));
    settle();
    site.misses(&action, FIRST);
    let modified = site.path("late/value.h").metadata().unwrap().modified().unwrap();
    site.write("late/value.h", "int two;\n");
    File::open(site.path("late/value.h")).unwrap().set_modified(modified).unwrap();
    site.misses(&action, "value.h changed");
    site.write("inc/value.h", "int shadow;\n");
    site.misses(&action, "new file inc/value.h");
    site.write("sub/extra.h", "");
    site.misses(&action, "new folder sub");
    fs::remove_file(site.path("inc/value.h")).unwrap();
    site.misses(&action, "inc/value.h is gone");
    site.write("inc/unrelated.h", "");
    site.write("late/value.h", "int two;\n");
    assert_eq!(site.why(&action), "hit");
    site.misses(&gcc(&["-E", "-Ilate"]), "arguments changed");
    assert_eq!(site.why(&action), "hit");
}

#[test]
fn a_header_that_appears_in_a_folder_that_had_stood_still() {
    let site = project();
    let folder = site.path("inc");
    let action = gcc(&["-E", "-I", folder.to_str().unwrap(), "-Ilate"]);
    settle();
    site.misses(&action, FIRST);
    let modified = folder.metadata().unwrap().modified().unwrap();
    site.write("inc/unrelated.h", "");
    assert_eq!(site.why(&action), "hit");
    site.write("inc/value.h", "int shadow;\n");
    File::open(&folder).unwrap().set_modified(modified).unwrap();
    site.misses(&action, &format!("new file {}/value.h", folder.display()));
}

#[test]
fn a_dry_run_needs_its_source_to_exist_and_no_more() {
    let site = project();
    let action = Action { caching: Caching::Probe, ..gcc(&["-###", "-c"]) };
    site.build(std::slice::from_ref(&action));
    site.write("a.c", "int edited;\n");
    assert_eq!(site.why(&action), "hit");
    fs::remove_file(site.path("a.c")).unwrap();
    assert_ne!(reason(&site.run(&[action])[0]), "hit");
}

#[test]
fn a_file_that_only_the_assembler_reads() {
    let (site, action) = (Site::new(), gcc(&["-c"]));
    site.write("a.c", r#"asm(".incbin \"data\"");"#);
    for (data, reason) in [("one", FIRST), ("two", "data changed")] {
        site.write("data", data);
        site.misses(&action, reason);
    }
}

#[test]
fn a_link_repointed_to_the_same_contents() {
    let site = Site::new();
    let folder = site.path("a-long-name-that-gcc-will-shorten");
    let action = gcc(&["-E", "-isystem", folder.to_str().unwrap()]);
    site.write("a.c", "#include <h.h>\n");
    for (target, reason) in [("x", FIRST), ("y", "a-long-name-that-gcc-will-shorten changed")] {
        site.write(&format!("{target}/h.h"), "char *name = __FILE__;\n");
        site.link(folder.to_str().unwrap(), target);
        site.misses(&action, reason);
    }
}

#[test]
fn two_headers_that_become_one_for_pragma_once() {
    let (site, action) = (Site::new(), gcc(&["-E"]));
    site.write("a.c", "#include \"x.h\"\n#include \"y.h\"\n");
    site.write("x.h", "#pragma once\nint i;\n");
    site.write("y.h", "#pragma once\nint i;\n");
    File::open(site.path("y.h")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    site.misses(&action, FIRST);
    fs::remove_file(site.path("y.h")).unwrap();
    fs::hard_link(site.path("x.h"), site.path("y.h")).unwrap();
    site.misses(&action, "y.h became, or stopped being, the same file as another");
}

#[test]
fn the_clock_is_never_cached_in_any_time_zone() {
    let mut site = Site::new();
    site.write("a.c", "char *now = __TIME__;\n");
    for zone in [
        None,
        Some(""),
        Some(":"),
        Some("UTC"),
        Some(":Asia/Tokyo"),
        Some("AAA3BBB,M3.2.0/2,M11.1.0"),
    ] {
        zone.inspect(|zone| site.set("TZ", zone));
        assert_eq!(
            site.build(&[gcc(&["-E"])]).0,
            ["not cached: it uses the date or time"],
            "{zone:?}"
        );
    }
    site.write("a.c", "#define UNUSED __TIME__\n");
    site.why(&gcc(&["-E"]));
    assert_eq!(site.why(&gcc(&["-E"])), "hit");
}

#[test]
fn known_programs_depend_on_listed_variables_and_scripts_on_all() {
    let (mut site, action) = (project(), gcc(&["-E"]));
    let wrapper = script("echo $COLOUR >%out", &[], &["out"]);
    site.set("CPATH", "late");
    site.set("PATH", "/elsewhere:/usr/bin");
    site.misses(&action, FIRST);
    site.misses(&wrapper, FIRST);
    site.set("MAKEFLAGS", "-k");
    assert_eq!(site.why(&wrapper), "hit");
    site.set("COLOUR", "red");
    site.misses(&wrapper, "COLOUR changed");
    site.set("PATH", "/nowhere:/usr/bin");
    assert_eq!(site.why(&action), "hit");
    site.set("CPATH", "inc:late");
    site.misses(&action, "CPATH changed");
    // Only now does gcc search PATH, for the assembler.
    site.misses(&gcc(&["-c"]), "arguments changed");
    site.set("PATH", "/usr/bin");
    assert_eq!(site.why(&gcc(&["-c"])), "hit");
    let other = tempfile::tempdir().unwrap();
    std::fs::copy("/usr/bin/as", other.path().join("as")).unwrap();
    site.set("PATH", other.path().to_str().unwrap());
    site.misses(&gcc(&["-c"]), "PATH changed");
}

#[test]
fn a_spec_file_or_plugin_may_read_any_variable() {
    let mut site = Site::new();
    site.write("a.c", "int value = VALUE;\n");
    site.write("own.specs", "*cpp:\n+ -DVALUE=%:getenv(CHOICE 0)\n");
    site.write("flags", "-specs=own.specs");
    for (flag, reason) in [("-specs=own.specs", FIRST), ("@flags", "arguments changed")] {
        site.set("CHOICE", "1");
        site.misses(&gcc(&["-E", flag]), reason);
        site.set("CHOICE", "2");
        site.misses(&gcc(&["-E", flag]), "CHOICE changed");
    }
}

#[test]
fn tools_behind_links_wrappers_and_interpreters() {
    let site = Site::new();
    let action =
        Action { outputs: vec![work("out")], ..command("./ptxas", &["%out"], Caching::Closed) };
    site.program("wrapper", "#!./shell\nexec ./real \"$1\"\n");
    site.link("ptxas", "wrapper");
    site.link("shell", "/bin/sh");
    for (word, reason) in [("one", FIRST), ("two", "real changed")] {
        site.program("real", &format!("#!/bin/sh\necho {word} >$1\n"));
        site.misses(&action, reason);
    }
    site.link("shell", "/bin/bash");
    site.misses(&action, "shell changed");
    site.link("ptxas", "real");
    site.misses(&action, "ptxas changed");
}

#[test]
fn listings_and_paths_from_other_folders() {
    let (site, action) =
        (project(), script("cd inc; echo * >%out; cat ../late/* >>%out", &[], &["out"]));
    site.misses(&action, FIRST);
    site.write("inc/new.h", "");
    site.misses(&action, "inc changed");
    site.write("late/value.h", "");
    site.misses(&action, "value.h changed");
}

#[test]
fn checkouts_share_only_what_does_not_depend_on_their_path() {
    let mut site = project();
    let named =
        |variant: &str, action| Action { variant: variant.into(), located: false, ..action };
    let actions = [
        gcc(&["-c", "-Ilate"]),
        Action { located: true, variant: "located".into(), ..gcc(&["-c", "-Ilate"]) },
        named("debug", gcc(&["-g", "-c", "-Ilate"])),
        named("real", script("cat $(realpath a.c) >%out", &[], &["out"])),
    ];
    actions.iter().for_each(|action| site.misses(action, FIRST));
    let moved = site.settings.cwd.with_file_name("elsewhere");
    fs::rename(&site.settings.cwd, &moved).unwrap();
    site.settings.cwd = moved;
    let tied = "working folder changed";
    assert_eq!(actions.each_ref().map(|action| site.why(action)), ["hit", FIRST, tied, tied]);
}

#[test]
fn a_file_that_changes_during_the_action() {
    let site = Site::new();
    site.write("value", "old");
    site.write("gate", "");
    let action = script(
        "cat value >%out; touch %read; while [ -e gate ]; do sleep .02; done",
        &[],
        &["out"],
    );
    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| {
                children(&site.settings.temp_dir).iter().any(|work| work.join("read").exists())
            });
            site.write("value", "new");
            fs::remove_file(site.path("gate")).unwrap();
        });
        assert_eq!(
            site.build(std::slice::from_ref(&action)).0,
            ["not cached: value changed while it ran"]
        );
    });
    assert_eq!(site.build(&[action]).1, "new");
}

#[test]
fn effects_that_a_hit_could_not_repeat() {
    let site = Site::new();
    let _server = UnixListener::bind(site.path("socket")).unwrap();
    site.write(
        "a.c",
        "#include <sys/socket.h>\n#include <sys/un.h>\nint main() {
            struct sockaddr_un to = {AF_UNIX, \"socket\"};
            return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&to, sizeof to); }",
    );
    site.build(&[uncached("gcc a.c -o client")]);
    for (text, why) in [
        ("echo >side", "it also writes side"),
        ("./client", "it talks to a server"),
        ("cat /dev/stdin", "it uses /proc/self/fd/0"),
        ("cat %a", "it uses /warpcc-work/a, which it does not declare"),
    ] {
        for _ in 0..2 {
            let mut engine = site.engine();
            run(&mut engine, &[script("echo >%a", &[], &["a"])]);
            let report = &run(&mut engine, &[script(text, &[], &[])])[0];
            assert_eq!(
                (&report.outcome, reason(report)),
                (&Outcome::Succeeded, format!("not cached: {why}"))
            );
        }
    }
}

#[test]
fn a_work_file_that_was_missing_and_is_now_there() {
    let (site, action) = (Site::new(), script("if [ -e %a ]; then echo >%out; fi", &[], &["out"]));
    site.misses(&action, FIRST);
    let mut engine = site.engine();
    run(&mut engine, &[script("echo >%a", &[], &["a"])]);
    run(&mut engine, &[action]);
    assert!(engine.read(&work("out")).unwrap().is_some());
}

#[test]
fn only_the_refusal_that_a_probe_expects_is_kept() {
    let site = Site::new();
    let action =
        |caching| Action { caching, refusals: &["no"], ..script("echo no >&2; exit 1", &[], &[]) };
    for expected in [FIRST, "hit"] {
        let reports = site.run(&[action(Caching::Probe), action(Caching::Observed)]);
        assert_eq!((&*reason(&reports[0]), &*reports[0].printed.stderr), (expected, &b"no\n"[..]));
        assert!(reports.iter().all(|report| report.outcome == Outcome::Failed(Failure::Status(1))));
        assert_ne!(reason(&reports[1]), "hit");
        let surprise =
            Action { refusals: &["no"], ..script("echo short of it >&2; exit 1", &[], &[]) };
        assert_eq!(reason(&site.run(&[Action { caching: Caching::Probe, ..surprise }])[0]), FIRST);
    }
}

#[test]
fn a_builtin_depends_on_its_inputs() {
    let site = Site::new();
    let builtin = Builtin {
        version: "1",
        name: "copy",
        args: vec![site.path("k.ptx").into(), work("out").into()],
        run: |args| {
            fs::copy(&args[0], &args[1]).map(|_| Printed::default()).map_err(|e| e.to_string())
        },
    };
    let action = Action::new("copy", Program::Builtin(builtin), Caching::Closed);
    let action = Action { inputs: vec!["k.ptx".into()], outputs: vec![work("out")], ..action };
    for (text, reason) in [("one", FIRST), ("two", "input k.ptx changed")] {
        site.write("k.ptx", text);
        site.misses(&action, reason);
    }
}

#[test]
fn side_files_are_those_made_or_replaced_and_still_there() {
    let site = Site::new();
    ["log", "old", "kept"].iter().for_each(|name| site.write(name, "x"));
    let text = "echo >>log; cat kept >old; mkdir d; echo >d/t; mv d/t d/new; echo >gone; rm gone; \
                echo >declared; echo >%scratch";
    let action = Action { outputs: vec!["declared".into()], ..script(text, &[], &[]) };
    assert_eq!(site.run(&[action])[0].side_files, [site.path("d/new"), site.path("old")]);
}
