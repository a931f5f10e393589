//! A Chrome trace that many processes add to. It is whole JSON after each one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::json;
use warpcc_action::{ActionResult, CacheResult, Graph, Outcome};

use crate::sys::child;
use crate::sys::locks::FileLock;

const END: &[u8; 3] = b"\n]\n";

/// `starts` has the time at which each action started, if it did.
pub fn append(
    path: &Path,
    graph: &Graph,
    results: &[ActionResult],
    starts: &[Option<SystemTime>],
) -> io::Result<()> {
    let events = events(graph, results, starts);
    if events.is_empty() {
        return Ok(());
    }
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    let _lock = FileLock::take(&file);
    let length = file.metadata()?.len();
    let at = length.saturating_sub(END.len() as u64);
    let mut end = *END;
    if length > 0 && (file.read_exact_at(&mut end, at).is_err() || end != *END) {
        return Err(io::Error::other("it already holds something other than a trace"));
    }
    let text = format!("{}\n{}", if length == 0 { '[' } else { ',' }, events.join(",\n"));
    file.write_all_at(&[text.as_bytes(), END].concat(), at).inspect_err(|_| {
        let _ = file.write_all_at(END, at);
        let _ = file.set_len(length);
    })
}

fn events(graph: &Graph, results: &[ActionResult], starts: &[Option<SystemTime>]) -> Vec<String> {
    let micros = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
    };
    let started =
        starts.iter().enumerate().filter_map(|(index, start)| Some((micros((*start)?), index)));
    let mut started: Vec<_> = started.collect();
    started.sort_unstable();
    let (pid, dependencies) = (std::process::id(), graph.dependencies());
    // Events in one lane must not overlap. This has the time at which each lane comes free.
    let mut lanes: Vec<u64> = Vec::new();
    let mut events = Vec::new();
    for (start, index) in started {
        let (action, result) = (&graph.actions[index], &results[index]);
        let duration = result.time.as_micros() as u64;
        let lane = lanes.iter().position(|&free| free <= start).unwrap_or(lanes.len());
        lanes.resize(lanes.len().max(lane + 1), 0);
        lanes[lane] = start + duration;
        let (cache, reason) = match &result.cache {
            CacheResult::Hit => ("hit", None),
            CacheResult::Miss(reason) => ("miss", Some(reason)),
            CacheResult::Off => ("off", None),
        };
        let outcome = match result.outcome {
            Outcome::Succeeded => "succeeded",
            Outcome::Failed(_) => "failed",
            Outcome::Skipped => "stopped",
        };
        let mut event = json!({
            "name": format!("{} {}", action.stage, action.variant).trim_end(), "cat": action.stage,
            "ph": "X", "ts": start, "dur": duration, "pid": pid, "tid": lane + 1,
            "args": {
                "subject": action.subject, "variant": action.variant, "outcome": outcome,
                "peak_memory": result.peak_memory, "cache": cache, "reason": reason,
                "cpu": result.cpu_time.as_micros() as u64,
                "where": if result.trip.is_some() { "cluster" } else { "home" },
            },
        });
        if let Some(trip) = &result.trip {
            let micros = |time: Duration| time.as_micros() as u64;
            event["args"]["cluster"] = json!({
                "worker": trip.worker, "cached": trip.is_cached, "queue": micros(trip.queue),
                "transfer": micros(trip.transfer), "run": micros(trip.run),
                "sent": trip.sent, "received": trip.received,
            });
        }
        event["args"]["step"] = index.into();
        event["args"]["after"] = dependencies[index].clone().into();
        events.push(event);
    }
    let subject =
        graph.actions.iter().map(|action| &action.subject).find(|subject| !subject.is_empty());
    if let Some(subject) = subject.filter(|_| !events.is_empty()) {
        let args = json!({ "name": subject, "cpu": child::cpu_time_so_far().as_micros() as u64 });
        events.push(json!({ "name": "process_name", "ph": "M", "pid": pid, "args": args }));
    }
    events.iter().map(ToString::to_string).collect()
}
