//! The plan: the compiler's steps as typed jobs, and where their outputs go.

pub mod files;
pub mod images;
pub mod print;
pub mod staging;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warpcc_fatbin::Arch;
use warpcc_jobs::{Action, Caching, Command, Graph, Job};

use crate::words::file_name;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// In an order that would work serially.
    pub steps: Vec<Step>,
    pub deliveries: Vec<Delivery>,
    /// What the compiler says about itself under `-v` and with its dry run.
    pub banner: Vec<u8>,
    /// The compiler driver's own warnings.
    pub warnings: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub role: Role,
    /// The input that this step works on; none for steps of a link.
    pub source: Option<PathBuf>,
    pub arch: Option<Arch>,
    pub job: Job,
    /// Its program may do anything, so it is run just as the compiler would run it.
    pub is_opaque: bool,
    /// Set where a shortcut changed this step: the count to raise if it has to be done the long way.
    pub shortcut: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Preprocess,
    /// cudafe++, which takes the device code out of the host's view.
    SplitHost,
    /// cicc, or a clang pass for the GPU.
    DeviceCompile,
    Assemble,
    /// Packs images into a fatbin.
    Bundle,
    /// Packs images into LLVM's offload format.
    Package,
    HostCompile,
    Dependencies,
    DeviceLink,
    Link,
    /// One of warpcc's own steps between the compiler's.
    Adapt,
    /// Runs in order and uncached.
    Unknown,
}

/// A file in the work folder that the user gets.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub artifact: PathBuf,
    pub destination: PathBuf,
    /// An intermediate that the user asked to keep, and gets even if the compile fails.
    pub kept: bool,
}

impl Role {
    fn caching(self) -> Caching {
        match self {
            Self::Preprocess | Self::HostCompile | Self::DeviceCompile => Caching::Observed,
            Self::SplitHost | Self::Assemble | Self::Bundle | Self::Package => Caching::Closed,
            Self::Dependencies | Self::Adapt => Caching::Closed,
            Self::DeviceLink | Self::Link | Self::Unknown => Caching::Never,
        }
    }

    fn weight(self) -> u32 {
        match self {
            Self::DeviceCompile => 10,
            Self::SplitHost | Self::HostCompile => 8,
            Self::Preprocess | Self::Assemble | Self::DeviceLink | Self::Link => 3,
            _ => 1,
        }
    }
}

impl Step {
    pub fn new(role: Role, stage: &str, action: Action) -> Self {
        let mut job = Job::new(stage, action, role.caching());
        job.weight = role.weight();
        job.barrier = role == Role::Unknown;
        Self { role, source: None, arch: None, job, is_opaque: false, shortcut: None }
    }

    /// A step whose stage is named after its program.
    pub fn command(role: Role, command: Command) -> Self {
        let stage = file_name(&command.program).to_string_lossy().into_owned();
        Self::new(role, &stage, Action::Command(command))
    }

    /// Makes this step part of the work on `other`'s source and arch.
    #[must_use]
    pub fn beside(mut self, other: &Step) -> Self {
        self.source.clone_from(&other.source);
        self.arch = other.arch;
        self.job.subject.clone_from(&other.job.subject);
        self.job.variant.clone_from(&other.job.variant);
        self
    }

    pub fn set_arch(&mut self, arch: Option<Arch>) {
        self.arch = arch;
        self.job.variant = arch.map(|arch| arch.to_string()).unwrap_or_default();
    }

    pub fn args(&self) -> &[OsString] {
        self.job.args()
    }

    pub fn args_mut(&mut self) -> &mut Vec<OsString> {
        self.job.args_mut()
    }

    pub fn as_command(&self) -> Option<&Command> {
        match &self.job.action {
            Action::Command(command) => Some(command),
            Action::Builtin(_) => None,
        }
    }

    pub fn as_command_mut(&mut self) -> Option<&mut Command> {
        match &mut self.job.action {
            Action::Command(command) => Some(command),
            Action::Builtin(_) => None,
        }
    }

    /// `ptxas sm_90 saxpy.cu`
    pub fn label(&self) -> String {
        let parts = [&self.job.stage, &self.job.variant, &self.job.subject];
        let parts: Vec<&str> =
            parts.iter().map(|part| part.as_str()).filter(|part| !part.is_empty()).collect();
        parts.join(" ")
    }
}

impl Plan {
    pub fn graph(&self) -> Graph {
        Graph { jobs: self.steps.iter().map(|step| step.job.clone()).collect() }
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.role == role)
    }

    /// The index of the step that writes a file.
    pub fn producer(&self, file: &Path) -> Option<usize> {
        self.steps.iter().position(|step| step.job.outputs.iter().any(|output| output == file))
    }

    pub fn is_read(&self, file: &Path) -> bool {
        self.steps.iter().any(|step| step.job.inputs.iter().any(|input| input == file))
    }
}
