//! What comes of asking the compiler for its steps.

use crate::context::Answer;
use crate::model::Plan;

pub enum Planned {
    Plan(Plan),
    /// The compiler would not take the command line, and said why.
    Refused(Answer),
    /// Only the compiler itself can give its result.
    Bare,
}
