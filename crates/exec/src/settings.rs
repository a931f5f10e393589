//! What an engine is told about its surroundings.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use warpcc_action::Warnings;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The environment that children inherit. It also names make's jobserver.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// Where the work folder is made.
    pub temp_dir: PathBuf,
    /// The most actions that this process runs at once.
    pub jobs: Option<usize>,
    /// The memory that all of this user's actions may take together, in bytes.
    pub memory: Option<u64>,
    /// Where processes meet to share the budget. It is used with the cache off too.
    pub budget_dir: Option<PathBuf>,
    pub cache: Option<CacheSettings>,
    /// A Chrome trace that this process adds its actions to.
    pub trace: Option<PathBuf>,
    /// Programs that read only the variables that they ask `getenv` for and those in `variables`, by
    /// file name. A `*` in a name matches anything. Any other program is taken to read every variable.
    pub known_programs: &'static [&'static str],
    /// The known programs that start no debugger or daemon, so that they can be watched cheaply.
    pub compilers: &'static [&'static str],
    pub variables: &'static [&'static str],
    /// For the caller to show, once the engine has been dropped.
    pub warnings: Warnings,
}

#[derive(Clone, Debug)]
pub struct CacheSettings {
    pub dir: PathBuf,
    pub max_size: u64,
}
