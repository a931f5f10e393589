//! `warpcc cache`: shows or empties the cache.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;

use serde_json::{Value, json};
use warpcc_cache::{Disk, StageStats, Stats};
use warpcc_driver::settings::cache_settings;
use warpcc_driver::{Environment, Error, Result};

use crate::output::Report;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the hits and the time saved per stage, and the reasons for misses
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove every entry, the statistics and the history of builds
    Clear,
}

pub fn run(action: Action, environment: &Environment) -> Result<ExitCode> {
    let cache = cache_settings(environment)?.ok_or_else(|| {
        Error::new("there is no cache, because HOME is not set").hint("set WARPCC_CACHE_DIR")
    })?;
    let cache = Disk::new(&cache);
    let mut report = Report::new();
    match action {
        Action::Stats { json: false } => describe(&cache, &cache.stats()?, &mut report),
        Action::Stats { json: true } => writeln!(report, "{:#}", as_json(&cache, &cache.stats()?)),
        Action::Clear => {
            let size = cache.size();
            cache.clear()?;
            warpcc_driver::history::clear(environment)?;
            writeln!(report, "Removed {} from {}", in_units(size), cache.dir.display());
        }
    }
    report.finish().map(|()| ExitCode::SUCCESS)
}

fn describe(cache: &Disk, stats: &Stats, report: &mut Report) {
    writeln!(report, "Folder  {}", cache.dir.display());
    writeln!(report, "Size    {} of {}", in_units(cache.size()), in_units(cache.max_size));
    writeln!(report, "\n{:<26}{:>10}{:>10}{:>14}", "Stage", "Hits", "Misses", "Time saved");
    let stages = stats.stages.iter().map(|(name, stage)| (name.as_str(), *stage));
    for (name, StageStats { hits, misses, time_saved }) in stages.chain([("total", stats.total())])
    {
        writeln!(report, "{name:<26}{hits:>10}{misses:>10}{:>12.1} s", time_saved.as_secs_f64());
    }
    list("Reasons for misses", &stats.misses, report);
    list("Other counts", &stats.counts, report);
}

fn list(title: &str, counts: &BTreeMap<String, u64>, report: &mut Report) {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    if !counts.is_empty() {
        writeln!(report, "\n{title}");
    }
    for (name, count) in counts {
        writeln!(report, "{count:>8}  {name}");
    }
}

fn as_json(cache: &Disk, stats: &Stats) -> Value {
    let row = |StageStats { hits, misses, time_saved }| json!({ "hits": hits, "misses": misses, "seconds_saved": time_saved.as_secs_f64() });
    let stages: BTreeMap<_, _> =
        stats.stages.iter().map(|(name, stage)| (name, row(*stage))).collect();
    json!({
        "folder": cache.dir.to_string_lossy(),
        "size": cache.size(),
        "max_size": cache.max_size,
        "stages": stages,
        "total": row(stats.total()),
        "miss_reasons": stats.misses,
        "counts": stats.counts,
    })
}

fn in_units(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).clamp(1, 4);
    let unit = ["kB", "MB", "GB", "TB"][power as usize - 1];
    format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
}
