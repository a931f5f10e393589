//! The cache that a team shares. docs/team-cache.md says what it holds, and whom it trusts.
//!
//! It is asked only after a miss here, and what it gives is checked and then kept here.

mod exchange;
mod hooks;
mod link;
mod outputs;
mod pack;
#[cfg(test)]
mod tests;
mod threads;

pub use exchange::Team;
