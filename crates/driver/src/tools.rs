//! Finds the compiler that a call names, and the toolkit that goes with it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use warpcc_plan::Machine;

use warpcc_action::Command;
use warpcc_base::words::{Word, file_name, lines, word};
use warpcc_base::{Environment, Error, Result, is_program};
use warpcc_plan::Tools;
use warpcc_plan::request::{Dialect, Request};
use warpcc_toolkit::shims::Shim;
use warpcc_toolkit::{Toolkit, Wish};

use crate::Invocation;
use crate::session::Session;

pub fn find(invocation: &Invocation, request: &Request, session: &Session) -> Result<Tools> {
    let environment = session.environment;
    let shim = invocation.compiler.as_deref().and_then(|name| Shim::of(name, environment));
    let tools = match request.dialect {
        Dialect::Nvcc => for_nvcc(invocation, shim, request, session)?,
        Dialect::Clang => for_clang(invocation, shim, request, session)?,
    };
    environment.refuse_loop(&tools.compiler)?;
    Ok(tools)
}

/// Unless warpcc is told otherwise, the nvcc is the one that would have run without it.
fn for_nvcc(
    invocation: &Invocation,
    shim: Option<Shim>,
    request: &Request,
    session: &Session,
) -> Result<Tools> {
    let environment = session.environment;
    let name = invocation.compiler.as_deref().map_or(OsStr::new("nvcc"), file_name);
    if let Some(toolkit) = toolkit_of_shim(shim.as_ref(), request, environment)? {
        let compiler = toolkit.tool("nvcc")?;
        return Ok(Tools { compiler, toolkit: Ok(toolkit), shim });
    }
    let named = match invocation.path(environment)? {
        _ if request.toolkit.is_some() || request.cuda_path.is_some() => None,
        Some(path) => Some(path.to_owned()),
        None if environment.var("WARPCC_TOOLKIT").is_some() => None,
        None => environment.programs(name).next(),
    };
    let (compiler, toolkit) = match named {
        Some(nvcc) => {
            (nvcc.clone(), Toolkit::of_nvcc(&nvcc, environment).ok_or_else(|| unknown(&nvcc)))
        }
        None => {
            let toolkit = select(Wish { needs_nvcc: true, ..wish(request) }, session)?;
            (toolkit.tool("nvcc")?, Ok(toolkit))
        }
    };
    Ok(Tools { compiler, toolkit, shim })
}

fn for_clang(
    invocation: &Invocation,
    shim: Option<Shim>,
    request: &Request,
    session: &Session,
) -> Result<Tools> {
    let environment = session.environment;
    let compiler = match invocation.path(environment)? {
        Some(path) => path.to_owned(),
        None => find_clang(invocation.compiler.as_deref().map(file_name), environment)?,
    };
    let toolkit = toolkit_for_clang(&compiler, shim.as_ref(), request, session)?;
    Ok(Tools { compiler, toolkit, shim })
}

/// The inner error counts only if a step turns out to need a toolkit.
fn toolkit_for_clang(
    clang: &Path,
    shim: Option<&Shim>,
    request: &Request,
    session: &Session,
) -> Result<Result<Toolkit>> {
    let environment = session.environment;
    if !request.compiles_device_code() && (!request.links || !request.has_inputs()) {
        return Ok(Err(unknown(clang)));
    } else if let Some(toolkit) = toolkit_of_shim(shim, request, environment)? {
        return Ok(Ok(toolkit));
    }
    let is_chosen = request.toolkit.is_some()
        || (request.cuda_path.is_none() && environment.var("WARPCC_TOOLKIT").is_some());
    if !is_chosen
        && request.cuda_path.is_none()
        && let Some(own) = toolkit_of_clang(clang, request, session)?
    {
        let toolkit = select(Wish { cuda_path: Some(&own), ..Wish::default() }, session);
        // clang makes do with headers alone, and takes the tools from `PATH`.
        if toolkit.is_ok() || environment.programs("ptxas").next().is_some() {
            return Ok(toolkit);
        }
    }
    match select(wish(request), session) {
        Err(error) if is_chosen || error.signal.is_some() => Err(error),
        toolkit => Ok(toolkit),
    }
}

fn unknown(compiler: &Path) -> Error {
    Error::new(format!("{} is not part of a toolkit that warpcc knows", compiler.display()))
        .hint("name the toolkit with --toolkit=PATH")
}

fn wish(request: &Request) -> Wish<'_> {
    Wish {
        toolkit: request.toolkit.as_deref(),
        cuda_path: request.cuda_path.as_deref(),
        needs_nvcc: false,
    }
}

fn toolkit_of_shim(
    shim: Option<&Shim>,
    request: &Request,
    environment: &Environment,
) -> Result<Option<Toolkit>> {
    let shim = shim.filter(|_| request.toolkit.is_none() && request.cuda_path.is_none());
    shim.map_or(Ok(None), |shim| shim.toolkit(environment))
}

fn select(wish: Wish, session: &Session) -> Result<Toolkit> {
    Toolkit::select(wish, session.environment, &|line| session.console.note(line))
}

/// The toolkit that bare clang would use. It comes first, since another would give other code.
fn toolkit_of_clang(clang: &Path, request: &Request, session: &Session) -> Result<Option<PathBuf>> {
    let args = request.search_args.iter().cloned().chain(["-v".into(), "-###".into()]);
    let answer = session.ask(Command::new(clang, args))?;
    Ok(lines(&answer.printed.stderr).find_map(|line| {
        let rest = line.strip_prefix(b"Found CUDA installation: ")?;
        Some(word(&rest[..memchr::memmem::rfind(rest, b", version")?]).into())
    }))
}

/// A clang by name. Where there is no plain `clang++`, as on Debian, the newest numbered one serves.
fn find_clang(name: Option<&OsStr>, environment: &Environment) -> Result<PathBuf> {
    let name = name.unwrap_or(OsStr::new("clang++"));
    let numbered = || {
        let folders = std::env::split_paths(environment.var("PATH").unwrap_or_default());
        let files = folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let prefix = format!("{}-", name.display());
        let version = |file: &std::fs::DirEntry| {
            file.file_name().after(&prefix)?.to_str()?.parse::<u32>().ok()
        };
        let found =
            files.filter_map(|file| Some((std::cmp::Reverse(version(&file)?), file.path())));
        let usable = found.filter(|(_, path)| is_program(path) && !environment.may_lead_back(path));
        usable.min_by_key(|(version, _)| *version).map(|(_, path)| path)
    };
    environment.programs(name).next().or_else(numbered).ok_or_else(|| {
        Error::new(format!("cannot find {} on PATH", name.display()))
            .hint("install clang, or give its path: warpcc /path/to/clang++ ARGS")
            .hint("for NVIDIA's front end, run: warpcc nvcc ARGS")
    })
}
