//! Runs the program generator for as long as asked.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Instant, SystemTime};

use warpcc_testkit::generator::{Dialect, check};

use crate::project::{Result, build_warpcc, run, workspace};

#[derive(clap::Args)]
pub struct Options {
    /// The first seed [default: the time]
    #[arg(long)]
    seed: Option<u64>,
    /// Go on to further seeds for this long
    #[arg(long, default_value_t = 0)]
    minutes: u64,
    /// The binary to test [default: a release build of this checkout]
    #[arg(long)]
    warpcc: Option<PathBuf>,
}

pub fn generate(options: &Options) -> Result {
    let warpcc = match &options.warpcc {
        Some(path) => {
            path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))?
        }
        None => build_warpcc()?,
    };
    let first = options.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
    let (start, mut stages, mut failures) = (Instant::now(), BTreeSet::new(), 0);
    for seed in first..=u64::MAX {
        for dialect in [Dialect::Clang, Dialect::Nvcc] {
            let mismatch = match check(&warpcc, seed, dialect) {
                Ok(ran) => {
                    println!("seed {seed}, {dialect:?}: same");
                    stages.extend(ran);
                    continue;
                }
                Err(mismatch) => mismatch,
            };
            let kept = workspace().join(format!("target/generated/{seed}-{dialect:?}"));
            std::fs::create_dir_all(&kept)?;
            run(Command::new("cp").arg("-RT").arg(mismatch.sandbox.dir()).arg(&kept))?;
            println!("{}\nThe files are in {}", mismatch.text, kept.display());
            println!("To try it again: cargo xtask generate --seed {seed}\n");
            failures += 1;
        }
        if start.elapsed().as_secs() / 60 >= options.minutes {
            break;
        }
    }
    println!("Stages that ran: {}", Vec::from_iter(stages).join(", "));
    if failures == 0 { Ok(()) } else { Err(format!("{failures} projects differ").into()) }
}
