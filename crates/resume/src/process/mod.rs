//! A traced x86-64 process: what it may do, and how it is saved and put back.

mod calls;
mod follower;
mod maps;
mod numbers;
mod restore;
mod run;
mod save;
mod script;
#[allow(unsafe_code)]
mod sys;

pub use follower::Follower;
pub use run::Process;
pub use sys::{Ending, Tracee, can_restore_layout, cpu_features};
