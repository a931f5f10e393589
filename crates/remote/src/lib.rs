//! Talks to team caches and clusters. All async code stays in here.

#![forbid(unsafe_code)]
