//! One command, as a whole.

use std::ffi::OsString;
use std::path::PathBuf;

use warpcc_fatbin::Arch;

use super::Controls;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    Nvcc,
    #[default]
    Clang,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub dialect: Dialect,
    /// What the compiler is asked to plan: everything but the flags that warpcc takes over.
    pub args: Vec<OsString>,
    /// What the compiler is given if the call goes straight to it: all but warpcc's own flags.
    pub direct_args: Vec<OsString>,
    /// All that the user gave, with response files and variables of flags expanded.
    pub expanded_args: Vec<OsString>,
    /// The flag or input, if any, that only the compiler itself can act on.
    pub needs_compiler: Option<OsString>,
    /// A flag that warpcc does not know may have the next word for its value.
    pub needs_help: bool,
    pub inputs: Vec<Input>,
    pub output: Option<PathBuf>,
    pub output_dir: Option<PathBuf>,
    pub links: bool,
    pub marks: Vec<Mark>,
    /// The flags that any further host object of the link must be compiled with.
    pub abi_args: Vec<OsString>,
    pub dependencies: Dependencies,
    /// Where intermediate files go.
    pub keep: Option<PathBuf>,
    /// They are named after the output, and so repeatable without warpcc.
    pub names_temporaries: bool,
    /// Run the program afterwards.
    pub run: bool,

    pub archs: Vec<ArchFlag>,
    /// From `WARPCC_ARCHS`: if there are any, only their code is kept.
    pub gpus: Vec<Arch>,
    pub relocatable: bool,
    /// The choice between LLVM's object format and NVIDIA's, if the user made one.
    pub llvm_format: Option<bool>,
    pub openmp: bool,
    pub openmp_targets: bool,
    /// `--target=nvptx64-nvidia-cuda`: plain C and C++ for the GPU.
    pub bare_nvptx: bool,
    /// Its `-march`.
    pub cpu: Option<Arch>,
    pub no_cuda_headers: bool,
    pub names_unit_id: bool,

    pub toolkit: Option<OsString>,
    pub cuda_path: Option<PathBuf>,
    /// The flags that bear on which toolkit clang finds by itself.
    pub search_args: Vec<OsString>,
    pub controls: Controls,
    pub no_pch: bool,
    pub reuse_device_code: When,

    pub show: Option<Show>,
    pub verbose: bool,
    pub explain: bool,
    pub trace: Option<PathBuf>,
    pub no_colour: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum When {
    #[default]
    Auto,
    Always,
    Never,
}

impl When {
    pub fn parse(text: &str) -> Option<Self> {
        let all = [("auto", Self::Auto), ("always", Self::Always), ("never", Self::Never)];
        all.into_iter().find(|(name, _)| *name == text).map(|(_, when)| when)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub path: PathBuf,
    /// CUDA source, or device code on its way into a fatbin.
    pub is_cuda: bool,
    pub is_header: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    pub skip_system_headers: bool,
    pub phony_targets: bool,
    /// They are the only output, so `-o` does not name the rule's target.
    pub only: bool,
    pub target: Option<OsString>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArchFlag {
    pub name: String,
    pub add: bool,
}

/// A flag that is passed on, and whose presence matters to warpcc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Preprocess,
    DeviceLink,
    /// A link that makes an object.
    Partial,
    Shared,
    NoLibraries,
    /// A library, or anything else that only the linker reads.
    ForLinker,
    /// The linker is named by its path.
    OwnLinker,
    Lto,
    OffloadLto,
    OpenMpTargetFlag,
    OpenMpRuntime,
    NoCrashReport,
}

/// Print the plan instead of running it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Show {
    Commands,
    Json,
}

impl Request {
    /// Whether it asks for something that the bare compiler cannot give.
    pub fn needs_plan(&self) -> bool {
        self.controls.are_beyond_compiler() || self.show == Some(Show::Json)
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.marks.contains(&mark)
    }

    pub fn has_cuda_source(&self) -> bool {
        self.inputs.iter().any(|input| input.is_cuda)
    }

    /// A link may take all that it needs from libraries.
    pub fn has_inputs(&self) -> bool {
        !self.inputs.is_empty() || (self.links && self.has(Mark::ForLinker))
    }

    pub fn offloads_openmp(&self) -> bool {
        let is_amd = |name: &str| name.starts_with("gfx") || name.starts_with("amdgcn");
        let names_arch = self.archs.iter().any(|arch| arch.add && !is_amd(&arch.name));
        self.openmp && (self.openmp_targets || names_arch)
    }

    /// Beside a CUDA source, `--offload-arch` is CUDA's, and `-fopenmp` alone is for the host.
    pub fn compiles_openmp(&self) -> bool {
        self.offloads_openmp() && (self.openmp_targets || !self.has_cuda_source())
    }

    /// Whether any source is compiled for a GPU.
    pub fn compiles_device_code(&self) -> bool {
        self.has_cuda_source() || self.offloads_openmp() || self.bare_nvptx
    }
}
