//! Asks each compiler for its steps and lifts the answer into a [`Plan`](crate::Plan).
//!
//! The flags of `-cc1`, cudafe++ and cicc are private and change with each release, so they are
//! never built here, only carried.

pub mod clang;
mod clang_targets;
mod files;
mod host_compiler;
pub mod nvcc;
mod nvcc_listing;
mod nvcc_names;
mod planned;

pub use planned::Planned;
