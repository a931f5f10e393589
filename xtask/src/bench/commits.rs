//! Builds a project's real commits, each with the cache warm from the commit before, and compares every
//! cubin with the bare compiler's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::contender::{Contender, Runner};
use super::table::{self, Row};
use super::workload::{Scenario, TREE, Workload};
use super::{check_same, machine_code};
use crate::entry;
use crate::project::{Result, build_warpcc, run};

const REUSED: &str = "device code unchanged";

#[derive(clap::Args)]
pub struct Options {
    /// The commands, which must suit every commit
    #[arg(long, value_name = "FILE")]
    compile_commands: PathBuf,
    /// The git repository of their sources. A clone of it is built
    #[arg(long, value_name = "DIR")]
    repository: PathBuf,
    /// Oldest first
    #[arg(long, required = true, value_delimiter = ',')]
    commit: Vec<String>,
    /// Beside the bare compiler [default: all]
    #[arg(long, value_delimiter = ',')]
    peer: Vec<Contender>,
    /// Do not build each commit's parent first, since those in between change none of the files
    #[arg(long)]
    consecutive: bool,
    /// Time this program instead of a new release build
    #[arg(long, value_name = "FILE")]
    warpcc: Option<PathBuf>,
}

pub fn run_all(options: &Options) -> Result {
    let warpcc = options.warpcc.clone().map_or_else(build_warpcc, Ok)?;
    let name = options.compile_commands.file_stem().unwrap_or_default().to_string_lossy();
    let workload = Workload::of_entries(&name, entry::load(&options.compile_commands, "")?)?;
    let folder = tempfile::tempdir()?;
    let (tree, compiles) = (folder.path().join(TREE), workload.compiles(folder.path()));
    run(Command::new("git").args(["clone", "-q"]).arg(&options.repository).arg(&tree))?;

    let contenders: Vec<_> = Contender::chosen(workload.dialect, &options.peer).collect();
    let runners = contenders.iter().map(|&contender| Runner::start(contender, &warpcc));
    let runners = runners.collect::<Result<Vec<_>>>()?;
    let ours = &runners[runners.len() - 1];
    let dialect = workload.dialect;
    let row = |workload| Row {
        dialect,
        workload,
        scenario: Scenario::RealCommit,
        samples: BTreeMap::new(),
    };
    let (mut all, mut reused) = (row(format!("{}, median", workload.name)), 0);
    println!("{}", table::heading(workload.dialect, contenders.iter().copied()));
    for (index, commit) in options.commit.iter().enumerate() {
        if index == 0 || !options.consecutive {
            check_out(&tree, &format!("{commit}^"))?;
            for (_, runner) in contenders.iter().zip(&runners).filter(|(it, _)| it.has_cache()) {
                runner.build(&compiles)?;
            }
        }
        check_out(&tree, commit)?;
        let (before, mut bare, mut samples) = (ours.hits(REUSED)?, Vec::new(), BTreeMap::new());
        for (&contender, runner) in contenders.iter().zip(&runners) {
            let sample = runner.build(&compiles)?;
            samples.insert(contender, vec![sample]);
            all.samples.entry(contender).or_default().push(sample);
            if contender == Contender::Bare {
                bare = machine_code(&compiles)?;
            }
        }
        check_same(&bare, &machine_code(&compiles)?, &compiles)?;
        let count = ours.hits(REUSED)? - before;
        reused += count;
        println!(
            "{}",
            Row { samples, ..row(format!("{commit}, {count} steps reused")) }.markdown()
        );
    }
    println!(
        "{}\n\n{reused} steps were reused. Every cubin was the bare compiler's.",
        all.markdown()
    );
    Ok(())
}

fn check_out(tree: &Path, commit: &str) -> Result {
    run(Command::new("git").args(["checkout", "-q", "--detach", commit]).current_dir(tree))?;
    std::thread::sleep(super::SETTLING_TIME);
    Ok(())
}
