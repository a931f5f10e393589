//! From a command line to a plan, and from a plan to actions. All of warpcc's CUDA policy is here.
//!
//! Planning starts no process and writes no file. What it cannot know, it asks of a [`Machine`].

mod assembler;
mod builtins;
mod context;
mod fixed;
pub mod flags;
mod lift;
mod lower;
pub mod model;
mod passes;
mod pipeline;
mod planner;
mod portable;
pub mod print;
pub mod request;
mod shell;
mod shortcuts;
mod tokens;
mod trial_link;

pub use assembler::Assembler;
pub use context::{Answer, Context, Folder, Machine, Memory, Tools};
pub use lift::nvcc::command as nvcc_command;
pub use lower::lower;
pub use passes::link::hints as link_hints;
pub use passes::link::ptxas_choice::Choice as LinkPtxas;
pub use planner::{Decision, plan};
pub use portable::mark_portable;
pub use shortcuts::savings::savings;

/// One of the steps that warpcc does itself, by the name that a printed plan gives it.
pub fn builtin(name: &str) -> Option<model::Builtin> {
    let of_shortcuts = shortcuts::ALL.iter().flat_map(|shortcut| shortcut.builtins);
    let mut all = builtins::ALL.iter().chain(passes::link::BUILTINS).chain(of_shortcuts);
    all.find(|builtin| builtin.name == name).copied()
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
