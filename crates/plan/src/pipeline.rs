//! The way from a request to a plan that is ready to run.

use warpcc_base::Result;

use crate::context::Context;
use crate::lift::{Planned, clang, nvcc};
use crate::model::Plan;
use crate::passes::link::{Linking, nvlink_warnings};
use crate::passes::{checkout, controls, failures, own_gpu, staging};
use crate::request::{Dialect, Show};
use crate::shortcuts;

/// The compiler's steps, under the controls, with the device link, and staged.
pub fn build(linking: &Linking, context: &Context) -> Result<Planned> {
    let context = &Context { request: &linking.request, ..*context };
    let mut planned = match context.request.dialect {
        Dialect::Nvcc => nvcc::plan(context)?,
        Dialect::Clang => clang::plan(context)?,
    };
    if let Planned::Plan(plan) = &mut planned {
        controls::apply(plan, context)?;
        own_gpu::apply(plan, context);
        linking.apply(plan, context)?;
        // Printed commands write the user's files themselves.
        if context.request.show != Some(Show::Commands) {
            staging::apply(plan, context.request);
        }
    }
    Ok(planned)
}

/// Adds the sequels that every plan has, round those that it has already, and then the shortcuts.
pub fn finish(mut plan: Plan, context: &Context) -> Result<Plan> {
    let own = std::mem::take(&mut plan.sequels);
    plan.then(failures::go_on_after_failure);
    plan.then(nvlink_warnings::refuse);
    plan.sequels.extend(own);
    plan.then(failures::order_shared_files);
    if context.request.show != Some(Show::Commands) {
        checkout::apply(&mut plan, context);
        shortcuts::apply(&mut plan, context)?;
    }
    Ok(plan)
}
