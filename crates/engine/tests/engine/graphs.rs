//! A whole graph's results, taken at once.

use std::fs;

use warpcc_action::{Action, Graph};

use crate::support::*;

fn graph() -> Graph {
    let first = script("cat one >%a; echo careful >&2", &[], &["a"]);
    let second = script("cat %a two >%out; test -e three || echo $MODE >>%out", &["a"], &["out"]);
    Graph { actions: vec![first, second] }
}

fn project() -> Site {
    let site = Site::new();
    site.write("one", "1");
    site.write("two", "2");
    site
}

fn build(site: &Site, graph: &Graph) {
    let mut engine = site.engine();
    let report = engine.run(graph, &mut |_| {}).unwrap();
    engine.remember(graph, &report);
}

/// What the first action said, and what the last one wrote.
fn recalled(site: &Site, graph: &Graph) -> Option<[String; 2]> {
    let mut engine = site.engine();
    let said = engine.recall(graph)?.remove(0).printed.stderr;
    let written = engine.read(&work("out")).unwrap().unwrap();
    Some([said, written].map(|text| String::from_utf8(text).unwrap()))
}

#[test]
fn it_rests_on_all_that_any_action_does() {
    let (mut site, graph) = (project(), graph());
    type Change = fn(&mut Site);
    let changes: [(Change, &str); 5] = [
        (|_| {}, "12\n"),
        (|site| site.write("one", "3"), "32\n"),
        (|site| site.write("two", "4"), "34\n"),
        (|site| site.set("MODE", "x"), "34x\n"),
        (|site| site.write("three", ""), "34"),
    ];
    for (change, expected) in changes {
        change(&mut site);
        assert_eq!(recalled(&site, &graph), None, "{expected}");
        build(&site, &graph);
        assert_eq!(recalled(&site, &graph).unwrap(), ["careful\n", expected]);
    }
}

#[test]
fn lost_outputs_are_made_again() {
    let (site, graph) = (project(), graph());
    build(&site, &graph);
    site.cache_files("output").iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(recalled(&site, &graph).unwrap()[1], "12\n");
}

#[test]
fn there_is_none_unless_every_action_is_kept() {
    let dated = script("cat /etc/localtime >/dev/null; true", &[], &[]);
    let outside = Action { outputs: vec!["copy".into()], ..script("cp one copy", &[], &[]) };
    for last in [uncached("true"), script("false", &[], &[]), dated, outside] {
        let (site, mut graph) = (project(), graph());
        graph.actions.push(last);
        build(&site, &graph);
        assert_eq!(recalled(&site, &graph), None);
    }
}
