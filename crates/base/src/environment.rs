//! The process's surroundings, as data, so that the driver never reads them itself.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use object::elf::ELFMAG;

use crate::words::{Word, file_name};
use crate::{Error, Result};

/// The programs that warpccs further up have started. Seeing it means that one led back here.
pub const CALLED: &str = "WARPCC_CALLED";

#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub vars: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    /// The running warpcc.
    pub exe: PathBuf,
    /// The program that started it.
    pub parent: PathBuf,
}

impl Environment {
    /// A variable's value; empty counts as unset.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.vars.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    /// As a program sees it that is given these variables too.
    pub fn with(&self, variables: &[(OsString, OsString)]) -> Self {
        let mut changed = self.clone();
        changed.vars.extend(variables.iter().cloned());
        changed
    }

    /// warpcc's folder under the user's cache folder.
    pub fn cache_home(&self) -> Option<PathBuf> {
        self.home("XDG_CACHE_HOME", ".cache")
    }

    /// warpcc's folder under the user's data folder.
    pub fn data_home(&self) -> Option<PathBuf> {
        self.home("XDG_DATA_HOME", ".local/share")
    }

    fn home(&self, variable: &str, default: &str) -> Option<PathBuf> {
        let base = match self.var(variable) {
            Some(base) => PathBuf::from(base),
            None => Path::new(self.var("HOME")?).join(default),
        };
        Some(self.cwd.join(base).join("warpcc"))
    }

    pub fn temp_dir(&self) -> PathBuf {
        self.cwd.join(self.var("TMPDIR").unwrap_or(OsStr::new("/tmp")))
    }

    /// Every program of this name on `PATH`, except those that may lead back to warpcc.
    pub fn programs(&self, name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
        self.on_path(name).filter(|path| !self.may_lead_back(path))
    }

    /// What a shell would run for this name or path.
    pub fn resolve(&self, program: &Path) -> Option<PathBuf> {
        if program.as_os_str().has("/") {
            return Some(self.cwd.join(program).components().collect());
        }
        self.on_path(program).next()
    }

    fn on_path(&self, name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.var("PATH").unwrap_or_default())
            .map(move |dir| self.cwd.join(dir).join(&name))
            .filter(|path| is_program(path))
    }

    /// Whether this is the running warpcc, or a link to any other.
    pub fn is_warpcc(&self, path: &Path) -> bool {
        let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
        identity(path).is_some_and(|file| Some(file) == identity(&self.exe))
            || link_target(path).is_some_and(|target| file_name(&target) == "warpcc")
    }

    /// A cache under a compiler's name runs the first other one on `PATH`, which may be a shim.
    pub fn may_lead_back(&self, path: &Path) -> bool {
        self.is_warpcc(path)
            || self.called().any(|called| called == self.cwd.join(path))
            || link_target(path).is_some_and(|target| is_cache(&target))
    }

    pub fn refuse_loop(&self, program: &Path) -> Result<()> {
        if !self.may_lead_back(program) {
            return Ok(());
        }
        Err(Error::new(format!("{} leads back to warpcc", program.display()))
            .hint("put the real program there, and let `warpcc shims DIR` stand in for it"))
    }

    fn called(&self) -> impl Iterator<Item = PathBuf> {
        self.var(CALLED).into_iter().flat_map(std::env::split_paths)
    }

    /// Whether a warpcc further up took a wrapper of this one for the compiler.
    pub fn is_nested(&self) -> bool {
        self.var(CALLED).is_some()
    }

    /// The variable that tells a warpcc behind `program` not to call it again.
    pub fn calling(&self, program: &Path) -> Option<(OsString, OsString)> {
        let called = std::env::join_paths(self.called().chain([self.cwd.join(program)]));
        Some((CALLED.into(), called.ok()?))
    }
}

pub fn is_cache(program: &Path) -> bool {
    ["ccache", "sccache"].map(OsStr::new).contains(&file_name(program))
}

fn link_target(path: &Path) -> Option<PathBuf> {
    path.is_symlink().then(|| path.canonicalize().ok()).flatten()
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Any program that is not machine code.
pub fn is_script(path: &Path) -> bool {
    head(path).is_some_and(|magic| magic != ELFMAG)
}

fn head<const N: usize>(path: &Path) -> Option<[u8; N]> {
    let mut head = [0; N];
    std::fs::File::open(path).and_then(|mut file| file.read(&mut head)).ok().map(|_| head)
}

/// Libraries are executable too, and on some file systems every file is, so a name with an ending
/// must also have a program's contents.
pub fn is_executable_image(path: &Path) -> bool {
    let name = file_name(path).to_string_lossy();
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let has_entry = || {
        let head = head::<32>(path)?;
        // An ELF file's entry point follows its first 24 bytes, and an object has none.
        let is_linked = head.starts_with(&ELFMAG) && head[24..] != [0; 8];
        Some(head.starts_with(b"#!") || (is_linked && !name.ends_with(".so")))
    };
    is_program(path) && (!name.contains('.') || has_entry() == Some(true))
}
