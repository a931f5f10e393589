//! Results by content.
//!
//! An action's key names a manifest. The manifest holds a few results, each with the dependencies
//! that the action was seen to have. The first whose dependencies still hold is a hit.
//!
//! Start at [`CachingExecutor`].

#![forbid(unsafe_code)]

mod absences;
mod ahead;
mod artifacts;
mod backend;
mod blob;
mod cache;
mod cutoff;
mod dependencies;
mod disk;
mod encoded;
mod entry;
mod executor;
mod files;
mod graphs;
mod history;
mod insert;
mod key;
mod loader_cache;
mod manifest;
mod observe;
mod provenance;
mod record;
mod search_paths;
mod stamp;
mod store;
mod team;
mod text;
mod ties;
mod usage;
mod variables;

pub use backend::Remote;
pub use cache::Cache;
pub use disk::Disk;
pub use executor::CachingExecutor;
pub use observe::{Executable, is_idly_asked};
pub use provenance::{Provenance, Used};
pub use stamp::Stamp;
pub use usage::{StageStats, Stats, TeamStats};
pub use variables::is_volatile;
