//! Which compiler a call names.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_action::Command;
use warpcc_base::words::{Word, file_name};
use warpcc_base::{Environment, Error, Result, is_cache, is_executable_image, is_program};
use warpcc_plan::request::Dialect;

/// A compiler as the user named it, and its arguments.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub dialect: Dialect,
    /// None for plain `warpcc ARGS`.
    pub compiler: Option<PathBuf>,
    pub args: Vec<OsString>,
}

/// The dialect of a program, by its name: `nvcc`, `clang++-22`, `aarch64-linux-gnu-clang`, or
/// `nvcc.real` where a script has taken its place.
pub fn dialect_of(program: &OsStr) -> Option<Dialect> {
    let path = Path::new(program);
    let is_renamed = path.extension().is_some() && is_executable_image(path);
    let name = if is_renamed { path.file_stem()? } else { file_name(path) };
    let name = name.to_str().filter(|_| !program.begins("-"))?;
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    match name.rsplit('-').next()? {
        "nvcc" => Some(Dialect::Nvcc),
        "clang" | "clang++" => Some(Dialect::Clang),
        _ => None,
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
        match args.first().and_then(|first| dialect_of(first)) {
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
        Some(Command::new(&program, args))
    }

    /// The compiler, if it was given by a path that does not lead back to warpcc.
    pub(crate) fn path(&self, environment: &Environment) -> Result<Option<&Path>> {
        let Some(path) = self.compiler.as_deref().filter(|name| name.as_os_str().has("/")) else {
            return Ok(None);
        };
        if !is_program(&environment.cwd.join(path)) {
            return Err(Error::new(format!("there is no compiler at {}", path.display())));
        }
        Ok(Some(path).filter(|path| !environment.may_lead_back(path)))
    }
}
