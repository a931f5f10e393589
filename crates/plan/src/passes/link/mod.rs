//! Separate compilation: the format of relocatable objects, and the device link that a link needs.

use crate::model::Builtin;

mod archs;
mod bitcode;
mod carrier_object;
mod carriers;
mod contents;
pub mod hints;
mod host;
mod images;
mod libraries;
mod line;
mod linking;
pub mod losses;
mod module_id;
mod nvcc;
mod nvlink;
mod offload;
mod openmp;
pub mod ptxas_choice;
mod registration;
mod survey;
pub mod trace;

pub use linking::Linking;

pub const BUILTINS: &[Builtin] =
    &[carrier_object::SPLIT, module_id::RENAME, registration::GIVE_WAY];
