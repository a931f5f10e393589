//! Talks to team caches and clusters. All async code stays in here.

#![forbid(unsafe_code)]

mod endpoint;
mod error;
pub mod grpc;
mod health;
pub mod runtime;
pub mod team;

pub use endpoint::{Endpoint, Env, Invalid};
pub use error::{Error, Fault, Result};
pub use health::{Health, Use};
