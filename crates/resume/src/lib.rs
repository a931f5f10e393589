//! Saves a process part-way through its input, and resumes it on any input that begins alike.
//!
//! A process that is stopped as it asks for byte N of its input has seen the first N bytes, its
//! arguments and environment, and the answers to its system calls. All of those are either in the
//! image's name or checked again before it runs, so the image is the state that a fresh process
//! would reach. The input is preprocessed text, of which only the line markers are understood, or the
//! source that gcc's preprocessor is given.
//!
//! Start at [`Attempt`].

#![deny(unsafe_code)]

mod attempt;
mod choice;
mod facts;
mod folder;
mod heads;
mod history;
mod image;
mod in_order;
mod machine;
mod names;
mod packing;
mod process;
mod setup;
mod source;
mod store;
mod task;
mod text;
mod whole;

pub use attempt::Attempt;
pub use machine::check_support;
pub use process::Ending;
pub use store::Store;
pub use task::{Access, Arg, Refusal, Summary, Task};
