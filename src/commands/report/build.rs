//! Where a build's time and memory went.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use warpcc_history::{Build, Compile, Step, StepResult};

use super::critical_path::{self, Place};
use super::table::{Cell, Table};
use crate::units::{self, in_seconds};

/// Times are in seconds. `time` is summed over steps, and so grows with the cores in use.
#[derive(Serialize)]
pub struct Summary {
    pub folder: String,
    /// Since the Unix epoch.
    pub start: f64,
    pub wall: f64,
    pub cores: u32,
    /// Seconds of cores that ran none of these steps.
    pub idle: f64,
    /// Compiles that came wholly from the cache.
    pub hits: usize,
    pub failures: usize,
    pub total: Total,
    pub files: Vec<File>,
    pub steps: Vec<Total>,
    pub archs: Vec<Total>,
    /// The steps that ran, by the reason that the cache gave.
    pub misses: Vec<Total>,
    pub critical_path: Vec<Link>,
    pub shortcuts: Vec<ShortcutTotal>,
}

#[derive(Default, Serialize)]
pub struct Total {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub time: f64,
    pub peak_memory: u64,
    pub ran: usize,
    pub cached: usize,
    /// What the cached steps took when they ran.
    pub saved: f64,
    pub files: usize,
    #[serde(skip)]
    last_file: Option<usize>,
}

#[derive(Serialize)]
pub struct File {
    #[serde(flatten)]
    pub total: Total,
    pub output: String,
    pub start: f64,
    pub wall: f64,
    pub succeeded: bool,
    pub is_source: bool,
}

#[derive(Serialize)]
pub struct Link {
    pub file: String,
    pub step: String,
    pub start: f64,
    pub time: f64,
    #[serde(skip)]
    pub place: Place,
}

#[derive(Serialize)]
pub struct ShortcutTotal {
    name: String,
    files: usize,
    saved: Option<f64>,
    declined: Option<String>,
}

impl Total {
    fn add(&mut self, file: usize, step: &Step) {
        self.files += usize::from(self.last_file.replace(file) != Some(file));
        if step.ran() {
            self.ran += 1;
            self.time += in_seconds(step.time);
            self.peak_memory = self.peak_memory.max(step.memory);
        } else {
            self.cached += 1;
            self.saved += in_seconds(step.time);
        }
    }
}

/// The steps' totals under whatever name `key` gives each, the costliest first.
fn totals(build: &Build, key: impl Fn(&Step) -> Option<&str>) -> Vec<Total> {
    let mut totals: BTreeMap<&str, Total> = BTreeMap::new();
    for (file, compile) in build.compiles.iter().enumerate() {
        for (name, step) in compile.steps.iter().filter_map(|step| Some((key(step)?, step))) {
            totals.entry(name).or_default().add(file, step);
        }
    }
    let named = totals.into_iter().map(|(name, total)| Total { name: name.into(), ..total });
    let mut totals: Vec<_> = named.collect();
    totals.sort_by(|a, b| b.time.total_cmp(&a.time).then(b.saved.total_cmp(&a.saved)));
    totals
}

/// The deepest folder that holds all of them.
pub fn common_folder(folders: impl Iterator<Item = PathBuf>) -> PathBuf {
    let shared = |a: PathBuf, b: PathBuf| {
        a.components().zip(b.components()).take_while(|(a, b)| a == b).map(|it| it.0).collect()
    };
    folders.reduce(shared).unwrap_or_default()
}

/// A name for each compile: its source or else its output, without the folder that all share.
pub fn names(build: &Build, cwd: &Path) -> Vec<String> {
    let path =
        |it: &Compile| if it.source.is_empty() { it.output_path() } else { it.source_path() };
    let root = common_folder(build.compiles.iter().map(|it| path(it).with_file_name("")));
    let root = if root.starts_with(cwd) { cwd } else { &root };
    build.compiles.iter().map(|compile| units::within(&path(compile), root)).collect()
}

impl Summary {
    pub fn of(build: &Build, names: &[String]) -> Self {
        let (compiles, start) = (&build.compiles, build.start());
        let file = |(compile, name): (&Compile, &String)| {
            let mut total = Total { name: name.clone(), ..Total::default() };
            compile.steps.iter().for_each(|step| total.add(0, step));
            File {
                total,
                output: compile.output_path().to_string_lossy().into_owned(),
                start: in_seconds(compile.start - start),
                wall: in_seconds(compile.wall),
                succeeded: compile.succeeded,
                is_source: !compile.source.is_empty(),
            }
        };
        let mut files: Vec<_> = compiles.iter().zip(names).map(file).collect();
        files.sort_by(|a, b| b.total.time.total_cmp(&a.total.time));
        let link = |place: Place| {
            let (compile, step) = (&compiles[place.0], &compiles[place.0].steps[place.1]);
            let (start, time) =
                (in_seconds(compile.start - start + step.start), in_seconds(step.time));
            Link { file: names[place.0].clone(), step: step.label(), start, time, place }
        };
        let total = totals(build, |_| Some("")).pop().unwrap_or_default();
        let wall = in_seconds(build.end() - start);
        // A hit does not stop to count them.
        let cores = compiles.iter().map(|compile| compile.cores).max().filter(|cores| *cores > 0);
        let cores =
            cores.unwrap_or(std::thread::available_parallelism().map_or(1, |it| it.get() as u32));
        let folder = common_folder(compiles.iter().map(|compile| compile.folder.clone().into()));
        Self {
            folder: folder.to_string_lossy().into_owned(),
            start: in_seconds(start),
            wall,
            cores,
            idle: (f64::from(cores) * wall - total.time).max(0.0),
            hits: compiles.iter().filter(|compile| compile.is_hit()).count(),
            failures: compiles.iter().filter(|compile| !compile.succeeded).count(),
            files,
            steps: totals(build, |step| Some(&step.name)),
            archs: totals(build, |step| Some(step.arch.as_str()).filter(|it| !it.is_empty())),
            misses: totals(build, |step| match &step.result {
                StepResult::Miss(reason) => Some(reason),
                _ => None,
            }),
            critical_path: critical_path::of(compiles).into_iter().map(link).collect(),
            shortcuts: shortcuts(compiles, &total),
            total,
        }
    }

    pub fn figures(&self) -> Vec<(&'static str, String)> {
        let Total { time, ran, cached, peak_memory, .. } = self.total;
        let idle = if self.wall > 0.0 { self.idle / self.wall } else { 0.0 };
        let mut figures = vec![
            ("Wall time", units::seconds(self.wall)),
            ("Time in steps", units::seconds(time)),
            ("Idle cores", format!("{idle:.1} of {}", self.cores)),
            ("Files cached", format!("{} of {}", self.hits, self.files.len())),
            ("Steps cached", format!("{cached} of {}", ran + cached)),
        ];
        figures.extend((peak_memory > 0).then(|| ("Largest step", units::bytes(peak_memory))));
        figures.extend((self.failures > 0).then(|| ("Files failed", self.failures.to_string())));
        figures
    }

    pub fn tables(&self) -> Vec<Table> {
        let total = |it: &Total| {
            let (time, share) = (Cell::seconds(it.time), Cell::share(it.time, self.total.time));
            let [ran, cached] = [it.ran, it.cached].map(Cell::count);
            vec![time, share, Cell::bytes(it.peak_memory), ran, cached, Cell::text(&it.name)]
        };
        let ran = self.files.iter().filter(|file| file.total.ran > 0);
        let mut by_memory: Vec<_> =
            ran.clone().map(|file| &file.total).filter(|it| it.peak_memory > 0).collect();
        by_memory.sort_by_key(|total| std::cmp::Reverse(total.peak_memory));
        let mut reached = 0.0;
        let stretches = self.critical_path.chunk_by(|a, b| a.place.0 == b.place.0);
        vec![
            Table::of(
                "Files by time",
                &["time", "share", "memory", "ran", "cached", "file"],
                ran,
                |file| {
                    let mut row = total(&file.total);
                    if !file.succeeded {
                        row[5] = Cell::Text(format!("{} (failed)", file.total.name));
                    }
                    row
                },
            ),
            Table::of("Files by memory", &["memory", "file"], by_memory, |it| {
                vec![Cell::bytes(it.peak_memory), Cell::text(&it.name)]
            }),
            Table::of(
                "Steps",
                &["time", "share", "memory", "ran", "cached", "step"],
                &self.steps,
                total,
            ),
            Table::of(
                "Archs",
                &["time", "share", "memory", "ran", "cached", "arch"],
                &self.archs,
                total,
            ),
            Table::of("Why steps ran", &["time", "files", "reason"], &self.misses, |it| {
                vec![Cell::seconds(it.time), Cell::count(it.files), Cell::text(&it.name)]
            }),
            Table::of(
                "Critical path",
                &["time", "waited", "file", "longest steps"],
                stretches,
                |links| {
                    let time: f64 = links.iter().map(|link| link.time).sum();
                    let long = links.iter().filter(|link| link.time >= time / 8.0);
                    let steps: Vec<_> = long.map(|link| link.step.as_str()).collect();
                    let last = &links[links.len() - 1];
                    let end = last.start + last.time;
                    let waited = (end - std::mem::replace(&mut reached, end) - time).max(0.0);
                    vec![
                        Cell::seconds(time),
                        Cell::seconds(waited),
                        Cell::text(&links[0].file),
                        Cell::text(steps.join(" > ")),
                    ]
                },
            ),
            Table::of(
                "Shortcuts",
                &["saved", "files", "shortcut", "result"],
                &self.shortcuts,
                |it| {
                    let result = it
                        .declined
                        .as_ref()
                        .map_or("used".into(), |why| format!("declined: {why}"));
                    let saved = Cell::seconds(it.saved.unwrap_or(0.0));
                    vec![saved, Cell::count(it.files), Cell::text(&it.name), Cell::Text(result)]
                },
            ),
        ]
    }
}

fn shortcuts(compiles: &[Compile], total: &Total) -> Vec<ShortcutTotal> {
    let mut found: BTreeMap<_, (usize, Option<f64>)> = BTreeMap::new();
    for shortcut in compiles.iter().flat_map(|compile| &compile.shortcuts) {
        let (files, saved) =
            found.entry((shortcut.result.as_ref().err(), &*shortcut.name)).or_default();
        *files += 1;
        if let Ok(Some(time)) = shortcut.result {
            *saved.get_or_insert(0.0) += in_seconds(time);
        }
    }
    let helped = compiles.iter().filter(|it| it.steps.iter().any(|step| !step.ran())).count();
    if helped > 0 {
        found.insert((None, "cache"), (helped, Some(total.saved)));
    }
    let row = |((declined, name), (files, saved)): ((Option<&String>, &str), _)| ShortcutTotal {
        name: name.to_owned(),
        files,
        saved,
        declined: declined.cloned(),
    };
    found.into_iter().map(row).collect()
}
