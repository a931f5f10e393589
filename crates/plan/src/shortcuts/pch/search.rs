//! Finds a header as a clang pass would, and says whether it is a fixed one.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use warpcc_base::words::{contains, word};
use warpcc_toolkit::stand_ins::STAND_INS;

use super::directives::Include;
use crate::fixed::Fixed;
use crate::model::{Meaning, Step};

/// The fixed headers that emit nothing whose order could matter, and use no device variable from host
/// code. The tests compile all of them both ways.
const KNOWN: &str = include_str!("known_headers.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// Precompiled without a check.
    Known,
    /// Any other fixed header.
    Library,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Search {
    quoted: Vec<PathBuf>,
    user: Vec<PathBuf>,
    system: Vec<PathBuf>,
    pub fixed: Fixed,
}

pub struct Found {
    /// As clang spells it.
    pub path: PathBuf,
    /// `None` unless it is fixed.
    pub origin: Option<Origin>,
}

impl Search {
    pub fn of(pass: &Step) -> Self {
        let folders =
            |kind| pass.all(kind).map(|arg| PathBuf::from(&arg.text())).collect::<Vec<_>>();
        let mut system = Vec::new();
        for folder in Meaning::SYSTEM_FOLDERS.into_iter().flat_map(folders) {
            if !system.contains(&folder) {
                system.push(folder);
            }
        }
        let (quoted, user) = (folders(Meaning::QuoteFolder), folders(Meaning::UserFolder));
        Self { quoted, user, system, fixed: Fixed::of(pass) }
    }

    /// Looks at the folders themselves. `None` if headers in them cannot be precompiled.
    pub fn settled(mut self, cwd: &Path) -> Option<Self> {
        let identity = |folder: &PathBuf| {
            cwd.join(folder).metadata().map(|file| (file.is_dir(), file.dev(), file.ino())).ok()
        };
        let system: Vec<_> = self.system.iter().filter_map(identity).collect();
        let mut header_map = false;
        // clang searches a folder that is named both ways as a system folder.
        self.user.retain(|folder| {
            let found = identity(folder);
            header_map |= found.is_some_and(|(is_dir, ..)| !is_dir);
            found.is_some_and(|found| !system.contains(&found))
        });
        // Build systems name the toolkit's folders again, and warpcc adds those that clang lacks.
        let shared = &mut self.fixed.shared;
        let others: Vec<_> = self.system.iter().filter(|it| !shared.contains(it)).collect();
        let with_cccl = shared.iter().flat_map(|folder| [folder.clone(), folder.join("cccl")]);
        let known: Vec<_> = with_cccl.filter_map(|folder| identity(&folder)).collect();
        let is_alias = |folder: &&PathBuf| {
            identity(folder).is_some_and(|folder| known.contains(&folder))
                || folder.parent().is_some_and(|parent| parent.ends_with(STAND_INS))
        };
        shared.extend(others.into_iter().filter(is_alias).cloned());
        let Fixed { whole, shared } = &self.fixed;
        let are_tidy = whole.iter().chain(shared).all(|folder| keeps_its_name(folder));
        (!header_map && are_tidy).then_some(self)
    }

    pub fn is_within_system(&self, path: &Path) -> bool {
        self.system.iter().any(|folder| path.starts_with(folder))
    }

    pub fn find(&self, include: Include, includer: &Path, cwd: &Path) -> Option<Found> {
        let name = Path::new(word(include.name));
        let beside = includer.parent().filter(|folder| *folder != Path::new(""));
        let quoted = [beside.unwrap_or(Path::new("."))].into_iter();
        let quoted = quoted.chain(self.quoted.iter().map(PathBuf::as_path));
        let holding = |folder: &Path| Some(folder.join(name)).filter(|it| cwd.join(it).is_file());
        let user = self.user.iter().map(PathBuf::as_path);
        if let Some(path) = quoted.filter(|_| include.quoted).chain(user).find_map(holding) {
            return Some(Found { path, origin: None });
        }
        let path = self.system.iter().find_map(|folder| holding(folder))?;
        let is_fixed = name.is_relative() && keeps_its_name(&path) && self.fixed.has(&path);
        let is_known = KNOWN.split_whitespace().any(|known| known.as_bytes() == include.name);
        let origin = if is_known { Origin::Known } else { Origin::Library };
        Some(Found { path, origin: is_fixed.then_some(origin) })
    }
}

/// A precompiled header holds absolute, tidied names. Any other would change in diagnostics, debug
/// information and `__builtin_FILE()`.
fn keeps_its_name(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    path.is_absolute()
        && !contains(bytes, "/./")
        && !contains(bytes, "//")
        && !bytes.ends_with(b"/.")
}
