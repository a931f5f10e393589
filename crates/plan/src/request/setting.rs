//! How one source is assembled for one arch.

use std::ffi::OsString;
use std::path::PathBuf;
use warpcc_base::words::Word;

use warpcc_base::{Environment, Result, is_program};
use warpcc_fatbin::PtxVersion;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PtxasChoice {
    Path(PathBuf),
    Release(String),
}

/// What the flags and rules say for one source and arch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    pub ptxas: Option<PtxasChoice>,
    pub ptxas_flags: Vec<OsString>,
    pub ptx_version: Option<PtxVersion>,
}

impl PtxasChoice {
    /// `fetch` gives the ptxas of a release.
    pub fn program(
        &self,
        environment: &Environment,
        fetch: impl Fn(&str) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        match self {
            Self::Release(release) => fetch(release),
            Self::Path(path) => {
                let full = environment.cwd.join(path);
                let inside = [full.clone(), full.join("ptxas"), full.join("bin/ptxas")];
                let on_path =
                    || environment.programs(path).next().filter(|_| !path.as_os_str().has("/"));
                Ok(inside
                    .into_iter()
                    .find(|path| is_program(path))
                    .or_else(on_path)
                    .unwrap_or(full))
            }
        }
    }
}
