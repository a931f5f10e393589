//! Asks each compiler for its steps and lifts the answer into a [`Plan`].
//!
//! The flags of `-cc1`, cudafe++ and cicc are private and change with each release, so they are
//! never built here, only carried.

pub mod clang;
mod clang_targets;
mod host_compiler;
pub mod nvidia;
mod nvidia_names;
pub mod shell;

use crate::plan::Plan;
use crate::session::Answer;

pub enum Planned {
    Plan(Plan),
    /// The compiler would not take the command line, and said why.
    Refused(Answer),
    /// Only the compiler itself can give its result.
    Bare,
}
