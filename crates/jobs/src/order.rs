//! Which jobs wait for which.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::Graph;

pub struct Order {
    followers: Vec<Vec<usize>>,
    /// For each job, how many jobs it still waits for.
    leaders: Vec<usize>,
    ready: BTreeSet<usize>,
}

impl Order {
    pub fn new(graph: &Graph) -> Self {
        let mut followers = vec![Vec::new(); graph.jobs.len()];
        let mut leaders = Vec::new();
        for (job, own) in graph.leaders().iter().enumerate() {
            own.iter().for_each(|&leader| followers[leader].push(job));
            leaders.push(own.len());
        }
        let ready = (0..leaders.len()).filter(|&job| leaders[job] == 0).collect();
        Self { followers, leaders, ready }
    }

    pub fn next_ready(&mut self) -> Option<usize> {
        self.ready.pop_first()
    }

    pub fn finish(&mut self, job: usize) {
        for &next in &self.followers[job] {
            self.leaders[next] -= 1;
            self.ready.extend((self.leaders[next] == 0).then_some(next));
        }
    }

    /// For each job, the time from its start to the end of the longest path through it.
    pub fn remaining(&self, mut times: Vec<u64>) -> Vec<u64> {
        for job in (0..times.len()).rev() {
            times[job] += self.followers[job].iter().map(|&next| times[next]).max().unwrap_or(0);
        }
        times
    }
}

impl Graph {
    /// For each job, the earlier jobs that it waits for.
    pub fn leaders(&self) -> Vec<Vec<usize>> {
        let mut all = Vec::new();
        let mut writers: HashMap<&Path, usize> = HashMap::new();
        let mut readers: HashMap<&Path, Vec<usize>> = HashMap::new();
        let mut barrier = None;
        for (index, job) in self.jobs.iter().enumerate() {
            let mut leaders: Vec<usize> = barrier.into_iter().collect();
            if job.barrier {
                leaders.extend(barrier.unwrap_or(0)..index);
                barrier = Some(index);
            }
            for input in &job.inputs {
                leaders.extend(writers.get(input.as_path()));
                readers.entry(input).or_default().push(index);
            }
            for output in &job.outputs {
                leaders.extend(writers.insert(output, index));
                leaders.extend(readers.remove(output.as_path()).unwrap_or_default());
            }
            leaders.sort_unstable();
            leaders.dedup();
            leaders.retain(|&leader| leader != index);
            all.push(leaders);
        }
        all
    }
}
