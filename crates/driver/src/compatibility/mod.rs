//! What a driver does with a module on a GPU. docs/reference/inspecting.md gives each rule's source.

mod drivers;
mod gpus;
mod verdict;

pub use drivers::Driver;
pub use gpus::{GENERATIONS, Generation, parse_gpu};
pub use verdict::{Candidate, Machine, Outcome, Stage, Verdict};
