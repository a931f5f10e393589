//! Actions, their graph and results, and the trait that executors implement.
//!
//! This crate knows nothing about CUDA, and runs nothing.

#![forbid(unsafe_code)]

mod access;
mod action;
mod bindings;
mod contents;
mod cutoff;
mod digest;
mod error;
mod executor;
mod graph;
mod names;
mod relocation;
mod result;
mod stopper;
mod travel;
mod warnings;

pub use access::{Access, Observer, Use};
pub use action::{
    Action, Builtin, Caching, Command, LONGEST_LINE, Placement, Printed, Program, Resumable,
};
pub use bindings::{Bindings, Format, Slots, is_whole_path, joined};
pub use contents::{Body, Contents};
pub use cutoff::Cutoff;
pub use digest::{Digest, encode};
pub use error::Error;
pub use executor::{Attempt, Claim, Executor, Pending, Results};
pub use graph::{Graph, Order};
pub use names::{WORK, begins_path, is_plain, is_work, matches_any};
pub use relocation::{FileTest, Relocation};
pub use result::{ActionResult, CacheResult, Event, Failure, Miss, Outcome};
pub use stopper::Stopper;
pub use travel::{Away, Guess, Need, Portable, Site, Trip};
pub use warnings::{Warning, Warnings};
