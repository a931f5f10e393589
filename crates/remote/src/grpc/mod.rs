//! A client for the Remote Execution API, version 2. Every call blocks.

mod blobs;
mod client;
mod execution;
mod storage;
mod tree;

pub use bazel_remote_apis::build::bazel::remote::execution::v2 as proto;
pub use blobs::{Blob, Digest, Source};
pub use client::{Abilities, Client, is_passing};
pub use execution::{Command, Finished, Operation, Request, Stage};
pub use tonic::{Code, Status};
pub use tree::Tree;
