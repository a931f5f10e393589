//! Separate compilation: the format of relocatable objects, and the device link that a link needs.

use crate::model::Builtin;

mod archs;
mod bitcode;
mod contents;
mod hidden_modules;
pub mod hints;
mod host;
mod images;
mod inputs;
mod libraries;
mod line;
mod linking;
mod module_id;
mod module_object;
mod nvcc;
mod nvlink;
pub mod nvlink_warnings;
mod offload;
mod openmp;
pub mod ptxas_choice;
mod registration;
pub mod trace;

pub use linking::Linking;

pub const BUILTINS: &[Builtin] = &[module_object::SPLIT, module_id::RENAME, registration::GIVE_WAY];
