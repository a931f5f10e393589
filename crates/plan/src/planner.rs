//! Decides what a command turns into.

use warpcc_action::Command;
use warpcc_base::{Error, Result};

use crate::context::{Answer, Context};
use crate::lift::{Planned, clang, nvcc};
use crate::model::Plan;
use crate::passes::link::Linking;
use crate::request::{Dialect, Show};
use crate::{pipeline, trial_link};

pub enum Decision {
    Run(Plan),
    /// The compiler would not take the command line, and said why.
    Refused(Answer),
    /// The call goes straight to the compiler.
    Exec(Command),
}

pub fn plan(context: &Context) -> Result<Decision> {
    let request = context.request;
    // The warpcc further up has seen to everything.
    if context.environment.is_nested() {
        return straight_to_compiler(context);
    }
    let linking = Linking::of(context)?;
    if linking.is_trial && !linking.needs_plan {
        return Ok(Decision::Run(trial_link::of_bare_command(linking, context)));
    }
    let has_work = request.compiles_device_code() || linking.needs_plan;
    let is_ours = has_work && request.has_inputs() && request.needs_compiler.is_none();
    match if is_ours { pipeline::build(&linking, context)? } else { Planned::Bare } {
        Planned::Bare => straight_to_compiler(&Context { request: &linking.request, ..*context }),
        Planned::Refused(answer) => Ok(Decision::Refused(answer)),
        Planned::Plan(mut plan) => {
            if linking.is_trial {
                trial_link::add(&mut plan, linking);
            }
            pipeline::finish(plan, context).map(Decision::Run)
        }
    }
}

fn straight_to_compiler(context: &Context) -> Result<Decision> {
    let Context { request, tools, environment, .. } = *context;
    let compiles = request.compiles_device_code() && !request.inputs.is_empty();
    let has_controls = compiles && request.controls.are_beyond_compiler();
    if let Some(flag) = request.needs_compiler.as_ref().filter(|_| has_controls) {
        return Err(Error::new(format!(
            "warpcc's image, PTX and ptxas controls cannot be used with {}",
            flag.display()
        ))
        .hint("only the compiler itself can act on that; drop one or the other"));
    }
    if request.show == Some(Show::Json) {
        return Err(Error::new(
            "there is no plan to print: this call goes straight to the compiler",
        ));
    }
    let mut compiler = match request.dialect {
        Dialect::Nvcc => nvcc::command(&tools.compiler, &request.direct_args),
        Dialect::Clang => Command::new(&tools.compiler, &request.direct_args),
    };
    if compiles && request.dialect == Dialect::Clang {
        compiler.args.extend(clang::toolkit_args(context)?);
    }
    compiler.env.extend(environment.calling(&tools.compiler));
    Ok(Decision::Exec(compiler))
}
