//! Which actions may start before their usual input is written.

use std::collections::BTreeMap;

use warpcc_action::{Graph, Order};

#[derive(Default)]
pub struct Ahead {
    /// Each that has not been tried, and the unfinished action that writes its usual input.
    writers: BTreeMap<usize, usize>,
}

impl Ahead {
    /// `is_finished` is true of the actions that were hits.
    pub fn new(graph: &Graph, is_finished: impl Fn(usize) -> bool) -> Self {
        let writer = |index: usize| {
            let input = graph.actions[index].usual_input.as_ref()?;
            let writer = graph.actions[..index].iter().rposition(|it| it.outputs.contains(input));
            Some((index, writer.filter(|&writer| !is_finished(writer))?))
        };
        Self { writers: (0..graph.actions.len()).filter_map(writer).collect() }
    }

    /// Those that wait for nothing else.
    pub fn candidates(&self, order: &Order) -> Vec<usize> {
        self.writers.keys().copied().filter(|&index| order.awaited(index) == 1).collect()
    }

    pub fn note_tried(&mut self, index: usize) {
        self.writers.remove(&index);
    }

    pub fn note_finished(&mut self, index: usize) {
        self.writers.retain(|_, writer| *writer != index);
    }
}
