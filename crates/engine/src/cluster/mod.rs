//! Runs actions on a cluster, through the Remote Execution API.
//!
//! An action travels with a guess at the files that it will read, and with warpcc itself, which puts
//! them at their own paths on the worker and watches the run. The result stands only if every path
//! and variable that the action asked about has the same answer here. Otherwise it runs here.
//!
//! Start at `executor.rs`.

mod check;
mod executor;
mod guesses;
mod job;
mod journey;
mod log;
mod notes;
mod parcel;
mod server;
mod setback;
mod settings;
mod verify;
mod view;
mod worker;

pub use check::check_cluster;
pub use executor::ClusterExecutor;
pub use server::Cluster;
pub use settings::ClusterSettings;
pub use worker::work_for_cluster;
