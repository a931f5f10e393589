//! Saves a process part-way through its input, and resumes it on any input that begins alike.
//!
//! A process that is stopped as it asks for byte N of its input has seen the first N bytes, its
//! arguments and environment, and the answers to its system calls. All of those are either in the
//! image's name or checked again before it runs, so the image is the state that a fresh process
//! would reach. The input is preprocessed text, of which only the line markers are understood.
//!
//! Start at [`Attempt`].

#![deny(unsafe_code)]

mod attempt;
mod choice;
mod facts;
mod folder;
mod history;
mod image;
mod machine;
mod names;
mod packing;
mod process;
mod store;
mod task;
mod text;

pub use attempt::{Attempt, Summary};
pub use machine::check_support;
pub use process::Ending;
pub use store::Store;
pub use task::{Access, Arg, Refusal, Task};
