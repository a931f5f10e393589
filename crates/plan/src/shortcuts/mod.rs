//! Quicker ways to the same output.

mod device_bodies;
mod early_host;
mod pch;
mod resume;
pub mod same_ir;
pub mod savings;
mod shortcut;

use warpcc_base::Result;

use self::shortcut::Shortcut;
use crate::context::Context;
use crate::model::Plan;

/// In the order in which they are applied. The last looks the finished plan up in the cache.
pub const ALL: &[Shortcut] = &[
    early_host::SHORTCUT,
    device_bodies::SHORTCUT,
    resume::SHORTCUT,
    same_ir::SHORTCUT,
    pch::SHORTCUT,
];

pub fn apply(plan: &mut Plan, context: &Context) -> Result<()> {
    // These show the user the steps or their files, which must then be the compiler's own.
    if context.request.keep.is_some() || context.request.verbose {
        return Ok(());
    }
    ALL.iter().try_for_each(|shortcut| (shortcut.apply)(plan, context))
}
