//! Lets gcc's preprocessor, cudafe++ and cicc start from an image of their process, saved where the
//! headers end.
//!
//! The sentence that this rests on is "the process has read only these bytes". The steps stay as they
//! are: the executor saves and resumes, and runs the plain step whenever it cannot.

use warpcc_action::is_work;
use warpcc_base::Result;

use super::shortcut::Shortcut;
use crate::context::Context;
use crate::model::{Kind, Plan, Resume, Step, Syntax};

pub const SHORTCUT: Shortcut = Shortcut { apply, builtins: &[] };

fn apply(plan: &mut Plan, context: &Context) -> Result<()> {
    for index in (0..plan.steps.len()).filter(|_| !context.request.no_pch) {
        plan.steps[index].resume = resume(plan, &plan.steps[index]);
    }
    Ok(())
}

fn resume(plan: &Plan, step: &Step) -> Option<Resume> {
    if step.kind == Kind::Preprocess {
        // With plain flags, gcc reads the source once and writes nothing but the text.
        let is_plain = step.syntax == Syntax::Gnu && !step.effects.names_output && !step.in_order;
        let source = step.source.clone().filter(|it| is_plain && !is_work(it) && step.reads(it));
        return source.map(|text| Resume { text, is_shared: false });
    }
    let inputs = step.inputs().filter(|_| step.syntax == Syntax::Nvidia);
    let mut made = inputs.filter_map(|file| Some((file, &plan.steps[plan.producer(file)?])));
    let (text, preprocessor) = made.find(|(_, maker)| maker.kind == Kind::Preprocess)?;
    Some(Resume { text: text.into(), is_shared: preprocessor.is_of_tested_release() })
}
