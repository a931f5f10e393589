//! Actions, their graph and results, and the trait that executors implement.
//!
//! This crate knows nothing about CUDA, and runs nothing.

#![forbid(unsafe_code)]

mod access;
mod action;
mod contents;
mod digest;
mod error;
mod executor;
mod graph;
mod names;
mod result;
mod stopper;
mod travel;
mod warnings;

pub use access::{Access, Observer, Use};
pub use action::{Action, Builtin, Caching, Command, Placement, Printed, Program, Resumable};
pub use contents::{Body, Contents};
pub use digest::{Digest, encode};
pub use error::Error;
pub use executor::{Attempt, Claim, Executor, Pending, Results};
pub use graph::{Graph, Order};
pub use names::{WORK, is_plain, is_work, matches_any};
pub use result::{ActionResult, CacheResult, Event, Failure, Miss, Outcome};
pub use stopper::Stopper;
pub use travel::{Away, Guess, Need, Portable, Site, Trip};
pub use warnings::{Warning, Warnings};
