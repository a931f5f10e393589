//! Replays a traced build on clusters of other sizes.
//!
//! A step that ran on the cluster takes the client's link, a fixed delay, a worker's core for its
//! CPU time, and the link again. All else that its compile spent takes one of the client's cores,
//! before the first step. Each of the three is served in order of arrival.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZero;
use std::path::PathBuf;

use crate::project::Result;
use crate::trace::{self, Compile};

const SIZES: [usize; 7] = [16, 32, 64, 128, 256, 512, 1024];
const NAMES: [&str; 3] = ["the client's cores", "the network", "the cluster's cores"];
const CLIENT: usize = 0;
const LINK: usize = 1;
const CLUSTER: usize = 2;

#[derive(clap::Args)]
pub struct Options {
    /// From a cold build with WARPCC_TRACE and WARPCC_REMOTE_MODE=prefer-remote
    trace: PathBuf,
    #[arg(long, default_value = "8")]
    client_cores: NonZero<usize>,
    /// In megabits a second, for both ways together
    #[arg(long, default_value = "1000")]
    link: NonZero<u32>,
    /// The seconds that each step's trip adds [default: the trace's median]
    #[arg(long, value_name = "SECONDS")]
    trip: Option<f32>,
    /// Count the sources whose path has TEXT N times each; the first match counts
    #[arg(long, value_name = "TEXT=N", value_delimiter = ',', value_parser = copies)]
    copies: Vec<(String, usize)>,
    /// Keep a stage on the client, such as fatbinary
    #[arg(long, value_name = "STAGE")]
    at_home: Option<String>,
}

fn copies(text: &str) -> std::result::Result<(String, usize), &'static str> {
    let parse = |(name, count): (&str, &str)| Some((name.into(), count.parse().ok()?));
    text.rsplit_once('=').and_then(parse).ok_or("expected TEXT=N")
}

/// Holds one unit of a resource, and then lets a delay pass.
struct Task {
    resource: usize,
    seconds: f64,
    delay: f64,
    after: Vec<usize>,
}

pub fn run(options: &Options) -> Result {
    let traced = trace::load(&options.trace)?;
    let count = |compile: &Compile| {
        let rule = options.copies.iter().find(|(name, _)| compile.source.contains(name));
        rule.map_or(1, |&(_, count)| count)
    };
    // Each source's copies are spread evenly over the build.
    let places = traced.iter().flat_map(|it| (0..count(it)).map(move |at| (at, it)));
    let mut places: Vec<_> =
        places.map(|(at, it)| ((at as f64 + 0.5) / count(it) as f64, it)).collect();
    places.sort_by(|one, other| one.0.total_cmp(&other.0));
    let steps = || places.iter().flat_map(|(_, compile)| &compile.steps);
    let mut trips: Vec<_> =
        steps().filter_map(|it| Some(it.trip.as_ref()?.transfer / 1e6)).collect();
    trips.sort_by(f64::total_cmp);
    let median = *trips.get(trips.len() / 2).ok_or("no step of this trace ran on a cluster")?;
    let trip = options.trip.map_or(median, |trip| f64::from(trip).max(0.0));

    let mut tasks = Vec::new();
    places.iter().for_each(|(_, compile)| add(&mut tasks, compile, trip, options));
    let (cores, work) = (options.client_cores.get(), steps().map(|step| step.cpu).sum::<f64>());
    let (alone, chain) = (work / cores as f64, finish(&tasks, [tasks.len(); 3]));
    println!(
        "Simulated: {} compiles, {work:.0} CPU seconds, {trip:.2} s a trip. On the client's {cores} cores \
         alone they take at least {alone:.0} s. The longest chain of steps takes {chain:.1} s.\n",
        places.len()
    );
    println!(
        "| Remote cores | Seconds | Speed-up | Client's cores busy | Cluster's busy | Largest bound |"
    );
    println!("|--:|--:|--:|--:|--:|---|");
    for size in SIZES {
        let (sizes, mut bounds) = ([cores, 1, size], [0.0; 3]);
        tasks.iter().for_each(|it| bounds[it.resource] += it.seconds / sizes[it.resource] as f64);
        let all = NAMES.into_iter().zip(bounds).chain([("the longest chain", chain)]);
        let (name, bound) = all.max_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default();
        let time = finish(&tasks, sizes);
        let [client, _, cluster] = bounds.map(|bound| 100.0 * bound / time);
        let gain = alone / time;
        println!(
            "| {size} | {time:.1} | {gain:.1}x | {client:.0}% | {cluster:.0}% | {name}, {bound:.1} s |"
        );
    }
    Ok(())
}

fn add(tasks: &mut Vec<Task>, compile: &Compile, trip: f64, options: &Options) {
    let mut push = |resource, seconds, delay, after| {
        tasks.push(Task { resource, seconds, delay, after });
        tasks.len() - 1
    };
    let is_kept = |stage: &String| options.at_home.as_ref() == Some(stage);
    let local = compile.steps.iter().filter(|step| step.trip.is_none());
    let own = compile.cpu - local.map(|step| step.cpu).sum::<f64>();
    let (first, mut ends) = (push(CLIENT, own.max(0.0), 0.0, Vec::new()), Vec::new());
    let on_link = |bytes: f64| bytes * 8e-6 / f64::from(options.link.get());
    for step in &compile.steps {
        let after = step.after.iter().map(|&step| ends[step]).chain([first]).collect();
        ends.push(match step.trip.as_ref().filter(|_| !is_kept(&step.stage)) {
            None => push(CLIENT, step.cpu, 0.0, after),
            Some(moved) => {
                let sent = push(LINK, on_link(moved.sent), trip, after);
                let ran = push(CLUSTER, step.cpu, 0.0, vec![sent]);
                push(LINK, on_link(moved.received), 0.0, vec![ran])
            }
        });
    }
}

/// The time at which the last task ends, with this many units of each resource.
fn finish(tasks: &[Task], sizes: [usize; 3]) -> f64 {
    let micros = |seconds: f64| (seconds * 1e6) as u64;
    let mut free = sizes.map(|size| BinaryHeap::from(vec![Reverse(0); size]));
    let mut dependents = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        task.after.iter().for_each(|&earlier| dependents[earlier].push(index));
    }
    let mut waits: Vec<(usize, u64)> = tasks.iter().map(|task| (task.after.len(), 0)).collect();
    let starters = (0..tasks.len()).filter(|&index| waits[index].0 == 0);
    let mut ready: BinaryHeap<_> = starters.map(|index| Reverse((0, index))).collect();
    let mut last = 0;
    while let Some(Reverse((time, index))) = ready.pop() {
        let (task, units) = (&tasks[index], &mut free[tasks[index].resource]);
        let done = units.pop().map_or(time, |Reverse(unit)| time.max(unit)) + micros(task.seconds);
        units.push(Reverse(done));
        let end = done + micros(task.delay);
        last = last.max(end);
        for &next in &dependents[index] {
            waits[next] = (waits[next].0 - 1, waits[next].1.max(end));
            ready.extend((waits[next].0 == 0).then_some(Reverse((waits[next].1, next))));
        }
    }
    last as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_wait_for_their_resource_and_for_each_other() {
        let task = |resource, seconds, delay, after: &[usize]| Task {
            resource,
            seconds,
            delay,
            after: after.to_vec(),
        };
        let tasks = [
            task(CLIENT, 1.0, 0.5, &[]),
            task(CLUSTER, 4.0, 0.0, &[0]),
            task(CLUSTER, 3.0, 0.0, &[0]),
            task(CLIENT, 1.0, 0.0, &[1, 2]),
        ];
        assert_eq!([1, 2, 9].map(|size| finish(&tasks, [1, 1, size])), [9.5, 6.5, 6.5]);
    }
}
