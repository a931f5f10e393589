//! Development tasks: `cargo xtask --help`.

mod bench;
mod entry;
mod generate;
mod measure;
mod project;
mod pytorch;
mod replay;
mod setup;
mod shipping;
mod simulate;
mod trace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use crate::project::{cargo, run};

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Install what the tests need, outside the checkout (WARPCC_TEST_TOOLS says where)
    Setup,
    /// Set up, then run `cargo test --workspace` with these arguments
    Test {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Compile a project's CUDA files with the bare compiler and with warpcc, and compare
    Replay(replay::Options),
    /// Compile generated programs with the bare compilers and with warpcc, and compare
    Generate(generate::Options),
    /// Time warpcc and its peers in turn
    Bench(bench::Options),
    /// Time a project's real commits, and check the code that is reused
    BenchCommits(bench::commits::Options),
    /// Time builds from a team cache against ccache's and sccache's, and the builds that fill it
    BenchTeam(bench::team::Options),
    /// Measure what limits the client of a cluster
    BenchCluster(bench::cluster::Options),
    /// Replay a trace on clusters of 16 to 1,024 cores
    Simulate(simulate::Options),
    /// Install PyTorch outside the checkout, and build the example extension through warpcc
    Pytorch,
    /// Build the optimised program, check the glibc that it needs, and run the README's first command
    Release,
    /// Build the program for arm64, with the oldest Rust that is supported
    Arm64,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Setup => setup::run(),
        Task::Bench(options) => setup::run().and_then(|()| bench::run(&options)),
        Task::BenchCommits(options) => {
            setup::run().and_then(|()| bench::commits::run_all(&options))
        }
        Task::BenchTeam(options) => setup::run().and_then(|()| bench::team::run(&options)),
        Task::BenchCluster(options) => setup::run().and_then(|()| bench::cluster::run(&options)),
        Task::Simulate(options) => simulate::run(&options),
        Task::Generate(options) => generate::generate(&options),
        Task::Pytorch => pytorch::run(),
        Task::Release => shipping::release(),
        Task::Arm64 => shipping::arm64(),
        Task::Replay(options) => replay::run(&options),
        // clap drops a leading `--`, which cargo needs.
        Task::Test { .. } => setup::run().and_then(|()| {
            run(cargo().args(["test", "--workspace"]).args(std::env::args_os().skip(2)))
        }),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
