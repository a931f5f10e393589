//! Sub-commands, one file each.

mod bisect;
mod cache;
mod check;
mod clangd;
mod cluster;
mod completions;
mod doctor;
mod inspect;
mod kernels;
mod prune;
mod reference;
mod report;
mod shims;
mod step;
mod suggestion;
mod toolkit;
mod why;

use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use warpcc_driver::{Environment, OWN_FLAGS, Result};

#[derive(Parser)]
#[command(
    name = "warpcc",
    about = "Runs nvcc's or clang's steps in parallel and cached, to the same GPU code",
    override_usage = "warpcc nvcc ARGS\n       warpcc [clang++] ARGS\n       warpcc COMMAND",
    help_template = "{about}\n\n{usage-heading} {usage}\n\n{before-help}{all-args}",
    before_help = own_flags()
)]
enum Command {
    /// Install, list and remove CUDA toolkits
    #[command(subcommand)]
    Toolkit(toolkit::Action),
    /// Show the toolkits and compilers found, what is wrong with them, and the fix
    Doctor(doctor::Args),
    /// Show the cache's statistics, or empty it
    #[command(subcommand)]
    Cache(cache::Action),
    /// Start a cluster of one machine, to try sending steps to
    #[command(subcommand)]
    Cluster(cluster::Action),
    /// Make a folder whose nvcc and clang++ are warpcc, for builds that want a toolkit
    Shims(shims::Args),
    Report(report::Report),
    Why(why::Why),
    Inspect(inspect::Inspect),
    Kernels(kernels::Kernels),
    Check(check::Check),
    Prune(prune::Prune),
    Bisect(bisect::Bisect),
    Clangd(clangd::Clangd),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Print the reference of flags, variables and commands, as Markdown
    #[command(hide = true)]
    Reference,
    #[command(hide = true)]
    Step(step::Args),
}

/// Whether a first argument is meant for warpcc itself and not for a compiler.
pub fn is_command(first: &OsStr) -> bool {
    let name = first.to_str().unwrap_or_default();
    ["help", "--help", "-h"].contains(&name) || Command::has_subcommand(name)
}

/// Refuses a first argument that is neither a file nor a program, and so a mistyped command.
pub fn refuse_mistyped(first: &OsStr, environment: &Environment) -> Result<()> {
    suggestion::refuse(first, Command::command, environment)
}

pub fn run(args: Vec<OsString>, environment: &Environment) -> Result<ExitCode> {
    match Command::parse_from(args) {
        Command::Toolkit(action) => toolkit::run(action, environment),
        Command::Doctor(args) => doctor::run(args, environment),
        Command::Cache(action) => cache::run(action, environment),
        Command::Cluster(action) => cluster::run(action, environment),
        Command::Shims(args) => shims::run(args, environment),
        Command::Completions(args) => completions::run(args, Command::command(), environment),
        Command::Report(command) => command.run(environment),
        Command::Why(command) => command.run(environment),
        Command::Inspect(command) => command.run(),
        Command::Kernels(command) => command.run(environment),
        Command::Clangd(command) => command.run(environment),
        Command::Check(command) => command.run(environment),
        Command::Prune(command) => command.run(),
        Command::Bisect(command) => command.run(environment),
        Command::Reference => reference::run(Command::command()),
        Command::Step(args) => step::run(args, environment),
    }
}

fn own_flags() -> String {
    let mut text = String::from("Flags that warpcc adds to both compilers' own:");
    for flag in OWN_FLAGS {
        text += &format!("\n  {:<32} {}", flag.usage(), flag.help);
    }
    text
}
