//! CUDA toolkits: their layouts, finding one, and the store that warpcc installs them into.

mod discover;
mod folders;
pub mod health;
mod layout;
mod links;
pub mod shims;
pub mod stand_ins;
pub mod store;
mod toolkit;
mod version;

pub use discover::{Candidate, Origin, Wish, candidates};
pub use store::ptxas_of_release;
pub use toolkit::{Layout, Notify, Toolkit};
pub use version::{Release, Version};
