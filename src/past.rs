//! The builds that the history remembers, as seen from the working folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use warpcc_driver::{Environment, Error, Result};
use warpcc_history::{Build, Compile};

use crate::units;

pub struct Past {
    /// The latest first.
    builds: Vec<Build>,
    cwd: PathBuf,
}

impl Past {
    pub fn read(environment: &Environment) -> Result<Self> {
        let builds = warpcc_driver::history::log(environment)?.as_ref().map(Build::all);
        Ok(Self { builds: builds.unwrap_or_default(), cwd: environment.cwd.clone() })
    }

    fn is_here(&self, compile: &Compile) -> bool {
        compile.source_path().starts_with(&self.cwd)
            || compile.output_path().starts_with(&self.cwd)
            || Path::new(&compile.folder).starts_with(&self.cwd)
    }

    /// Those that compiled something in or under this folder, or if there is none, all.
    pub fn builds_here(&self) -> Result<Vec<&Build>> {
        if self.builds.is_empty() {
            return Err(Error::new("no build is remembered yet")
                .hint("build through warpcc first, with the same WARPCC_CACHE_DIR"));
        }
        let is_here = |build: &&Build| build.compiles.iter().any(|compile| self.is_here(compile));
        let here: Vec<_> = self.builds.iter().filter(is_here).collect();
        Ok(if here.is_empty() { self.builds.iter().collect() } else { here })
    }

    pub fn compiles(&self) -> impl Iterator<Item = &Compile> + Clone {
        self.builds.iter().flat_map(|build| build.compiles.iter().rev())
    }

    /// The last compile of each object that is `file` or is made from it, the latest first. The
    /// end of a path will do for a file that is not there under that name.
    pub fn compiles_of(&self, file: &Path) -> Result<Vec<&Compile>> {
        let whole = file.canonicalize().ok();
        let fits = |path: &PathBuf| match &whole {
            Some(whole) => {
                path.file_name() == file.file_name()
                    && path.canonicalize().ok().as_ref() == Some(whole)
            }
            None => path.ends_with(file) || *path == self.cwd.join(file),
        };
        let matching = |compile: &Compile| {
            [compile.source_path(), compile.output_path()].into_iter().find(fits)
        };
        let mut found: Vec<_> =
            self.compiles().filter_map(|it| Some((it, matching(it)?))).collect();
        if found.iter().any(|(compile, _)| self.is_here(compile)) {
            found.retain(|(compile, _)| self.is_here(compile));
        }
        let mut outputs = HashSet::new();
        found.sort_by_key(|(compile, _)| std::cmp::Reverse(compile.start));
        found.retain(|(compile, _)| outputs.insert((compile.output_path(), compile.source_path())));
        let Some((_, first)) = found.first() else {
            return Err(Error::new(format!("no compile of {} is remembered", file.display()))
                .hint("give a CUDA source or its object, after building it through warpcc"));
        };
        if let Some((_, other)) = found.iter().find(|(_, path)| whole.is_none() && path != first) {
            let [first, other] = [first, other].map(|path| units::within(path, &self.cwd));
            return Err(Error::new(format!("{} could be {first} or {other}", file.display()))
                .hint("give more of its path"));
        }
        Ok(found.into_iter().map(|(compile, _)| compile).collect())
    }
}
