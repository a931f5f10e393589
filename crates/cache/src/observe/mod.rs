//! Learns what an action's result depends on by watching what the action does.

mod executable;
mod findings;
mod footprint;
mod recorder;
mod searches;
mod uses;

pub use executable::Executable;
pub use findings::Findings;
pub use recorder::{Recorder, is_idly_asked};
