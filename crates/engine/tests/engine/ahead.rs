//! An action that starts on its usual input, before that is written.

use warpcc_action::{Action, Event, Graph, Outcome};

use crate::support::*;

/// Says whether the reader started before the writer ended, why it ran, and what it wrote.
fn build(site: &Site, id: &str, text: &str) -> (bool, String, String) {
    site.write("id", id);
    site.write("text", text);
    let writer = script("cat text >/dev/null; cat id >%id", &[], &["id"]);
    // On another id it must be stopped.
    let reader = "test $(cat %id) = $(cat id) || test -e quick || sleep 999; cat %id text >%out";
    let reader = Action { usual_input: Some(work("id")), ..script(reader, &["id"], &["out"]) };
    let (mut engine, mut is_written, mut is_ahead) = (site.engine(), false, false);
    let mut on_event = |event: Event| match event {
        Event::Finished(0, _) => is_written = true,
        Event::Started(1) => is_ahead = !is_written,
        _ => {}
    };
    let results = engine.run(&Graph { actions: vec![writer, reader] }, &mut on_event).unwrap();
    assert!(results.iter().all(|result| result.outcome == Outcome::Succeeded));
    let out = engine.read(&work("out")).unwrap().unwrap();
    (is_ahead, reason(&results[1]), String::from_utf8(out).unwrap())
}

#[test]
fn its_result_counts_only_if_the_input_is_as_usual() {
    for is_quick in [false, true] {
        let site = Site::new();
        is_quick.then(|| site.write("quick", ""));
        assert_eq!(build(&site, "a", "1"), (false, "first build".into(), "a1".into()));
        assert_eq!(build(&site, "a", "2"), (true, "text changed".into(), "a2".into()));
        assert_eq!(build(&site, "a", "2"), (false, "hit".into(), "a2".into()));
        // An input that has just changed is not counted on.
        for (id, text, is_ahead) in [("b", "3", true), ("b", "4", false), ("b", "5", true)] {
            let (was_ahead, _, out) = build(&site, id, text);
            assert_eq!((was_ahead, out), (is_ahead, format!("{id}{text}")));
        }
    }
}

#[test]
fn it_takes_only_an_idle_core() {
    let mut site = Site::new();
    site.settings.jobs = Some(1);
    build(&site, "a", "1");
    assert_eq!(build(&site, "a", "2"), (false, "text changed".into(), "a2".into()));
}
