//! Runs graphs of actions through a stack of executors. `stack.rs` lists them.
//!
//! This crate knows nothing about CUDA, prints nothing and never reads the process environment.

mod cluster;
mod engine;
mod resuming;
mod stack;
mod team;

pub use cluster::{ClusterSettings, check_cluster, work_for_cluster};
pub use engine::Engine;
pub use resuming::check_resuming;
pub use team::check_team_cache;
pub use warpcc_remote::team::{Checkup, TeamSettings};
