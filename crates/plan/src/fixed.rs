//! Which of a clang pass's headers are fixed: clang's own, the standard library's and the toolkit's.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use crate::model::{Arg, Meaning, Step};

/// The files and folders of the C library and the toolkit. Other libraries are installed among them.
const NAMES: &str = include_str!("fixed_headers.txt");

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    /// clang's folders and the C++ library's, which hold nothing else.
    pub whole: Vec<PathBuf>,
    /// The C library's and the toolkit's, where only the listed names count.
    pub shared: Vec<PathBuf>,
}

impl Fixed {
    pub fn of(pass: &Step) -> Self {
        let resources = pass.value(Meaning::ResourceFolder);
        let is_compilers = |folder: &PathBuf| {
            resources.as_ref().is_some_and(|resources| folder.starts_with(resources))
                || folder.iter().rev().take(3).any(|part| part == "c++")
        };
        let mut seen = HashSet::new();
        let own = pass.all(Meaning::OwnFolder).map(Arg::text).filter(|it| seen.insert(it.clone()));
        let own = own.map(|it| PathBuf::from(&it)).filter(|it| !it.ends_with("local/include"));
        let (whole, shared) = own.partition(is_compilers);
        Self { whole, shared }
    }

    /// For paths with no link in them. CUDA 13 keeps its C++ libraries in a folder of their own.
    #[must_use]
    pub fn resolved(&self) -> Self {
        let shared = self.shared.iter().flat_map(|folder| [folder.clone(), folder.join("cccl")]);
        let real = |folder: PathBuf| folder.canonicalize().ok();
        Self {
            whole: self.whole.iter().cloned().filter_map(real).collect(),
            shared: shared.filter_map(real).collect(),
        }
    }

    pub fn has(&self, file: &Path) -> bool {
        let is_listed = |top: &[u8]| NAMES.split_whitespace().any(|name| name.as_bytes() == top);
        let is_within_listed = |name: PathBuf| {
            name.ancestors().any(|part| is_listed(part.as_os_str().as_encoded_bytes()))
        };
        self.whole.iter().any(|folder| name_within(folder, file).is_some())
            || self.shared.iter().filter_map(|it| name_within(it, file)).any(is_within_listed)
    }
}

/// `None` if the file is elsewhere, or its path leads out of the folder again.
fn name_within(folder: &Path, file: &Path) -> Option<PathBuf> {
    let mut name = PathBuf::new();
    for part in file.strip_prefix(folder).ok()?.components() {
        match part {
            Component::ParentDir => name.pop().then_some(())?,
            part => name.push(part),
        }
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_libraries_among_the_fixed_ones_are_told_apart() {
        let (whole, shared) = (vec!["/usr/include/c++/12".into()], vec!["/usr/include".into()]);
        let fixed = Fixed { whole, shared };
        let has = |name: &str| fixed.has(&Path::new("/usr/include").join(name));
        for name in ["c++/12/vector", "stdio.h", "sys/time.h", "cub/block/../config.cuh"] {
            assert!(has(name), "{name}");
        }
        for name in ["Eigen/Core", "cudnn.h", "sys/acl.h", "cub/../z3.h", "c++/12/../../z3.h"] {
            assert!(!has(name), "{name}");
        }
    }
}
