//! Runs a graph of commands in parallel, with a content cache and a machine-wide budget.
//!
//! This crate knows nothing about CUDA, prints nothing and never reads the process environment.

mod artifacts;
mod budget;
mod cache;
mod digest;
mod engine;
mod error;
mod execute;
mod graph;
mod observe;
mod order;
mod publish;
mod report;
mod schedule;
mod session;
mod settings;
#[allow(clippy::new_without_default, reason = "making a `Hold` changes the process")]
mod sys;
mod trace;
mod truncation;
mod work;

pub use cache::{StageStats, Stats};
pub use engine::Engine;
pub use error::Error;
pub use graph::{Action, Builtin, Caching, Command, Graph, Job, Placement, Printed, WORK};
pub use report::{CacheResult, Event, Failure, JobReport, Outcome, Report};
pub use settings::{CacheSettings, Settings};
pub use sys::lock_file::LockFile;
pub use sys::procfs::ancestors;
pub use sys::support::Watching;
pub use sys::{follow, signals};
pub use work::{is_plain, is_work};
