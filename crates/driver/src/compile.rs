//! A compile from start to end: parse, plan, run.

use warpcc_plan::Machine;

use warpcc_base::{Environment, Result, is_script};
use warpcc_exec::Settings;
use warpcc_plan::model::{Kind, Plan};
use warpcc_plan::print::{self, Printer};
use warpcc_plan::request::{Mark, Show};
use warpcc_plan::{Context, Decision, Folder, flags, nvcc_command};

use crate::bisect::exchange::Exchange;
use crate::session::Session;
use crate::{Console, Ending, Invocation, failure, other_caches, own_gpus, rounds, script, tools};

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
    let mut session = Session::new(environment, console, settings);
    let tools = &tools::find(invocation, &request, &session)?;
    if request.needs_help {
        let help = session.ask(nvcc_command(&tools.compiler, &["--help".into()]))?.printed.stdout;
        request = flags::parse_with_help(&invocation.args, &help, environment)?;
    }
    request.controls.bisection_rules =
        Exchange::of(environment).map(|exchange| exchange.rules_file());
    request.controls.load_rules(environment)?;
    other_caches::adapt(&mut request, environment)?;
    if is_script(&tools.compiler)
        && !environment.is_nested()
        && let Some(ending) = script::run(&tools.compiler, invocation, &request, environment)?
    {
        return Ok(ending);
    }

    request.gpus = own_gpus::read(tools, &session)?;
    session.is_preview = request.show.is_some();
    if let Some(cache) = session.engine.borrow().cache().filter(|_| !session.is_preview) {
        let sources = request.inputs.iter().filter(|input| input.is_cuda);
        let sources: Vec<_> = sources.map(|input| input.path.as_path()).collect();
        cache.outline_compile(&tools.compiler, &request.direct_args, &sources);
    }
    let context = &Context { request: &request, tools, environment, machine: &session };
    match warpcc_plan::plan(context)? {
        Decision::Run(plan) => run(plan, context, &session),
        Decision::Exec(compiler) => Ok(Ending::Exec(compiler)),
        Decision::Refused(answer) => {
            console.stdout(&answer.printed.stdout)?;
            console.diagnostics(&answer.printed.stderr, !request.no_colour);
            failure::refusal_hint(&answer.printed.stderr).inspect(|hint| console.hint(hint));
            Ok(Ending::Status(answer.status))
        }
    }
}

fn run(plan: Plan, context: &Context, session: &Session) -> Result<Ending> {
    let (Context { request, environment, .. }, console) = (*context, session.console);
    if request.verbose || request.show == Some(Show::Commands) {
        console.diagnostics(&plan.banner, false);
    }
    console.diagnostics(&plan.warnings, !request.no_colour);
    let program = plan.afterwards.as_deref().cloned();
    let status = match request.show {
        Some(Show::Commands) => {
            let printer = Printer::new(request, environment);
            plan.steps.iter().for_each(|step| console.diagnostics(&printer.line(step), false));
            return Ok(Ending::Status(0));
        }
        Some(Show::Json) => {
            return console.stdout(print::json(&plan).as_bytes()).map(|()| Ending::Status(0));
        }
        None => {
            if plan.steps.iter().any(|step| matches!(step.kind, Kind::Bundle | Kind::Package)) {
                own_gpus::announce(&request.gpus, session);
            }
            rounds::run(plan, context, session)?
        }
    };
    if let Some(line) = cargo_link_search(context)? {
        console.stdout(line.as_bytes())?;
    }
    Ok(program.filter(|_| status == 0).map_or(Ending::Status(status), Ending::Exec))
}

/// Rust's cc crate looks for the runtime relative to the nvcc on `PATH`, which misses it for most
/// shims. Its last step is a device link, whose standard output goes to cargo.
fn cargo_link_search(context: &Context) -> Result<Option<String>> {
    let Context { request, environment, .. } = *context;
    let build_folder = environment.var("CARGO_MANIFEST_DIR").and(environment.var("OUT_DIR"));
    let is_for_cargo = request.output.as_ref().and_then(|file| file.parent()).zip(build_folder);
    let is_cc = is_for_cargo.is_some_and(|(folder, wanted)| folder == wanted);
    if !is_cc || !request.has(Mark::DeviceLink) || context.toolkit().is_err() {
        return Ok(None);
    }
    let libraries = context.root(Folder::Standard)?.join("lib64");
    let libraries = libraries.to_str().filter(|path| !path.contains('\n'));
    Ok(libraries.map(|path| format!("cargo:rustc-link-search=native={path}\n")))
}
