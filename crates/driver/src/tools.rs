//! Which compiler a call means, and the toolkit that goes with it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_jobs::Command;

use crate::environment::{is_executable_image, is_program};
use crate::other_caches::is_cache;
use crate::request::{Dialect, Request};
use crate::session::{Session, command};
use crate::toolkit::shims::Shim;
use crate::toolkit::{Toolkit, Wish};
use crate::words::{Word, file_name, lines, word};
use crate::{Environment, Error, Result};

/// A compiler as the user named it, and its arguments.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub dialect: Dialect,
    /// None for plain `warpcc ARGS`.
    pub compiler: Option<PathBuf>,
    pub args: Vec<OsString>,
}

pub struct Tools {
    pub compiler: PathBuf,
    pub toolkit: Option<Toolkit>,
    /// Why there is no toolkit, for the first step that turns out to need one.
    pub toolkit_error: Option<Error>,
    /// What the build took for the compiler, if that was warpcc.
    pub shim: Option<Shim>,
}

impl Dialect {
    /// The dialect of a program, by its name: `nvcc`, `clang++-22`, `aarch64-linux-gnu-clang`, or
    /// `nvcc.real` where a script has taken its place.
    pub fn of(program: &OsStr) -> Option<Self> {
        let path = Path::new(program);
        let is_renamed = path.extension().is_some() && is_executable_image(path);
        let name = if is_renamed { path.file_stem()? } else { file_name(path) };
        let name = name.to_str().filter(|_| !program.begins("-"))?;
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        match name.rsplit('-').next()? {
            "nvcc" => Some(Self::Nvcc),
            "clang" | "clang++" => Some(Self::Clang),
            _ => None,
        }
    }
}

impl Invocation {
    /// Reads what follows `warpcc` on a command line.
    pub fn of(mut args: &[OsString]) -> Self {
        // Another cache in the line, or warpcc a second time, has nothing to add.
        let is_launcher = |arg: &Path| is_cache(arg) || file_name(arg) == "warpcc";
        while args.len() > 1 && is_launcher(Path::new(&args[0])) {
            args = &args[1..];
        }
        match args.first().and_then(|first| Dialect::of(first)) {
            Some(dialect) => {
                Self { dialect, compiler: Some(args[0].clone().into()), args: args[1..].to_vec() }
            }
            None => Self { dialect: Dialect::Clang, compiler: None, args: args.to_vec() },
        }
    }

    /// `warpcc g++ ARGS`: a launcher is put in front of compilers that have no dialect here, and
    /// clang would take the name for an input.
    pub fn other_program(&self, environment: &Environment) -> Option<Command> {
        let (first, args) = self.args.split_first().filter(|_| self.compiler.is_none())?;
        let name = Path::new(first);
        let is_local = !first.has("/") && environment.cwd.join(name).is_file();
        if first.begins("-") || is_local {
            return None;
        }
        let program = environment.resolve(name).filter(|path| is_executable_image(path))?;
        Some(command(&program, args))
    }

    /// The compiler, if it was given by a path that does not lead back to warpcc.
    fn path(&self, environment: &Environment) -> Result<Option<&Path>> {
        let Some(path) = self.compiler.as_deref().filter(|name| name.as_os_str().has("/")) else {
            return Ok(None);
        };
        if !is_program(&environment.cwd.join(path)) {
            return Err(Error::new(format!("there is no compiler at {}", path.display())));
        }
        Ok(Some(path).filter(|path| !environment.may_lead_back(path)))
    }
}

impl Tools {
    pub fn find(invocation: &Invocation, request: &Request, session: &mut Session) -> Result<Self> {
        let environment = session.environment;
        let shim = invocation.compiler.as_deref().and_then(|name| Shim::of(name, environment));
        let tools = match request.dialect {
            Dialect::Nvcc => Self::for_nvcc(invocation, shim, request, session)?,
            Dialect::Clang => Self::for_clang(invocation, shim, request, session)?,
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
    ) -> Result<Self> {
        let environment = session.environment;
        let name = invocation.compiler.as_deref().map_or(OsStr::new("nvcc"), file_name);
        if let Some(toolkit) = toolkit_of_shim(shim.as_ref(), request, environment)? {
            let compiler = toolkit.tool("nvcc")?;
            return Ok(Self { compiler, toolkit: Some(toolkit), toolkit_error: None, shim });
        }
        let named = match invocation.path(environment)? {
            _ if request.toolkit.is_some() || request.cuda_path.is_some() => None,
            Some(path) => Some(path.to_owned()),
            None if environment.var("WARPCC_TOOLKIT").is_some() => None,
            None => environment.programs(name).next(),
        };
        let (compiler, toolkit) = match named {
            Some(nvcc) => (nvcc.clone(), Toolkit::of_nvcc(&nvcc, environment)),
            None => {
                let toolkit = select(Wish { needs_nvcc: true, ..wish(request) }, session)?;
                (toolkit.tool("nvcc")?, Some(toolkit))
            }
        };
        Ok(Self { compiler, toolkit, toolkit_error: None, shim })
    }

    fn for_clang(
        invocation: &Invocation,
        shim: Option<Shim>,
        request: &Request,
        session: &mut Session,
    ) -> Result<Self> {
        let environment = session.environment;
        let compiler = match invocation.path(environment)? {
            Some(path) => path.to_owned(),
            None => find_clang(invocation.compiler.as_deref().map(file_name), environment)?,
        };
        let mut tools = Self { compiler, toolkit: None, toolkit_error: None, shim };
        if !request.compiles_device_code() && (!request.links || !request.has_inputs()) {
            return Ok(tools);
        }
        let chosen = request.toolkit.is_some()
            || (request.cuda_path.is_none() && environment.var("WARPCC_TOOLKIT").is_some());
        tools.toolkit = toolkit_of_shim(tools.shim.as_ref(), request, environment)?;
        if tools.toolkit.is_none() && !chosen && request.cuda_path.is_none() {
            let own = toolkit_of_clang(&tools.compiler, request, session)?;
            let own = own.as_deref().map(|path| Wish { cuda_path: Some(path), ..Wish::default() });
            match own.map(|wish| select(wish, session)).transpose() {
                Ok(toolkit) => tools.toolkit = toolkit,
                // clang makes do with headers alone, and takes the tools from `PATH`.
                Err(error) if environment.programs("ptxas").next().is_some() => {
                    return Ok(Self { toolkit_error: Some(error), ..tools });
                }
                Err(_) => {}
            }
        }
        if tools.toolkit.is_none() {
            match select(wish(request), session) {
                Ok(toolkit) => tools.toolkit = Some(toolkit),
                Err(error) if chosen || error.signal.is_some() => return Err(error),
                Err(error) => tools.toolkit_error = Some(error),
            }
        }
        Ok(tools)
    }

    /// The root in NVIDIA's shape that a build may keep in its files: a shim folder outlasts the
    /// cache.
    pub fn standard_root(&self, toolkit: &Toolkit, environment: &Environment) -> Result<PathBuf> {
        match &self.shim {
            Some(shim) => shim.root(toolkit, environment),
            None => toolkit.standard_root(environment),
        }
    }

    pub fn require_toolkit(&self) -> Result<&Toolkit> {
        self.toolkit.as_ref().ok_or_else(|| {
            self.toolkit_error.clone().unwrap_or_else(|| {
                Error::new(format!(
                    "{} is not part of a toolkit that warpcc knows",
                    self.compiler.display()
                ))
                .hint("name the toolkit with --toolkit=PATH")
            })
        })
    }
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
fn toolkit_of_clang(
    clang: &Path,
    request: &Request,
    session: &mut Session,
) -> Result<Option<PathBuf>> {
    let args = request.search_args.iter().cloned().chain(["-v".into(), "-###".into()]);
    let answer = session.ask(command(clang, args))?;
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
