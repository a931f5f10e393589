//! What a shortcut is.

use warpcc_base::Result;

use crate::context::Context;
use crate::model::{Builtin, Plan};

/// A pass that gives the same outputs sooner. It leaves alone what it cannot prove that of. If only
/// the run can tell, it adds a sequel that falls back on the plan as it was.
pub struct Shortcut {
    pub apply: fn(&mut Plan, &Context) -> Result<()>,
    /// The steps that it may add.
    pub builtins: &'static [Builtin],
}
