//! What one source's time goes on, from the time traces of clang and of NVIDIA's front end.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use warpcc_history::tidy;

use super::table::{Advice, Cell, Table};
use crate::output::counted;
use crate::{demangle, units};

const HEADER_EVENTS: [&str; 2] = ["Source", "Processing Header File"];
const TEMPLATE_EVENTS: [&str; 4] = [
    "InstantiateClass",
    "InstantiateFunction",
    "Instantiating Template Class",
    "Instantiating Template Function",
];
const FUNCTION_EVENTS: [&str; 2] = ["OptFunction", "Generating Function IR"];
/// clang's optimizer names the function in the pass managers that it runs on it.
const FUNCTION_EVENT_START: &str = "PassManager<";

#[derive(Deserialize)]
struct Trace {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    ph: String,
    pid: u64,
    tid: u64,
    ts: f64,
    dur: f64,
    args: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    detail: serde_json::Value,
}

/// Times are in seconds, of one arch's device pass.
#[derive(Default, Serialize)]
pub struct Profile {
    pub source: String,
    pub arch: String,
    pub headers: Vec<Cost>,
    pub templates: Vec<Cost>,
    pub kernels: Vec<KernelCost>,
}

#[derive(Default, Serialize)]
pub struct Cost {
    name: String,
    /// With the others of its kind that it brought in.
    time: f64,
    own_time: f64,
    /// The header that included it, or the instance that needed it.
    parent: Option<String>,
}

#[derive(Serialize)]
pub struct KernelCost {
    name: String,
    time: f64,
    compiler_time: f64,
    ptxas_time: Option<f64>,
}

impl Profile {
    /// `said` is what the compile printed under `ptxas -v`.
    pub fn read(trace: &[u8], said: &str, folder: &Path, cwd: &Path) -> serde_json::Result<Self> {
        let mut events = whole_events(serde_json::from_slice::<Trace>(trace)?.events);
        events.sort_by(|a, b| {
            (a.pid, a.tid)
                .cmp(&(b.pid, b.tid))
                .then(a.ts.total_cmp(&b.ts))
                .then(b.dur.total_cmp(&a.dur))
        });
        let header = |path: &str| units::within(&tidy(&folder.join(path)), cwd);
        // NVIDIA writes `name [name<arguments>]`.
        let instance = |detail: &str| {
            let inner = detail.strip_suffix(']').and_then(|it| it.split_once(" ["));
            inner.map_or(detail, |it| it.1).to_owned()
        };
        let is_function =
            |name: &str| FUNCTION_EVENTS.contains(&name) || name.starts_with(FUNCTION_EVENT_START);
        let functions = costs(&events, is_function, |it| it.trim_matches(['(', ')']).to_owned());
        Ok(Self {
            headers: costs(&events, |name| HEADER_EVENTS.contains(&name), header),
            templates: costs(&events, |name| TEMPLATE_EVENTS.contains(&name), instance),
            kernels: kernels(said, &functions),
            ..Self::default()
        })
    }

    pub fn tables(&self) -> Vec<Table> {
        let cost = |it: &Cost| {
            vec![Cell::seconds(it.time), Cell::seconds(it.own_time), Cell::text(&it.name)]
        };
        vec![
            Table::of("Headers", &["time", "itself", "header"], &self.headers, cost),
            Table::of("Template instances", &["time", "itself", "instance"], &self.templates, cost),
            Table::of(
                "Kernels by compile time",
                &["time", "compiler", "ptxas", "kernel"],
                &self.kernels,
                |it| {
                    let times = [it.time, it.compiler_time, it.ptxas_time.unwrap_or(0.0)];
                    times.map(Cell::seconds).into_iter().chain([Cell::text(&it.name)]).collect()
                },
            ),
        ]
    }

    pub fn advice(&self) -> Vec<Advice> {
        let is_forced =
            |name: &str| name.ends_with("/cuda_runtime.h") || name.contains("/__clang_cuda");
        let outermost = self.headers.iter().filter(|header| header.parent.is_none());
        let chosen = outermost.clone().filter(|header| !is_forced(&header.name)).take(2);
        let mut all: Vec<_> = chosen
            .map(|it| {
                Advice::time(
                    it.time,
                    format!(
                        "Slim down {}: with its includes, each pass parses it for this long",
                        it.name
                    ),
                )
            })
            .collect();
        let mut templates: HashMap<String, (f64, usize)> = HashMap::new();
        for kernel in &self.kernels {
            let (time, count) = templates.entry(demangle::template(&kernel.name)).or_default();
            (*time, *count) = (*time + kernel.time, *count + 1);
        }
        all.extend(templates.into_iter().map(|(name, (time, count))| {
            let change = match count {
                1 => {
                    format!("Unroll or inline less in {name}: each arch compiles it for this long")
                }
                _ => format!(
                    "Drop or spread {name}'s {}: each arch compiles them for this long",
                    counted(count, "instance")
                ),
            };
            Advice::time(time, change)
        }));
        let kernels = self.kernels.iter().map(|kernel| kernel.time);
        Advice::best(all, outermost.map(|header| header.time).chain(kernels).sum())
    }
}

/// clang writes a header as a beginning and then its end.
fn whole_events(events: Vec<Event>) -> Vec<Event> {
    let (mut whole, mut open) = (Vec::new(), Vec::new());
    for event in events {
        match event.ph.as_str() {
            "X" => whole.push(event),
            "b" => open.push(event),
            "e" => {
                whole.extend(open.pop().map(|begun| Event { dur: event.ts - begun.ts, ..begun }))
            }
            _ => {}
        }
    }
    whole
}

/// Events of one kind, summed by name and costliest first. `events` are in order of their start.
fn costs(
    events: &[Event],
    is_kind: impl Fn(&str) -> bool,
    name_of: impl Fn(&str) -> String,
) -> Vec<Cost> {
    let mut costs: HashMap<String, Cost> = HashMap::new();
    let mut open: Vec<(&Event, String)> = Vec::new();
    for event in events.iter().filter(|event| is_kind(&event.name)) {
        let Some(name) = event.args.detail.as_str().map(&name_of) else { continue };
        let holds = |outer: &Event| {
            (outer.pid, outer.tid) == (event.pid, event.tid) && event.ts < outer.ts + outer.dur
        };
        while open.pop_if(|(outer, _)| !holds(outer)).is_some() {}
        let (time, parent) = (event.dur / 1e6, open.last().map(|(_, name)| name.clone()));
        if let Some(outer) = parent.as_ref().and_then(|name| costs.get_mut(name)) {
            outer.own_time = (outer.own_time - time).max(0.0);
        }
        let cost = costs.entry(name.clone()).or_insert_with(|| Cost {
            name: name.clone(),
            parent,
            ..Cost::default()
        });
        cost.own_time += time;
        if open.iter().all(|(_, outer)| *outer != name) {
            cost.time += time;
        }
        open.push((event, name));
    }
    let mut costs: Vec<_> = costs.into_values().collect();
    costs.sort_by(|a, b| b.time.total_cmp(&a.time).then_with(|| a.name.cmp(&b.name)));
    costs
}

fn kernels(said: &str, functions: &[Cost]) -> Vec<KernelCost> {
    let times: HashMap<_, _> = functions.iter().map(|it| (it.name.as_str(), it.time)).collect();
    let kernel = |entry: &str| {
        let symbol = entry.split('\'').next().unwrap_or_default();
        let milliseconds =
            entry.split_once("Compile time = ").and_then(|it| it.1.split(' ').next());
        let ptxas_time = milliseconds.and_then(|it| it.parse::<f64>().ok()).map(|it| it / 1e3);
        let compiler_time = times.get(symbol).copied().unwrap_or(0.0);
        let time = compiler_time + ptxas_time.unwrap_or(0.0);
        KernelCost { name: demangle::name(symbol), time, compiler_time, ptxas_time }
    };
    let mut kernels: Vec<_> =
        said.split("Compiling entry function '").skip(1).map(kernel).collect();
    kernels.sort_by(|a, b| b.time.total_cmp(&a.time));
    kernels
}
