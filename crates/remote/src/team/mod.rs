//! A team cache's server, as objects by name. Every call blocks.

mod action_cache;
mod buckets;
mod cache;
mod credentials;
mod folder;
mod http;
mod settings;
mod store;
mod web;

pub use cache::{Checkup, TeamCache};
pub use settings::TeamSettings;
