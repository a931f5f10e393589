//! Writes the history as compiles end, and reads it back for the commands.

mod journal;
mod store;
mod trails;

pub(crate) use journal::Journal;
pub use store::{clear, log, previous_object, trail};
