//! A compile from start to end: parse, plan, run.

use std::ops::ControlFlow::{self, Break, Continue};

use warpcc_jobs::follow::Launch;
use warpcc_jobs::{Command, Engine, Settings};

use crate::bisect::witness::Witness;
use crate::environment::is_script;
use crate::frontend::{Planned, clang, nvidia};
use crate::plan::print::{self, Printer};
use crate::plan::{Plan, Role, Step, staging};
use crate::request::{Dialect, Request, Show};
use crate::session::{Console, Session, command};
use crate::tools::{Invocation, Tools};
use crate::{
    Environment, Error, Result, controls, execution, failure, flags, link, other_caches, script,
    shortcuts,
};

pub enum Ending {
    Status(i32),
    /// The process becomes this command.
    Exec(Command),
    /// The same, with none of its own surroundings.
    Restart(Launch),
}

pub fn compile(
    invocation: &Invocation,
    environment: &Environment,
    mut settings: Settings,
    console: &dyn Console,
) -> Result<Ending> {
    if let Some(program) = invocation.other_program(environment) {
        return Ok(Ending::Exec(program));
    }
    let mut request = flags::parse(invocation.dialect, &invocation.args, environment)?;
    settings.trace =
        request.trace.as_ref().map(|file| environment.cwd.join(file)).or(settings.trace);
    let session = &mut Session { environment, console, engine: Engine::new(settings) };
    let tools = Tools::find(invocation, &request, session)?;
    if request.needs_help {
        let help = session.ask(nvidia::nvcc(&tools, &["--help".into()]))?.printed.stdout;
        request = flags::parse_with_help(&invocation.args, &help, environment)?;
    }
    request.controls.load_rules(environment)?;
    other_caches::adapt(&mut request, environment)?;
    if is_script(&tools.compiler)
        && !environment.is_nested()
        && let Some(ending) = script::run(&tools.compiler, invocation, &request, environment)?
    {
        return Ok(ending);
    }
    let mut link = link::prepare(&mut request, &tools, environment)?;
    if let Some(status) = link.try_bare(&mut request, &tools, session)? {
        return Ok(Ending::Status(status));
    }
    if goes_straight_to_compiler(&request, &link) || environment.is_nested() {
        return straight_to_compiler(&request, &tools, environment);
    }
    let mut plan = match make_plan(&request, &link, &tools, session)? {
        Continue(plan) => plan,
        Break(ending) => return Ok(ending),
    };
    if request.verbose || request.show == Some(Show::Commands) {
        console.diagnostics(&plan.banner, false);
    }
    console.diagnostics(&plan.warnings, !request.no_colour);
    if let Some(show) = request.show {
        return show_plan(plan, show, &request, session);
    }

    link.start(&mut plan);
    let (mut plan, mut report) = shortcuts::run(plan, &request, session)?;
    while link.revise((&plan, &mut report), &mut request, &tools, environment)? {
        let next = make_plan(&request, &link, &tools, session);
        if matches!(&next, Ok(Continue(next)) if link.is_done(next)) {
            break;
        }
        link::discard(&plan, environment);
        (plan, report) = match next? {
            Continue(next) => link.run_rest(next, (plan, report), &request, session)?,
            Break(ending) => return Ok(ending),
        };
    }
    link::losses::refuse(&plan, &report, &request, environment)?;
    let status = execution::finish(&plan, &report, &request, &tools, session)?;
    if let Some(line) = cargo_link_search(&request, &tools, environment)? {
        console.stdout(line.as_bytes())?;
    }
    let program = plan.with_role(Role::Link).last().and_then(Step::output);
    if let Some(program) = program.filter(|_| status == 0 && request.run) {
        return Ok(Ending::Exec(command(&environment.cwd.join(program), &request.run_args)));
    }
    Ok(Ending::Status(status))
}

/// A plan that is ready to run, unless it is only to be shown.
fn make_plan(
    request: &Request,
    link: &link::Linking,
    tools: &Tools,
    session: &mut Session,
) -> Result<ControlFlow<Ending, Plan>> {
    let Session { environment, console, .. } = *session;
    let planned = match request.dialect {
        Dialect::Nvcc => nvidia::plan(request, tools, session)?,
        Dialect::Clang => clang::plan(request, tools, session)?,
    };
    let mut plan = match planned {
        Planned::Plan(plan) => plan,
        Planned::Bare => return straight_to_compiler(request, tools, environment).map(Break),
        Planned::Refused(answer) => {
            console.stdout(&answer.printed.stdout)?;
            console.diagnostics(&answer.printed.stderr, !request.no_colour);
            failure::refusal_hint(&answer.printed.stderr).inspect(|hint| console.hint(hint));
            return Ok(Break(Ending::Status(answer.status)));
        }
    };
    controls::apply(&mut plan, request, tools, session)?;
    link.complete(&mut plan, request, tools, session)?;
    if request.show.is_none() {
        staging::stage(&mut plan);
        if let Some(witness) = Witness::of(environment) {
            witness.watch(&mut plan, environment)?;
        }
    }
    Ok(Continue(plan))
}

/// Rust's cc crate looks for the runtime relative to the nvcc on `PATH`, which misses it for most
/// shims. Its last step is a device link, whose standard output goes to cargo.
fn cargo_link_search(
    request: &Request,
    tools: &Tools,
    environment: &Environment,
) -> Result<Option<String>> {
    let build_folder = environment.var("CARGO_MANIFEST_DIR").and(environment.var("OUT_DIR"));
    let is_for_cargo = request.output.as_ref().and_then(|file| file.parent()).zip(build_folder);
    let is_cc = is_for_cargo.is_some_and(|(folder, wanted)| folder == wanted)
        && request.args.iter().any(|arg| arg == "--device-link");
    let Some(toolkit) = tools.toolkit.as_ref().filter(|_| is_cc) else { return Ok(None) };
    let libraries = tools.standard_root(toolkit, environment)?.join("lib64");
    let libraries = libraries.to_str().filter(|path| !path.contains('\n'));
    Ok(libraries.map(|path| format!("cargo:rustc-link-search=native={path}\n")))
}

fn goes_straight_to_compiler(request: &Request, link: &link::Linking) -> bool {
    let has_work = request.compiles_device_code() || link.needs_plan();
    request.needs_compiler.is_some() || !request.has_inputs() || !has_work
}

fn straight_to_compiler(
    request: &Request,
    tools: &Tools,
    environment: &Environment,
) -> Result<Ending> {
    let compiles = request.compiles_device_code() && !request.inputs.is_empty();
    if let Some(flag) = request
        .needs_compiler
        .as_ref()
        .filter(|_| compiles && request.controls.are_beyond_compiler())
    {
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
        Dialect::Nvcc => nvidia::nvcc(tools, &request.direct_args),
        Dialect::Clang => {
            let mut clang = command(&tools.compiler, &request.direct_args);
            if compiles {
                clang.args.extend(clang::toolkit_args(request, tools, environment)?);
            }
            clang
        }
    };
    compiler.env.extend(environment.calling(&compiler.program));
    Ok(Ending::Exec(compiler))
}

fn show_plan(mut plan: Plan, show: Show, request: &Request, session: &Session) -> Result<Ending> {
    match show {
        Show::Commands => {
            let printer = Printer::new(request, session.environment);
            plan.steps
                .iter()
                .for_each(|step| session.console.diagnostics(&printer.line(step), false));
        }
        Show::Json => {
            staging::stage(&mut plan);
            session.console.stdout(print::json(&plan).as_bytes())?;
        }
    }
    Ok(Ending::Status(0))
}
