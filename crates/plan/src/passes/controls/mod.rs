//! The passes for the images, the PTX version and the ptxas.

use warpcc_base::Result;

use crate::context::Context;
use crate::model::Plan;

mod assembly;
mod embedding;
mod versions;

pub use assembly::checked_assembler;
pub use versions::check_pin;

pub fn apply(plan: &mut Plan, context: &Context) -> Result<()> {
    embedding::apply(plan, context)?;
    versions::pin_cicc(plan, context)?;
    let ceilings = assembly::apply(plan, context)?;
    versions::set_for_clang(plan, &ceilings, context)
}
