//! The changes that would shorten a build. Each figure is time that this build was seen to spend.

use super::build::{File, Summary};
use super::table::Advice;
use crate::output::counted;

pub fn for_build(build: &Summary) -> Vec<Advice> {
    let mut all = Vec::new();
    if let [_, others @ ..] = &build.archs[..] {
        let change =
            "Set WARPCC_ARCHS=native while you work: all archs but the slowest took this long";
        all.push(Advice::time(others.iter().map(|arch| arch.time).sum(), change.into()));
    }
    for miss in &build.misses {
        let (reason, files) = (&miss.name, counted(miss.files, "file"));
        let change = if reason.contains("cache is off") {
            format!("Turn the cache on: {files} would not compile again while unchanged")
        } else if reason.starts_with("not cached") {
            format!("Let {files} be cached ({reason})")
        } else if reason.ends_with(" changed") && miss.files > 1 {
            format!(
                "Keep one change from reaching {files}: {reason}; `warpcc why FILE` has the details"
            )
        } else {
            continue;
        };
        all.push(Advice::time(miss.time, change));
    }

    let mut by_start: Vec<&File> = build.files.iter().filter(|it| it.total.ran > 0).collect();
    by_start.sort_by(|a, b| a.start.total_cmp(&b.start));
    let end = |file: &File| file.start + file.wall;
    let is_serial =
        by_start.len() > 2 && by_start.windows(2).all(|two| end(two[0]) <= two[1].start);
    if is_serial {
        let cores = f64::from(build.cores);
        let idle: f64 = by_start.iter().map(|it| (it.wall - it.total.time / cores).max(0.0)).sum();
        let change = format!(
            "Build with -j{cores}: files compiled one at a time, and each core idled this long"
        );
        all.push(Advice::time(idle, change));
    }
    by_start.sort_by(|a, b| end(a).total_cmp(&end(b)));
    by_start.retain(|file| file.is_source);
    if let [.., before, last] = by_start[..]
        && !is_serial
        && build.cores > 1
    {
        let change = format!(
            "Start {} sooner, or split it: it ran alone at the end, and each core idled this long",
            last.total.name
        );
        all.push(Advice::time(
            (end(last) - end(before).max(last.start)).min(build.idle / f64::from(build.cores)),
            change,
        ));
    }
    if let Some(File { total, .. }) = build.files.iter().find(|file| file.is_source) {
        let name = &total.name;
        let change = format!(
            "Look into the slowest file: `warpcc report {name}` ranks its headers and kernels"
        );
        all.push(Advice::time(total.time, change));
    }
    Advice::best(all, build.total.time.max(1.0))
}
