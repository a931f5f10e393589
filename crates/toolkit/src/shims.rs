//! Folders in the shape of a toolkit whose compilers are warpcc.

use std::env::consts::ARCH;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use warpcc_base::words::{file_name, fingerprint};
use warpcc_base::{Environment, Error, Result};

use super::links::{self, Links};
use super::{Layout, Toolkit, Version, layout};
use crate::folders::{entries, name_of};

/// Marks a folder as warpcc's, and says which state of the toolkit it mirrors.
const STAMP: &str = ".warpcc-shims";
const TOOLKIT: &str = ".warpcc-toolkit";

/// What is taken from the toolkit. Anything else in the folder is left alone.
const PARTS: [&str; 7] = ["bin", "extras", "include", "lib64", "nvvm", "targets", "version.json"];

const CMAKE_MODULE: (&str, &str) = ("architectures.cmake", include_str!("architectures.cmake"));

/// Makes a shim folder, or brings one up to date.
pub fn make(dir: &Path, toolkit: Option<&Toolkit>, environment: &Environment) -> Result<()> {
    let stamp = dir.join(STAMP);
    if !stamp.is_symlink() && !entries(dir).is_empty() {
        return Err(Error::new(format!("{} holds other files", dir.display()))
            .hint("name a new or empty folder: it gets bin, include and lib64, like a toolkit"));
    }
    let (name, text) = CMAKE_MODULE;
    links::place_link(&stamp, Path::new("unsettled"))
        .and_then(|()| fs::write(dir.join(name), text))
        .and_then(|()| fill(dir, toolkit, environment))
        .map_err(|error| Error::io("write", dir, error))
}

fn fill(dir: &Path, toolkit: Option<&Toolkit>, environment: &Environment) -> io::Result<()> {
    let stamp = toolkit.and_then(links::stamp);
    let mut wanted = toolkit.map(toolkit_links).unwrap_or_default();
    for name in compiler_names(dir, environment) {
        wanted.insert(Path::new("bin").join(&name), environment.exe.clone());
        wanted.insert(name.into(), environment.exe.clone());
    }
    wanted.insert("bin/fatbinary".into(), environment.exe.clone());
    // Meson asks the nvlink on PATH for its version.
    wanted.insert("nvlink".into(), "bin/nvlink".into());

    if toolkit.is_none() && dir.join(TOOLKIT).is_symlink() {
        fs::remove_file(dir.join(TOOLKIT))?;
    }
    for part in PARTS {
        links::remove_if_unwanted(dir, Path::new(part), &wanted);
    }
    wanted.iter().try_for_each(|(link, target)| links::place_link(&dir.join(link), target))?;
    links::place_link(&dir.join(STAMP), stamp.as_deref().unwrap_or(Path::new("unsettled")))
}

/// `nvcc`, `clang++`, and each numbered clang++ that is on `PATH` or already has a shim.
fn compiler_names(dir: &Path, environment: &Environment) -> Vec<OsString> {
    let folders = std::env::split_paths(environment.var("PATH").unwrap_or_default());
    let programs = folders.chain([dir.join("bin")]).flat_map(|folder| entries(&folder));
    let numbered = programs
        .filter(|path| name_of(path).strip_prefix("clang++-").and_then(Version::parse).is_some());
    let numbered = numbered.map(|path| file_name(&path).to_owned());
    ["nvcc".into(), "clang++".into()].into_iter().chain(numbered).collect()
}

fn toolkit_links(toolkit: &Toolkit) -> Links {
    let mut wanted = if toolkit.layout == Layout::Nvidia {
        let parts = PARTS[1..].iter().map(|part| toolkit.root.join(part));
        let present = parts.filter(|path| path.exists()).chain(entries(&toolkit.root.join("bin")));
        let link = |path: PathBuf| Some((path.strip_prefix(&toolkit.root).ok()?.to_owned(), path));
        present.filter_map(link).collect()
    } else {
        links::wanted(toolkit)
    };
    wanted.remove(Path::new("bin/nvcc.profile"));
    // Rust's cc crate looks here for the runtime.
    if !wanted.contains_key(Path::new("targets")) {
        let target = PathBuf::from(format!("targets/{ARCH}-linux"));
        wanted.insert(target.join("include"), "../../include".into());
        wanted.insert(target.join("lib"), "../../lib64".into());
    }
    wanted.insert(TOOLKIT.into(), toolkit.root.clone());
    wanted
}

/// A link to warpcc that stands where a build expects a tool.
pub struct Shim {
    /// None for a link that `make` did not place.
    folder: Option<PathBuf>,
}

impl Shim {
    /// The shim, if any, that a shell would run for this name or path.
    pub fn of(program: &Path, environment: &Environment) -> Option<Self> {
        let link = environment.resolve(program).filter(|path| environment.is_warpcc(path))?;
        let next = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
        let folder = std::iter::successors(Some(link), next).find_map(|link| {
            let mut above = link.ancestors().skip(1).take(2);
            above.find(|dir| dir.join(STAMP).is_symlink()).map(Path::to_owned)
        });
        Some(Self { folder })
    }

    fn toolkit_root(&self) -> Option<(&Path, PathBuf)> {
        let folder = self.folder.as_deref()?;
        Some((folder, fs::read_link(folder.join(TOOLKIT)).ok()?))
    }

    /// The toolkit that the folder was made for, unless `WARPCC_TOOLKIT` names one.
    pub fn toolkit(&self, environment: &Environment) -> Result<Option<Toolkit>> {
        let own = self.toolkit_root().filter(|_| environment.var("WARPCC_TOOLKIT").is_none());
        let Some((folder, root)) = own else { return Ok(None) };
        layout::at(&root, environment).map(Some).map_err(|error| {
            let folder = folder.display();
            Error::new(format!("the toolkit of the shims in {folder}: {}", error.message))
                .hint(format!("run `warpcc shims {folder}` again"))
        })
    }

    /// The root to tell build systems of. It mirrors this toolkit, so if the shim's own folder
    /// mirrors another, it is one in the cache.
    pub fn root(&self, toolkit: &Toolkit, environment: &Environment) -> Result<PathBuf> {
        let stamp = links::stamp(toolkit);
        let refresh = |dir: &Path| {
            let is_current = stamp.is_some() && fs::read_link(dir.join(STAMP)).ok() == stamp;
            if is_current { Ok(()) } else { fill(dir, Some(toolkit), environment) }
        };
        if let Some((folder, _)) = self.toolkit_root().filter(|(_, root)| *root == toolkit.root) {
            // A read-only folder still serves, without libraries that were installed later.
            let _ = refresh(folder);
            return Ok(folder.to_owned());
        }
        let name = fingerprint([toolkit.root.as_os_str(), environment.exe.as_os_str()]);
        links::in_cache(&format!("shims-v1/{name}"), environment, refresh)
    }
}

/// A root for clang's linker wrappers, whose ptxas and fatbinary are warpcc.
pub fn device_link_root(toolkit: &Toolkit, environment: &Environment) -> Result<PathBuf> {
    let mut wanted = links::wanted(toolkit);
    wanted
        .extend(["bin/ptxas", "bin/fatbinary"].map(|link| (link.into(), environment.exe.clone())));
    let name = fingerprint([toolkit.root.as_os_str(), environment.exe.as_os_str()]);
    links::in_cache(&format!("link-roots-v1/{name}"), environment, |dir| {
        links::reconcile(dir, &wanted)
    })
}
