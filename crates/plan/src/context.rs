//! What planning knows, and how it finds out more.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpcc_action::{ActionResult, Command, Graph, Printed};
use warpcc_base::{Environment, Error, Result};
use warpcc_fatbin::Arch;
use warpcc_toolkit::Toolkit;
use warpcc_toolkit::shims::Shim;

use crate::request::{Request, Setting};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub request: &'a Request,
    pub tools: &'a Tools,
    pub environment: &'a Environment,
    pub machine: &'a dyn Machine,
}

pub struct Tools {
    pub compiler: PathBuf,
    /// If there is none, the error is for the first step that turns out to need one.
    pub toolkit: Result<Toolkit>,
    /// What the build took for the compiler, if that was warpcc.
    pub shim: Option<Shim>,
}

/// What a tool said when asked something.
#[derive(Clone, Debug)]
pub struct Answer {
    pub status: i32,
    pub printed: Printed,
}

/// A view of the toolkit, which may have to be made of links first.
#[derive(Clone, Copy, Debug)]
pub enum Folder {
    /// A root in NVIDIA's shape that a build may keep in its files.
    Standard,
    /// The `--cuda-path` for compiling with clang.
    Clang,
    /// Stand-ins for the headers that clang's prelude includes and the toolkit lacks.
    StandInHeaders,
    /// A root for clang's linker wrappers, whose ptxas and fatbinary are warpcc.
    DeviceLink,
}

/// All that planning needs and cannot do itself, since it starts no process and writes no file.
pub trait Machine {
    /// The answer is remembered for as long as all that it rests on holds.
    fn ask(&self, question: Command) -> Result<Answer> {
        self.ask_expecting(question, &[])
    }
    /// A failure may be the machine's, so it is remembered only if it says one of these.
    fn ask_expecting(&self, question: Command, refusals: &'static [&'static str])
    -> Result<Answer>;
    /// For what no file records, such as the GPUs present.
    fn ask_afresh(&self, question: Command) -> Result<Answer>;
    /// A work file that a step or a question has written.
    fn read(&self, file: &Path) -> Result<Option<Vec<u8>>>;
    /// `None` if the toolkit has no need of it.
    fn folder(
        &self,
        folder: Folder,
        toolkit: &Toolkit,
        shim: Option<&Shim>,
    ) -> Result<Option<PathBuf>>;
    fn ptxas_of_release(&self, release: &str) -> Result<PathBuf>;
    fn warn(&self, warning: &Error);
    /// `None` if the cache is off.
    fn memory(&self) -> Option<&dyn Memory>;
}

/// What shortcuts can learn from earlier compiles, and leave for later ones.
pub trait Memory {
    /// The cache's limit, in bytes.
    fn size(&self) -> u64;
    fn cores(&self) -> usize;
    /// Whether another compile is running steps, or waiting to.
    fn others_are_running(&self) -> bool;
    /// Whether a compile's heavy steps are likely to run on a cluster.
    fn sends_steps_away(&self) -> bool {
        false
    }
    /// A note may be lost at any time.
    fn note(&self, name: &str) -> Option<Vec<u8>>;
    fn set_note(&self, name: &str, note: &[u8]);
    /// For each action, whether it and those that it waits for are in the cache.
    fn cached(&self, graph: &Graph) -> Vec<bool>;
    /// The results of a graph that ran as a whole before, if nothing has changed.
    fn recall(&self, graph: &Graph) -> Option<Vec<ActionResult>>;
    /// The choices with which teammates' caches have this compile. It may wait for a server.
    fn team_choices(&self) -> Vec<Vec<u8>> {
        Vec::new()
    }
    /// What a teammate needs in order to arrive at this plan, beyond the command line.
    fn set_choices(&self, _choices: &[u8]) {}
    /// Adds one to a count in the cache's statistics.
    fn count(&self, name: &str);
}

impl dyn Memory + '_ {
    pub fn value<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        postcard::from_bytes(&self.note(name)?).ok()
    }

    pub fn set_value(&self, name: &str, value: &impl Serialize) {
        postcard::to_stdvec(value).iter().for_each(|note| self.set_note(name, note));
    }
}

impl Context<'_> {
    pub fn toolkit(&self) -> Result<&Toolkit> {
        self.tools.toolkit.as_ref().map_err(Error::clone)
    }

    pub fn folder(&self, folder: Folder) -> Result<Option<PathBuf>> {
        self.machine.folder(folder, self.toolkit()?, self.tools.shim.as_ref())
    }

    /// What the flags and rules say for a source and any of these archs.
    pub fn setting(&self, source: Option<&Path>, archs: &[Arch]) -> Setting {
        self.request.controls.setting(source, archs, self.environment)
    }

    /// The ptxas that a setting chooses, if it does.
    pub fn ptxas(&self, setting: &Setting) -> Result<Option<PathBuf>> {
        let fetch = |release: &str| self.machine.ptxas_of_release(release);
        setting.ptxas.as_ref().map(|choice| choice.program(self.environment, fetch)).transpose()
    }

    /// For the folders that every toolkit has.
    pub fn root(&self, folder: Folder) -> Result<PathBuf> {
        Ok(self.folder(folder)?.unwrap_or(self.toolkit()?.root.clone()))
    }
}
