//! Runs actions on this machine: the scheduler, the budget, the work folder, processes and their watch.

mod admission;
mod ahead;
pub mod atomic;
pub mod budget;
mod cores;
mod loan;
mod local;
pub mod publish;
pub mod schedule;
mod settings;
#[allow(clippy::new_without_default, reason = "making a `Hold` changes the process")]
pub mod sys;
mod trace;
mod truncation;
mod work;
mod workspace;

pub use local::{Execution, LocalExecutor};
pub use settings::{CacheSettings, Settings};
pub use sys::lock_file::LockFile;
pub use sys::procfs::ancestors;
pub use sys::support::Watching;
pub use sys::{follow, signals};
pub use work::WorkFolder;
pub use workspace::Workspace;
