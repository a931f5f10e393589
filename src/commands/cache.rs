//! `warpcc cache`: shows or empties the cache.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;

use serde_json::{Value, json};
use warpcc_cache::{Disk, StageStats, Stats, TeamStats};
use warpcc_driver::settings::{cache_settings, team_settings};
use warpcc_driver::{Environment, Error, Result};

use crate::output::Report;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show the hits and the time saved per stage, the reasons for misses, and the team cache's part
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove every entry, the statistics and the history of builds; a team cache is left alone
    Clear,
}

pub fn run(action: Action, environment: &Environment) -> Result<ExitCode> {
    let cache = cache_settings(environment)?.ok_or_else(|| {
        Error::new("there is no cache, because HOME is not set").hint("set WARPCC_CACHE_DIR")
    })?;
    let cache = Disk::new(&cache);
    let team = team_settings(environment).ok().flatten().map(|team| team.endpoint.to_string());
    let mut report = Report::new();
    match action {
        Action::Stats { json: false } => describe(&cache, &cache.stats()?, team, &mut report),
        Action::Stats { json: true } => {
            writeln!(report, "{:#}", as_json(&cache, &cache.stats()?, team))
        }
        Action::Clear => {
            let size = cache.size();
            cache.clear()?;
            warpcc_driver::history::clear(environment)?;
            writeln!(report, "Removed {} from {}", in_units(size), cache.dir.display());
        }
    }
    report.finish().map(|()| ExitCode::SUCCESS)
}

fn describe(cache: &Disk, stats: &Stats, team: Option<String>, report: &mut Report) {
    writeln!(report, "Folder  {}", cache.dir.display());
    writeln!(report, "Size    {} of {}", in_units(cache.size()), in_units(cache.max_size));
    writeln!(report, "\n{:<26}{:>10}{:>10}{:>14}", "Stage", "Hits", "Misses", "Time saved");
    let stages = stats.stages.iter().map(|(name, stage)| (name.as_str(), *stage));
    for (name, StageStats { hits, misses, time_saved }) in stages.chain([("total", stats.total())])
    {
        writeln!(report, "{name:<26}{hits:>10}{misses:>10}{:>12.1} s", time_saved.as_secs_f64());
    }
    if team.is_some() || stats.team != TeamStats::default() {
        describe_team(&stats.team, team, report);
    }
    list("Reasons for misses", &stats.misses, report);
    list("Other counts", &stats.counts, report);
}

fn describe_team(stats: &TeamStats, url: Option<String>, report: &mut Report) {
    writeln!(report, "\nTeam cache  {}", url.as_deref().unwrap_or("(none is set now)"));
    for (name, value) in [
        ("Remote hits", stats.steps.hits.to_string()),
        ("Remote misses", stats.steps.misses.to_string()),
        ("Time saved", format!("{:.1} s", stats.steps.time_saved.as_secs_f64())),
        ("Downloaded", in_units(stats.bytes_downloaded)),
        ("Uploaded", in_units(stats.bytes_uploaded)),
        ("Errors", stats.errors.to_string()),
    ] {
        writeln!(report, "  {name:<24}{value:>10}");
    }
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

fn as_json(cache: &Disk, stats: &Stats, team: Option<String>) -> Value {
    let row = |StageStats { hits, misses, time_saved }| json!({ "hits": hits, "misses": misses, "seconds_saved": time_saved.as_secs_f64() });
    let stages: BTreeMap<_, _> =
        stats.stages.iter().map(|(name, stage)| (name, row(*stage))).collect();
    json!({
        "folder": cache.dir.to_string_lossy(),
        "size": cache.size(),
        "max_size": cache.max_size,
        "stages": stages,
        "total": row(stats.total()),
        "remote": {
            "url": team,
            "hits": stats.team.steps.hits,
            "misses": stats.team.steps.misses,
            "seconds_saved": stats.team.steps.time_saved.as_secs_f64(),
            "bytes_downloaded": stats.team.bytes_downloaded,
            "bytes_uploaded": stats.team.bytes_uploaded,
            "errors": stats.team.errors,
        },
        "miss_reasons": stats.misses,
        "counts": stats.counts,
    })
}

fn in_units(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).clamp(1, 4);
    let unit = ["kB", "MB", "GB", "TB"][power as usize - 1];
    format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
}
