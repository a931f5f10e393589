//! CUDA toolkits: their layouts, finding one, and the store that warpcc installs them into.

mod discover;
pub mod health;
mod layout;
mod links;
pub mod shims;
pub mod stand_ins;
pub mod store;
mod version;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use discover::{Candidate, Origin, candidates};
pub use layout::Layout;
pub use store::ptxas_of_release;
pub use version::{Release, Version};

use crate::environment::is_program;
use crate::{Environment, Error, Result};

/// Where the parts of one toolkit are, whatever its layout. Paths are absolute.
#[derive(Clone, Debug)]
pub struct Toolkit {
    pub root: PathBuf,
    pub release: Release,
    pub layout: Layout,
    /// The folder that holds `cuda_runtime.h`.
    pub include_dir: PathBuf,
    /// Thrust, CUB and libcu++, where they are not directly in `include_dir`.
    pub cccl_dir: Option<PathBuf>,
    pub library_dir: PathBuf,
    pub libdevice_dir: PathBuf,
    tool_dirs: Vec<PathBuf>,
}

/// Receives lines about a download in progress.
pub type Notify<'a> = &'a dyn Fn(&str);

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
        discover::select(wish, environment, Some(notify))
    }

    /// As `select`, but a version that is not on the machine is an error.
    pub fn select_present(wish: Wish, environment: &Environment) -> Result<Self> {
        discover::select(wish, environment, None)
    }

    /// The toolkit that this nvcc belongs to, if it has a layout that warpcc knows.
    pub fn of_nvcc(nvcc: &Path, environment: &Environment) -> Option<Self> {
        layout::of_program(&environment.cwd.join(nvcc), environment).ok()
    }

    /// `nvcc`, `ptxas`, `fatbinary`, `nvlink`, `cicc` and so on. The error says where to get it.
    pub fn tool(&self, name: &str) -> Result<PathBuf> {
        self.find_tool(name).ok_or_else(|| {
            let message = format!("CUDA {} at {} has no {name}", self.release, self.root.display());
            Error::new(message).hint(self.layout.source_of(name))
        })
    }

    fn find_tool(&self, name: &str) -> Option<PathBuf> {
        self.tool_dirs.iter().map(|dir| dir.join(name)).find(|path| is_program(path))
    }

    /// A root in NVIDIA's own shape (`bin`, `include`, `lib64`, `nvvm/libdevice`,
    /// `nvvm/lib64/libnvvm.so`, unversioned library names): the toolkit itself if it has that
    /// shape, or else a tree of links at a stable path outside it.
    pub fn standard_root(&self, environment: &Environment) -> Result<PathBuf> {
        match self.layout {
            Layout::Nvidia => Ok(self.root.clone()),
            _ => links::tree(self, environment),
        }
    }

    /// The `--cuda-path` for compiling with clang. Header paths reach `__FILE__` and debug
    /// information, so a toolkit that bare clang can compile with is named as it is.
    pub fn clang_root(&self, environment: &Environment) -> Result<PathBuf> {
        let own = match self.layout {
            Layout::Debian => self.root.with_file_name("cuda"),
            Layout::Conda if self.include_dir != self.root.join("include") => {
                return self.standard_root(environment);
            }
            _ => self.root.clone(),
        };
        if ["bin", "include", "nvvm/libdevice"].iter().all(|part| own.join(part).is_dir()) {
            Ok(own)
        } else {
            self.standard_root(environment)
        }
    }

    /// A folder of stand-ins for headers that clang's CUDA prelude includes and this toolkit lacks.
    /// Each gives way to a real header later on the include path.
    pub fn clang_stand_in_headers(&self, environment: &Environment) -> Result<Option<PathBuf>> {
        stand_ins::folder(self, environment)
    }
}

/// A folder's entries in name order; none if it cannot be read.
fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last part of a path, or nothing if that is not text.
fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
