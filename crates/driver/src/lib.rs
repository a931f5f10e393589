//! Joins warpcc's parts: it finds the compiler, has a plan made, runs it and delivers the outputs.

pub mod bisect;
pub mod compatibility;
mod compile;
mod console;
mod ending;
mod failure;
pub mod history;
mod invocation;
mod other_caches;
mod own_gpus;
mod rounds;
mod script;
mod session;
pub mod settings;
pub mod tool_shims;
mod tools;
mod variables;

pub use compile::compile;
pub use console::Console;
pub use ending::Ending;
pub use invocation::{Invocation, dialect_of};
pub use settings::engine_settings;
pub use variables::VARIABLES;
pub use warpcc_base::{Environment, Error, Result};
pub use warpcc_plan::builtin;
pub use warpcc_plan::flags::{OWN_FLAGS, OwnFlag, traced_args};
pub use warpcc_plan::request::Dialect;
pub use warpcc_toolkit as toolkit;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
