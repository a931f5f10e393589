//! What the compilers do once a step has failed, and when steps get in each other's way.

use warpcc_action::ActionResult;
use warpcc_base::Result;

use crate::context::Context;
use crate::model::{Meaning, Plan, Round};
use crate::request::{Dialect, Input};

/// clang goes on with its other sources, apart from the CUDA ones. Under its newer offload driver,
/// all count as such if one is.
pub fn go_on_after_failure(round: &mut Round, context: &Context) -> Result<Option<Plan>> {
    let (plan, request) = (&round.plan, context.request);
    let is_new_driver = plan.steps.iter().any(|step| step.has(Meaning::NewOffloadDriver));
    let goes_on =
        request.dialect == Dialect::Clang && !(request.has_cuda_source() && is_new_driver);
    let Some(failed) = round.failure().filter(|_| goes_on) else { return Ok(None) };
    let mut rest = plan.part(|index, step| {
        let is_other = |input: &Input| !input.is_cuda && step.source.as_ref() == Some(&input.path);
        index > failed
            && step.source != plan.steps[failed].source
            && request.inputs.iter().any(is_other)
    });
    rest.then(go_on_after_failure);
    Ok(Some(rest).filter(|rest| !rest.steps.is_empty()))
}

/// Steps that turn out to write one file run again in the compiler's order, so that the last has
/// the last word.
pub fn order_shared_files(round: &mut Round, _: &Context) -> Result<Option<Plan>> {
    let shares_file = |result: &ActionResult| {
        let writers = |file| round.results.iter().filter(|it| it.side_files.contains(file)).count();
        result.side_files.iter().any(|file| writers(file) > 1)
    };
    if round.steps().all(|(step, result)| step.in_order || !shares_file(result)) {
        return Ok(None);
    }
    round.void("several steps wrote one file, so they ran again in order", |_| true);
    let mut in_order = round.plan.clone();
    in_order.steps.iter_mut().for_each(|step| step.in_order = true);
    Ok(Some(in_order))
}
