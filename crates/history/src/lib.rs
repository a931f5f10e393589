//! What each compile did, kept for `warpcc report` and `warpcc why`.
//!
//! The history is advice. Nothing in it decides what is compiled, and a failure to write it is
//! passed over.

mod build;
mod log;
mod record;
mod trail;
mod words;

pub use build::{Build, BuildId};
pub use log::Log;
pub use record::{Compile, Micros, Shortcut, Step, StepResult, now, tidy};
pub use trail::{Change, FileState, Inputs, Trail, Turn, Value};
pub use words::{argument_changes, is_secret};
