//! The steps that warpcc does itself, and that several passes use.

use crate::model::Builtin;

pub mod depfile;
pub mod fatbinary;
pub mod io;
pub mod ptx_header;

pub const ALL: &[Builtin] = &[depfile::SCAN, depfile::MERGE, fatbinary::WRITE, ptx_header::REWRITE];
