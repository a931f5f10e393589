//! Reads the steps back from a trace that `WARPCC_TRACE` made.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::project::Result;

/// Times are in seconds.
#[derive(Clone, Default)]
pub struct Compile {
    pub source: String,
    /// All that the compile took of its machine, its local steps included.
    pub cpu: f64,
    /// Each comes after those that it waits for.
    pub steps: Vec<Step>,
}

#[derive(Clone, Default)]
pub struct Step {
    pub stage: String,
    pub start: f64,
    pub end: f64,
    pub cpu: f64,
    pub after: Vec<usize>,
    pub trip: Option<Trip>,
}

/// As in the trace: microseconds and bytes.
#[derive(Clone, Default, Deserialize)]
pub struct Trip {
    pub transfer: f64,
    pub sent: f64,
    pub received: f64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    ph: String,
    cat: String,
    pid: u32,
    ts: f64,
    dur: f64,
    args: Args,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args {
    name: String,
    cpu: f64,
    step: usize,
    after: Vec<usize>,
    cluster: Option<Trip>,
}

pub fn load(path: &Path) -> Result<Vec<Compile>> {
    let named = |error: &dyn std::fmt::Display| format!("cannot read {}: {error}", path.display());
    let text = fs::read(path).map_err(|error| named(&error))?;
    let events: Vec<Event> = serde_json::from_slice(&text).map_err(|error| named(&error))?;
    let (mut compiles, mut round) = (BTreeMap::<u32, Compile>::new(), Vec::new());
    // Each graph's steps are followed by their process's name. Questions to tools have none.
    for event in events.into_iter().filter(|event| event.cat != "probe") {
        if event.ph != "M" {
            round.push(event);
            continue;
        }
        let compile = compiles.entry(event.pid).or_default();
        (compile.source, compile.cpu) = (event.args.name, event.args.cpu / 1e6);
        round.retain(|step| step.pid == event.pid);
        round.sort_by_key(|step| step.args.step);
        let (earlier, mut places) = (compile.steps.len(), BTreeMap::new());
        for Event { cat, ts, dur, args, .. } in round.drain(..) {
            let own = args.after.iter().filter_map(|step| places.get(step).copied());
            let after = (0..earlier).chain(own).collect();
            places.insert(args.step, compile.steps.len());
            let (start, end, cpu) = (ts / 1e6, (ts + dur) / 1e6, args.cpu / 1e6);
            compile.steps.push(Step { stage: cat, start, end, cpu, after, trip: args.cluster });
        }
    }
    let mut compiles: Vec<_> = compiles.into_values().filter(|it| !it.steps.is_empty()).collect();
    compiles.sort_by(|one, other| one.source.cmp(&other.source));
    Ok(compiles)
}
