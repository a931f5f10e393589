//! The report as one page that needs no other file and no network.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use warpcc_history::Build;

use super::build::Summary;
use crate::units::in_seconds;

pub fn render(data: &Value) -> String {
    // With no `<` in it, nothing in the data can end its element.
    let data = data.to_string().replace('<', "\\u003c");
    include_str!("page.html")
        .replacen("/*STYLE*/", include_str!("page.css"), 1)
        .replacen("/*SCRIPT*/", include_str!("page.js"), 1)
        .replacen("/*DATA*/", &data, 1)
}

/// Each step that ran is a row of numbers, which keeps a page of thousands of files small. A
/// compile in which none did is one bar.
pub fn timeline(build: &Build, files: &[String], summary: &Summary) -> Value {
    const CACHED: &str = "from the cache";
    let ran = summary.steps.iter().filter(|it| it.ran > 0).map(|it| it.name.as_str());
    let mut kinds: Vec<_> = ran.collect();
    let critical: HashSet<_> = summary.critical_path.iter().map(|link| link.place).collect();
    let (mut names, mut numbers) = (files.to_vec(), HashMap::new());
    let mut number = |label: String| {
        *numbers.entry(label).or_insert_with_key(|label| {
            names.push(label.clone());
            names.len() - 1
        })
    };
    let mut steps = Vec::new();
    for (file, compile) in build.compiles.iter().enumerate() {
        let offset = compile.start - build.start();
        let ran = compile.steps.iter().enumerate().filter(|(_, step)| step.ran());
        let mut bars: Vec<_> = ran
            .map(|(at, it)| {
                (
                    it.start,
                    it.time,
                    it.label(),
                    &*it.name,
                    it.memory,
                    critical.contains(&(file, at)),
                )
            })
            .collect();
        bars.extend(bars.is_empty().then(|| (0, compile.wall, CACHED.into(), CACHED, 0, false)));
        for (start, time, label, kind, memory, is_critical) in bars {
            let kind = kinds.iter().position(|it| *it == kind).unwrap_or_else(|| {
                kinds.push(kind);
                kinds.len() - 1
            });
            let [start, time] = [offset + start, time].map(in_seconds);
            steps.push(json!([
                start,
                time,
                file,
                number(label),
                kind,
                memory,
                u8::from(is_critical)
            ]));
        }
    }
    json!({ "names": names, "kinds": kinds, "steps": steps })
}
