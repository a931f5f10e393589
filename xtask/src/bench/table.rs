//! The results, as Markdown tables.

use std::collections::BTreeMap;

use super::contender::{Contender, Sample};
use super::workload::Scenario;
use crate::entry::Dialect;

pub struct Row {
    pub dialect: Dialect,
    pub workload: String,
    pub scenario: Scenario,
    pub samples: BTreeMap<Contender, Vec<Sample>>,
}

impl Row {
    fn median(&self, contender: Contender, of: fn(&Sample) -> f64) -> f64 {
        let mut values: Vec<f64> = self.samples[&contender].iter().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
    }

    fn fastest_peer(&self) -> Contender {
        let peers =
            self.samples.keys().copied().filter(|contender| *contender != Contender::Warpcc);
        let wall = |peer: &Contender| self.median(*peer, |sample| sample.wall);
        peers.min_by(|a, b| wall(a).total_cmp(&wall(b))).expect("there are peers")
    }

    /// The fastest peer's figure over warpcc's.
    fn ratio(&self, of: fn(&Sample) -> f64) -> f64 {
        self.median(self.fastest_peer(), of) / self.median(Contender::Warpcc, of)
    }

    pub fn markdown(&self) -> String {
        let seconds =
            |value: f64| if value < 0.1 { format!("{value:.4}") } else { format!("{value:.2}") };
        let walls: Vec<String> = self
            .samples
            .keys()
            .map(|&contender| seconds(self.median(contender, |sample| sample.wall)))
            .collect();
        let ours = |of| self.median(Contender::Warpcc, of);
        format!(
            "| {} | {} | {} | **{:.2}x** | {} | {:.2}x | {:.0} | {:.2}x |",
            self.workload,
            self.scenario.name(),
            walls.join(" | "),
            self.ratio(|sample| sample.wall),
            seconds(ours(|sample| sample.cpu)),
            self.ratio(|sample| sample.cpu),
            ours(|sample| sample.memory),
            self.ratio(|sample| sample.memory),
        )
    }
}

pub fn heading(dialect: Dialect, contenders: impl Iterator<Item = Contender>) -> String {
    let names: Vec<&str> = contenders.map(Contender::name).collect();
    format!(
        "\n| {} | Scenario | {} | Faster by | warpcc's CPU | Less by | warpcc's MB | Less by |\n|---|---|{}",
        front_end(dialect),
        names.join(" | "),
        "--:|".repeat(names.len() + 5)
    )
}

fn front_end(dialect: Dialect) -> &'static str {
    if dialect == Dialect::Nvcc { "nvcc" } else { "clang" }
}
