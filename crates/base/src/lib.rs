//! What the toolkit, the planner and the driver all need.

mod environment;
mod error;
pub mod words;

pub use environment::{CALLED, Environment, is_cache, is_executable_image, is_program, is_script};
pub use error::{Error, Result};
