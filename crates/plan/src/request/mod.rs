//! What the user asked for, with the dialect's spellings gone.

mod command;
mod controls;
mod rules;
mod setting;

pub use command::{ArchFlag, Dialect, Input, Mark, Request, Show, When};
pub use controls::{Controls, Form, ImageFlag};
pub use setting::{PtxasChoice, Setting};
