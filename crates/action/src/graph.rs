//! The graph, and which of its actions wait for which.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::Action;

/// Actions in an order that would work serially. Each waits for the ones that write its inputs.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub actions: Vec<Action>,
}

pub struct Order {
    dependents: Vec<Vec<usize>>,
    /// For each action, how many actions it still waits for.
    dependencies: Vec<usize>,
    ready: BTreeSet<usize>,
}

impl Order {
    pub fn new(graph: &Graph) -> Self {
        let mut dependents = vec![Vec::new(); graph.actions.len()];
        let mut dependencies = Vec::new();
        for (action, own) in graph.dependencies().iter().enumerate() {
            own.iter().for_each(|&dependency| dependents[dependency].push(action));
            dependencies.push(own.len());
        }
        let ready = (0..dependencies.len()).filter(|&action| dependencies[action] == 0).collect();
        Self { dependents, dependencies, ready }
    }

    pub fn next_ready(&mut self) -> Option<usize> {
        self.ready.pop_first()
    }

    pub fn finish(&mut self, action: usize) {
        for &next in &self.dependents[action] {
            self.dependencies[next] -= 1;
            self.ready.extend((self.dependencies[next] == 0).then_some(next));
        }
    }

    /// Of the actions that this one still waits for.
    pub fn awaited(&self, action: usize) -> usize {
        self.dependencies[action]
    }

    /// Has an action come up again, if it is ready.
    pub fn put_back(&mut self, action: usize) {
        self.ready.extend((self.dependencies[action] == 0).then_some(action));
    }

    /// For each action, the time from its start to the end of the longest path through it.
    pub fn remaining(&self, mut times: Vec<u64>) -> Vec<u64> {
        for action in (0..times.len()).rev() {
            times[action] +=
                self.dependents[action].iter().map(|&next| times[next]).max().unwrap_or(0);
        }
        times
    }
}

impl Graph {
    /// For each action, the earlier actions that it waits for.
    pub fn dependencies(&self) -> Vec<Vec<usize>> {
        let mut all = Vec::new();
        let mut writers: HashMap<&Path, usize> = HashMap::new();
        let mut readers: HashMap<&Path, Vec<usize>> = HashMap::new();
        let mut barrier = None;
        for (index, action) in self.actions.iter().enumerate() {
            let mut dependencies: Vec<usize> = barrier.into_iter().collect();
            if action.barrier {
                dependencies.extend(barrier.unwrap_or(0)..index);
                barrier = Some(index);
            }
            for input in &action.inputs {
                dependencies.extend(writers.get(input.as_path()));
                readers.entry(input).or_default().push(index);
            }
            for output in &action.outputs {
                dependencies.extend(writers.insert(output, index));
                dependencies.extend(readers.remove(output.as_path()).unwrap_or_default());
            }
            dependencies.sort_unstable();
            dependencies.dedup();
            dependencies.retain(|&dependency| dependency != index);
            all.push(dependencies);
        }
        all
    }
}
