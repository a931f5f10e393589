//! All of warpcc's CUDA policy: flags, toolkits, targets, front ends and plans.

mod assembler;
pub mod bisect;
pub mod compatibility;
mod compile;
mod controls;
mod directives;
mod environment;
mod error;
mod execution;
mod failure;
mod flags;
mod frontend;
mod link;
mod other_caches;
mod plan;
mod request;
mod script;
mod session;
pub mod settings;
mod shortcuts;
pub mod steps;
pub mod toolkit;
mod tools;
mod variables;
mod words;

pub use compile::{Ending, compile};
pub use environment::Environment;
pub use error::{Error, Result};
pub use flags::{OWN_FLAGS, OwnFlag};
pub use link::ptxas_shim;
pub use request::Dialect;
pub use session::Console;
pub use settings::engine_settings;
pub use tools::Invocation;
pub use variables::VARIABLES;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
