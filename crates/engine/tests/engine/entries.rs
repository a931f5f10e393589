//! Hits, damage and eviction.

use std::fs;
use std::os::unix::fs::FileExt;

use warpcc_action::Action;
use warpcc_cache::Stats;

use crate::support::*;

/// The second action rewrites the first one's output in place.
fn chain() -> [Action; 3] {
    [
        script("head -c 1 source >%a; echo warning >&2", &[], &["a"]),
        Action { variant: "again".into(), ..script("echo b >>%a", &["a"], &["a"]) },
        script("cat %a tail >%out", &["a"], &["out"]),
    ]
}

fn built() -> Site {
    let site = Site::new();
    site.write("source", "a");
    site.write("tail", "c");
    assert_eq!(site.build(&chain()).1, "ab\nc");
    site
}

#[test]
fn a_hit_needs_no_work_folder_and_repeats_what_was_printed() {
    let site = built();
    fs::remove_dir(&site.settings.temp_dir).unwrap();
    assert_eq!(site.run(&chain())[0].printed.stderr, b"warning\n");
    assert_eq!(site.build(&chain()), (vec!["hit".into(); 3], "ab\nc".into()));
}

#[test]
fn an_edit_that_leaves_an_output_unchanged_stops_there_and_is_counted() {
    let site = built();
    site.write("source", "a and a comment");
    assert_eq!(site.build(&chain()).0, ["source changed", "hit", "hit"]);
    site.engine().cache().unwrap().count("things");
    let stats = site.disk().stats().unwrap();
    let stage = stats.stages["tool"];
    assert_eq!((stage.hits, stage.misses, stage.time_saved.is_zero()), (2, 4, false));
    assert_eq!(stats.misses, [("first build".into(), 3), ("file changed".into(), 1)].into());
    assert_eq!(stats.counts["things"], 1);
    site.write("../cache/notes", "mine");
    site.disk().clear().unwrap();
    assert_eq!((site.disk().stats().unwrap(), site.disk().size()), (Stats::default(), 0));
    assert_eq!(site.read("../cache/notes"), "mine");
}

#[test]
fn outputs_outside_the_work_folder_are_restored_only_if_the_action_wrote_them() {
    let site = Site::new();
    let action = script("echo new >temporary; mv temporary kept", &[], &[]);
    let actions = [Action { outputs: vec!["kept".into(), "untouched".into()], ..action }];
    for (old, reason) in [("1", "first build"), ("2", "hit")] {
        site.write("kept", old);
        site.write("untouched", old);
        assert_eq!(site.build(&actions).0, [reason]);
        assert_eq!([site.read("kept"), site.read("untouched")], ["new\n", old]);
    }
}

#[test]
fn damage_to_any_file_is_survived_and_healed() {
    let site = built();
    let damages: [fn(Vec<u8>) -> Vec<u8>; 3] = [
        |_| Vec::new(),
        |bytes| bytes[..bytes.len() / 2].to_vec(),
        |mut bytes| {
            *bytes.last_mut().unwrap() ^= 1;
            bytes
        },
    ];
    for extension in ["output", "manifest", "history"] {
        for damage in damages {
            let files = site.cache_files(extension);
            assert!(!files.is_empty());
            files.iter().for_each(|file| fs::write(file, damage(fs::read(file).unwrap())).unwrap());
            assert_eq!(site.build(&chain()).1, "ab\nc");
            let misses = site.disk().stats().unwrap().misses;
            assert_eq!(site.build(&chain()), (vec!["hit".into(); 3], "ab\nc".into()));
            assert_eq!(site.disk().stats().unwrap().misses, misses);
        }
    }
}

#[test]
fn outputs_evicted_after_their_hit_are_made_again() {
    let site = built();
    let (mut reader, mut builder) = (site.engine(), site.engine());
    assert!(run(&mut reader, &chain()).iter().all(|report| reason(report) == "hit"));
    assert!(run(&mut builder, &chain()[..2]).iter().all(|report| reason(report) == "hit"));
    site.disk().clear().unwrap();
    run(&mut builder, &[script("cat %a %a >%out", &["a"], &["out"])]);
    assert_eq!(builder.read(&work("out")).unwrap().unwrap(), b"ab\nab\n");
    reader.publish(&[(work("out"), "result".into())]).unwrap();
    assert_eq!(site.read("result"), "ab\nc");
}

#[test]
fn a_result_is_filed_under_the_input_that_it_really_had() {
    let site = Site::new();
    let random = script("od -N16 /dev/urandom >%a", &[], &["a"]);
    site.build(std::slice::from_ref(&random));
    let output = &site.cache_files("output")[0];
    let manifest = &site.cache_files("manifest")[0];
    let saved = [output, manifest].map(|file| (file, fs::read(file).unwrap()));
    fs::remove_file(output).unwrap();
    for restore in [false, true] {
        saved.iter().filter(|_| restore).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
        let mut engine = site.engine();
        run(&mut engine, &[random.clone(), script("cp %a %out", &["a"], &["out"])]);
        assert_eq!(engine.read(&work("out")).unwrap(), engine.read(&work("a")).unwrap());
    }
}

#[test]
fn nothing_made_from_a_lost_output_meets_its_successor() {
    let copy = |to: &str| script(&format!("echo {to} $(cat %id) >%{to}"), &["id"], &[to]);
    let random = script("od -An -N16 /dev/urandom >%id", &[], &["id"]);
    let actions = [random, copy("old"), copy("new")];
    // The loss shows when a later action needs the file, or only when it is published.
    for count in [3, 2] {
        let site = Site::new();
        site.build(&actions[..1]);
        let stored = site.cache_files("output").remove(0);
        site.build(&actions[..2]);
        fs::remove_file(stored).unwrap();
        let mut engine = site.engine();
        run(&mut engine, &actions[..count]);
        engine.publish(&["old", "id"].map(|name| (work(name), name.into()))).unwrap();
        assert_eq!(site.read("old"), format!("old{}", site.read("id")));
    }
}

#[test]
fn a_large_output_is_linked_checked_and_safe_from_its_users() {
    let site = Site::new();
    let big = script("head -c 17M /dev/zero >%big", &[], &["big"]);
    let then = |text, outputs| [big.clone(), script(text, &["big"], outputs)];
    site.build(std::slice::from_ref(&big));
    assert_eq!(site.build(&then("ls -l %big | cut -d' ' -f2 >%out", &["out"])).1, "2\n");
    let stored =
        site.cache_files("output").into_iter().max_by_key(|file| file.metadata().unwrap().len());
    let stored = stored.unwrap();
    site.build(&then("echo >>%big", &["big"]));
    assert_eq!(stored.metadata().unwrap().len(), 17 << 20);
    fs::File::options().write(true).open(stored).unwrap().write_at(b"x", 0).unwrap();
    assert_eq!(site.build(&then("head -c 1 %big >%out", &["out"])).1, "\0");
}

#[test]
fn the_least_recently_used_go_first() {
    let mut site = Site::new();
    site.settings.cache.as_mut().unwrap().max_size = 400 << 10;
    let action = |number| {
        let action = script(&format!("head -c 50K /dev/urandom >%out # {number}"), &[], &["out"]);
        [Action { subject: format!("{number}"), ..action }]
    };
    let favourite = site.build(&action(0)).1;
    for number in 1..12 {
        site.build(&action(number));
        assert!(site.build(&action(0)) == (vec!["hit".into()], favourite.clone()));
        assert!(site.disk().size() <= 400 << 10);
    }
    assert_eq!(site.build(&action(11)).0, ["hit"]);
    assert_ne!(site.build(&action(1)).0, ["hit"]);
}

#[test]
fn a_cache_that_cannot_be_written_is_a_miss() {
    let site = built();
    // Files in the place of the folders stop root too, which permissions would not.
    let root = children(&site.cache().dir).remove(0);
    for shard in (0..=255).map(|shard| root.join(format!("{shard:02x}"))) {
        let _ = fs::remove_dir_all(&shard);
        fs::write(shard, "").unwrap();
    }
    let (reasons, out) = site.build(&chain());
    assert!(reasons[0].starts_with("not cached: cannot store") && out == "ab\nc", "{reasons:?}");
    fs::remove_dir_all(&site.cache().dir).unwrap();
    fs::write(&site.cache().dir, "").unwrap();
    assert_eq!(site.build(&chain()), (vec!["off".into(); 3], "ab\nc".into()));
}
