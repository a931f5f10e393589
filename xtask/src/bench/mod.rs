//! Times warpcc and its peers in turn, and checks that warpcc's code is the bare compiler's.

pub mod cluster;
pub mod commits;
mod contender;
mod table;
pub mod team;
mod workload;

use std::collections::BTreeMap;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use contender::{Contender, Runner, Sample};
use table::Row;
use workload::{Compile, Kind, Scenario, Workload};

use crate::entry::{self, Dialect};
use crate::project::{Result, build_warpcc};

/// A hit takes milliseconds, so it is repeated.
const HITS_PER_RUN: usize = 9;

/// ccache will not trust a file that was written within the last second.
const SETTLING_TIME: Duration = Duration::from_millis(1100);

#[derive(clap::Args)]
pub struct Options {
    /// How often each measurement is taken
    #[arg(long, default_value = "3")]
    runs: NonZero<usize>,
    /// [default: both]
    #[arg(long, value_delimiter = ',')]
    front_end: Vec<Dialect>,
    /// [default: all, or none with --compile-commands]
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Kind>,
    /// The cold build always runs [default: all]
    #[arg(long, value_delimiter = ',')]
    scenario: Vec<Scenario>,
    /// Also build the CUDA entries of this file. The edits are to a function added to the first
    #[arg(long, value_name = "FILE")]
    compile_commands: Vec<PathBuf>,
    /// Only the first N entries of each
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Beside the bare compiler [default: all]
    #[arg(long, value_delimiter = ',')]
    peer: Vec<Contender>,
    /// Time this program instead of a new release build
    #[arg(long, value_name = "FILE")]
    warpcc: Option<PathBuf>,
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

pub fn run(options: &Options) -> Result {
    let warpcc = options.warpcc.clone().map_or_else(build_warpcc, Ok)?;
    let mut workloads = Vec::new();
    if options.compile_commands.is_empty() || !options.workload.is_empty() {
        for &dialect in or_all(&options.front_end) {
            workloads.extend(
                or_all(&options.workload).iter().map(|&kind| Workload::built_in(kind, dialect)),
            );
        }
    }
    for file in &options.compile_commands {
        let mut entries = entry::load(file, "")?;
        entries.truncate(options.limit.unwrap_or(usize::MAX));
        workloads.push(Workload::of_entries(
            &file.file_stem().unwrap_or_default().to_string_lossy(),
            entries,
        )?);
    }
    workloads.sort_by_key(|workload| workload.dialect == Dialect::Nvcc);

    println!(
        "Medians; times in seconds. Ratios are the figure of the peer with the least wall time over warpcc's."
    );
    let mut rows: Vec<Row> = Vec::new();
    for workload in &workloads {
        if rows.last().is_none_or(|row| row.dialect != workload.dialect) {
            println!(
                "{}",
                table::heading(
                    workload.dialect,
                    Contender::chosen(workload.dialect, &options.peer)
                )
            );
        }
        for row in measure(workload, options, &warpcc)? {
            println!("{}", row.markdown());
            rows.push(row);
        }
    }
    let samples = rows.iter().flat_map(|row| &row.samples[&Contender::Warpcc]);
    let own_memory = samples.map(|sample| sample.warpcc_memory).fold(0.0, f64::max);
    println!(
        "\nwarpcc's own process peaked at {own_memory:.0} MB. Its machine code was the bare compiler's in every workload."
    );
    Ok(())
}

fn measure(workload: &Workload, options: &Options, warpcc: &Path) -> Result<Vec<Row>> {
    let wanted = |scenario: &Scenario| {
        *scenario == Scenario::Cold || or_all(&options.scenario).contains(scenario)
    };
    let scenarios = Scenario::value_variants().iter().copied().filter(wanted);
    let scenarios: Vec<Scenario> = scenarios.filter(|&scenario| workload.has(scenario)).collect();
    let row = |&scenario| Row {
        dialect: workload.dialect,
        workload: workload.name.clone(),
        scenario,
        samples: BTreeMap::new(),
    };
    let mut rows: Vec<Row> = scenarios.iter().map(row).collect();
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    let folder_of = |scenario| folders[usize::from(scenario == Scenario::SecondCheckout)].path();
    let last_folder = folder_of(scenarios[scenarios.len() - 1]);
    let last = workload.compiles(last_folder);

    for _ in 0..options.runs.get() {
        let mut bare_code = Vec::new();
        for contender in Contender::chosen(workload.dialect, &options.peer) {
            let runner = Runner::start(contender, warpcc)?;
            // Without a cache, the time depends only on how many files are compiled.
            let mut uncached: BTreeMap<usize, Sample> = BTreeMap::new();
            for (index, row) in rows.iter_mut().enumerate() {
                // The bare compiler starts from the last state, which warpcc's objects are checked in.
                let (edits, folder) = match contender.has_cache() {
                    true => (&scenarios[..=index], folder_of(row.scenario)),
                    false => (&scenarios[..], last_folder),
                };
                workload.write(folder, edits)?;
                let compiles = workload.compiles(folder);
                let edits_one = matches!(row.scenario, Scenario::KernelEdit | Scenario::HostEdit);
                let rebuilt = if edits_one { &compiles[..1] } else { &compiles };
                let samples = row.samples.entry(contender).or_default();
                if let Some(sample) = uncached.get(&rebuilt.len()) {
                    samples.push(*sample);
                    continue;
                }
                if contender == Contender::Ccache {
                    std::thread::sleep(SETTLING_TIME);
                }
                samples.push(runner.build(rebuilt)?);
                if !contender.has_cache() {
                    uncached.extend(samples.last().map(|sample| (rebuilt.len(), *sample)));
                } else if row.scenario == Scenario::Unchanged
                    && samples.last().is_some_and(|sample| sample.wall < 0.5)
                {
                    for _ in 1..HITS_PER_RUN {
                        samples.push(runner.build(rebuilt)?);
                    }
                }
            }
            match contender {
                Contender::Bare => bare_code = machine_code(&last)?,
                Contender::Warpcc => {
                    // Line information holds the time of the edited source, which has been written since.
                    let ours = machine_code(&last)?;
                    if last_folder == folders[0].path() {
                        Runner::start(Contender::Bare, warpcc)?.build(&last[..1])?;
                        bare_code.splice(..1, machine_code(&last[..1])?);
                    }
                    check_same(&bare_code, &ours, &last)?;
                }
                _ => {}
            }
        }
    }
    Ok(rows)
}

/// The cubins of each object.
fn machine_code(compiles: &[Compile]) -> Result<Vec<Vec<Vec<u8>>>> {
    let cubins = |compile: &Compile| {
        let images = warpcc_testkit::read_images(&fs::read(&compile.object)?).into_iter();
        Ok(images.filter(|image| image.name.starts_with("sass")).map(|image| image.bytes).collect())
    };
    compiles.iter().map(cubins).collect()
}

fn check_same(bare: &[Vec<Vec<u8>>], ours: &[Vec<Vec<u8>>], compiles: &[Compile]) -> Result {
    for ((bare, ours), compile) in bare.iter().zip(ours).zip(compiles) {
        let differs = |(bare, ours): (&Vec<u8>, &Vec<u8>)| {
            !warpcc_testkit::differences(bare, ours).is_empty()
        };
        if bare.len() != ours.len() || bare.iter().zip(ours).any(differs) {
            return Err(format!(
                "warpcc's machine code for {} is not the bare compiler's",
                compile.source.display()
            )
            .into());
        }
    }
    Ok(())
}
