//! `PATH` and `LD_LIBRARY_PATH`, which count only by the programs and libraries that they lead to.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Digest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variable {
    Programs,
    Libraries,
}

/// The loader looks in these, below each folder, before the folder itself.
#[rustfmt::skip]
const LOADERS_OWN: &[&str] = &["glibc-hwcaps", "tls", "haswell", "xeon_phi", "avx512_1", "x86_64", "aarch64", "atomics"];

/// While the value is the same, the dependencies tell whether the search would end as it did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    pub variable: Variable,
    value: u64,
    /// `None` if no other value will do.
    names: Option<Vec<Sought>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Sought {
    name: OsString,
    /// Where the variable led.
    found: Option<OsString>,
    /// The library that was loaded, from wherever.
    loaded: Option<OsString>,
}

/// Each name that an action looked for, and the library of that name that it opened.
pub type Names = BTreeMap<OsString, Option<PathBuf>>;

/// One action's view of one variable.
pub struct Searcher<'a> {
    pub variable: Variable,
    pub value: Option<&'a OsStr>,
    pub action: &'a Action,
    pub cwd: &'a Path,
}

impl Variable {
    pub const ALL: [Self; 2] = [Self::Programs, Self::Libraries];

    pub fn name(self) -> &'static str {
        ["PATH", "LD_LIBRARY_PATH"][self as usize]
    }

    pub fn is_one(name: &OsStr) -> bool {
        Self::ALL.iter().any(|variable| name == variable.name())
    }
}

impl Searcher<'_> {
    pub fn record(&self, names: Option<&Names>) -> Search {
        let sought = |folders: &[PathBuf], (name, loaded): (&OsString, &Option<PathBuf>)| Sought {
            name: name.clone(),
            found: self.find(folders, name),
            loaded: loaded.as_deref().and_then(|path| self.identify(path)),
        };
        let names = names.zip(self.folders());
        let names =
            names.map(|(names, folders)| names.iter().map(|it| sought(&folders, it)).collect());
        Search { variable: self.variable, value: self.digest(), names }
    }

    pub fn agrees_with(&self, search: &Search) -> bool {
        let leads_alike = |(names, folders): (&Vec<Sought>, Vec<PathBuf>)| {
            names.iter().all(|sought| match self.find(&folders, &sought.name) {
                found if found == sought.found => true,
                found => found.is_some() && found == sought.loaded,
            })
        };
        search.value == self.digest()
            || search.names.as_ref().zip(self.folders()).is_some_and(leads_alike)
    }

    fn digest(&self) -> u64 {
        Digest::of(&self.value.map(|value| self.action.relocation.bindings.hide(value))).short()
    }

    /// `None` if the search has rules that are not followed here.
    pub fn folders(&self) -> Option<Vec<PathBuf>> {
        let value = match (self.variable, self.value) {
            (Variable::Programs, value) => value?,
            (Variable::Libraries, None) => return Some(Vec::new()),
            (Variable::Libraries, Some(value)) if value.is_empty() => return Some(Vec::new()),
            (Variable::Libraries, Some(value)) => value,
        };
        let folders: Vec<_> = std::env::split_paths(value).map(|it| self.cwd.join(it)).collect();
        let has_own = |folder: &PathBuf| LOADERS_OWN.iter().any(|own| folder.join(own).exists());
        let is_special = self.variable == Variable::Libraries
            && (value.as_bytes().iter().any(|byte| b"$;".contains(byte))
                || folders.iter().any(has_own));
        let has_own_folder = self.action.command().is_some_and(|command| command.cwd.is_some());
        let is_relative = || std::env::split_paths(value).any(|folder| folder.is_relative());
        if is_special || (has_own_folder && is_relative()) { None } else { Some(folders) }
    }

    fn find(&self, folders: &[PathBuf], name: &OsStr) -> Option<OsString> {
        let access =
            if self.variable == Variable::Programs { Access::EXEC_OK } else { Access::EXISTS };
        let mut paths = folders.iter().map(|folder| folder.join(name));
        self.identify(
            &paths.find(|path| rustix::fs::access(path, access).is_ok() && path.is_file())?,
        )
    }

    fn identify(&self, path: &Path) -> Option<OsString> {
        let real = self.cwd.join(path).canonicalize().ok()?;
        Some(self.action.relocation.bindings.hide(real.as_os_str()))
    }
}
