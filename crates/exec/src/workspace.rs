//! What the executors of one stack share.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use warpcc_action::{Error, is_work};

use crate::{Settings, WorkFolder};

pub struct Workspace {
    pub settings: Settings,
    work: OnceLock<WorkFolder>,
}

impl Workspace {
    pub fn new(settings: Settings) -> Self {
        Self { settings, work: OnceLock::new() }
    }

    /// Made on first use, from which point a signal waits for it to be removed.
    pub fn work(&self) -> Result<&WorkFolder, Error> {
        if let Some(work) = self.work.get() {
            return Ok(work);
        }
        let work = WorkFolder::create(&self.settings.temp_dir)?;
        Ok(self.work.get_or_init(|| work))
    }

    /// `None` for a work file while there is no work folder.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        match self.work.get() {
            Some(work) => Some(work.locate(path, &self.settings.cwd)),
            None => (!is_work(path)).then(|| self.settings.cwd.join(path)),
        }
    }
}
