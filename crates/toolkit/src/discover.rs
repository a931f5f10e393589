//! Where toolkits are looked for, and which one a compile gets.

use std::ffi::OsStr;
use std::fmt;
use std::iter::once_with;
use std::path::{Path, PathBuf};

use warpcc_base::{Environment, Error, Result};

use super::store::Shelf;
use super::{Notify, Toolkit, Version, layout, store};
use crate::folders::{entries, name_of};

/// What led to a toolkit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A flag or variable that names a toolkit, so that no other may stand in for it.
    Choice(&'static str),
    /// The variable of an active Python or conda environment.
    Active(&'static str),
    Path,
    UsualPlace,
    Store,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Choice(name) | Self::Active(name) => name,
            Self::Path => "PATH",
            Self::UsualPlace => "a usual place",
            Self::Store => "warpcc's store",
        })
    }
}

/// One place that was looked at, and the toolkit there or the reason why there is none.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub origin: Origin,
    pub path: PathBuf,
    pub toolkit: Result<Toolkit>,
}

/// Every place that the environment points to, best first, each examined when it is reached.
/// It installs nothing.
pub fn candidates(environment: &Environment) -> impl Iterator<Item = Candidate> {
    let variable = move |origin: fn(&'static str) -> Origin, name| {
        Some((origin(name), environment.cwd.join(environment.var(name)?)))
    };
    let from = |origin| move |path| (origin, path);
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter();
    let named = named.filter_map(move |name| variable(Origin::Choice, name));
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter();
    let active = active.filter_map(move |name| variable(Origin::Active, name));
    let on_path = environment.programs("nvcc").chain(environment.programs("ptxas"));
    let stored =
        once_with(|| Shelf::Toolkits.entries(environment)).flatten().map(|entry| entry.path);
    named
        .chain(active)
        .chain(on_path.map(from(Origin::Path)))
        .chain(once_with(|| usual_places(environment)).flatten().map(from(Origin::UsualPlace)))
        .chain(stored.map(from(Origin::Store)))
        .map(|(origin, path)| Candidate { origin, toolkit: layout::at(&path, environment), path })
}

fn usual_places(environment: &Environment) -> Vec<PathBuf> {
    if let Some(places) = environment.var("WARPCC_TOOLKIT_PLACES") {
        return std::env::split_paths(places).map(|place| environment.cwd.join(place)).collect();
    }
    let mut numbered: Vec<_> = entries(Path::new("/usr/local"))
        .into_iter()
        .filter_map(|path| Some((Version::parse(name_of(&path).strip_prefix("cuda-")?)?, path)))
        .collect();
    numbered.sort();
    let mut places = vec![PathBuf::from("/usr/local/cuda")];
    places.extend(numbered.into_iter().rev().map(|(_, path)| path));
    places.extend(["/opt/cuda", "/usr/lib/nvidia-cuda-toolkit"].map(PathBuf::from));
    places.retain(|place| place.exists());
    places
}

pub(super) fn select(
    wish: Wish,
    environment: &Environment,
    download: Option<Notify>,
) -> Result<Toolkit> {
    let at = |path: &Path| layout::at(&environment.cwd.join(path), environment);
    let by_word = |word: &OsStr| match word.to_str().and_then(Version::parse) {
        Some(version) => of_version(&version, wish, environment, download),
        None => at(Path::new(word)),
    };
    let (name, toolkit) = if let Some(word) = wish.toolkit {
        ("--toolkit", by_word(word))
    } else if let Some(path) = wish.cuda_path {
        ("--cuda-path", at(path))
    } else if let Some(word) = environment.var("WARPCC_TOOLKIT") {
        ("WARPCC_TOOLKIT", by_word(word))
    } else {
        return search(wish, environment);
    };
    toolkit.and_then(|toolkit| suited(toolkit, wish)).map_err(|error| blame(name, error))
}

fn suited(toolkit: Toolkit, wish: Wish) -> Result<Toolkit> {
    if wish.needs_nvcc {
        toolkit.tool("nvcc")?;
    }
    Ok(toolkit)
}

fn blame(choice: &str, mut error: Error) -> Error {
    error.message = format!("{choice}: {}", error.message);
    if error.hints.is_empty() && error.signal.is_none() {
        error =
            error.hint(format!("point {choice} at a toolkit's root; `warpcc doctor` lists them"));
    }
    error
}

fn search(wish: Wish, environment: &Environment) -> Result<Toolkit> {
    let wanted = if wish.needs_nvcc { "CUDA toolkit with nvcc" } else { "CUDA toolkit" };
    let mut none = Error::new(format!("found no {wanted}"))
        .hint("run `warpcc toolkit install 13.0`, or name one with --toolkit=VERSION|PATH");
    for Candidate { origin, path, toolkit } in candidates(environment) {
        match (toolkit.and_then(|toolkit| suited(toolkit, wish)), origin) {
            (Ok(toolkit), _) => return Ok(toolkit),
            (Err(_), _) if environment.is_warpcc(&path.join("bin/nvcc")) => {}
            (Err(error), Origin::Choice(name)) => return Err(blame(name, error)),
            (Err(error), _) if error == layout::holds_none(&path) => {}
            (Err(error), _) => {
                let hint = format!("passed over, from {origin}: {}", error.message);
                if !none.hints.contains(&hint) {
                    none.hints.push(hint);
                }
            }
        }
    }
    Err(none)
}

/// The store's toolkit of this version, else another on the machine, else a new one in the store.
fn of_version(
    version: &Version,
    wish: Wish,
    environment: &Environment,
    download: Option<Notify>,
) -> Result<Toolkit> {
    if let Some(entry) = Shelf::Toolkits.find(version, environment) {
        let toolkit = entry.toolkit(environment)?;
        if !wish.needs_nvcc || toolkit.find_tool("nvcc").is_some() {
            return Ok(toolkit);
        }
    }
    let present = candidates(environment)
        .filter_map(|candidate| suited(candidate.toolkit.ok()?, wish).ok())
        .find(|toolkit| version.covers(&toolkit.release.into()));
    match present {
        Some(toolkit) => Ok(toolkit),
        None if wish.needs_nvcc && version.major() < 13 => {
            Err(Error::new(format!("found no CUDA {version} with nvcc"))
                .hint(crate::toolkit::WITHOUT_NVCC))
        }
        None => {
            let notify = download.ok_or_else(|| Shelf::Toolkits.lacks(version))?;
            store::install(version, &[], environment, notify)?.toolkit(environment)
        }
    }
}

/// What the command line says about the toolkit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wish<'a> {
    /// `--toolkit`: a release or a path.
    pub toolkit: Option<&'a OsStr>,
    pub cuda_path: Option<&'a Path>,
    /// Pass over toolkits that have no nvcc.
    pub needs_nvcc: bool,
}

impl Toolkit {
    /// Chooses the toolkit for a compile. It starts no process unless it has to install one.
    pub fn select(wish: Wish, environment: &Environment, notify: Notify) -> Result<Self> {
        select(wish, environment, Some(notify))
    }

    /// As `select`, but a version that is not on the machine is an error.
    pub fn select_present(wish: Wish, environment: &Environment) -> Result<Self> {
        select(wish, environment, None)
    }
}
