//! One flag of a step, with its value.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What an argument is for, whichever tool takes it and however that spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A word that is not a flag.
    Operand,
    /// A flag that warpcc only carries.
    Other,
    Output,
    /// A source's name that the tool records and does not open.
    Label,
    Arch,
    Triple,
    Language,
    Standard,
    Define,
    Optimisation,
    Warning,

    // What the step makes.
    EmitObject,
    EmitAssembly,
    EmitIr,
    EmitOptixIr,
    Lto,
    Relocatable,
    Shared,
    Debug,
    LineInfo,
    DebugPrefixMap,
    /// A prefix map for `__FILE__`, for coverage, or for all.
    PrefixMap,
    /// What makes a clang pass write its IR on the way.
    IrDump,
    /// The working folder, for debug information and coverage.
    WorkingFolder,
    /// The command line, for the object to hold.
    RecordedCommand,
    /// cicc quotes the sources in the PTX.
    QuoteSource,
    Feature,
    PtxVersion,

    // What ties the passes of one source together.
    UnitId,
    MakeModuleId,
    /// cudafe++'s output for the host compiler.
    HostSource,
    /// OpenMP's first host pass's output.
    HostIr,
    NewOffloadDriver,
    Depfile,
    /// The depfile lists system headers too.
    SystemDependencies,
    /// Another flag that differs between sources and does not bear on how headers are read.
    PerSource,

    // Headers.
    QuoteFolder,
    UserFolder,
    SystemFolder,
    CxxFolder,
    OwnFolder,
    LastFolder,
    ResourceFolder,
    Include,
    PrecompiledHeader,
    /// How much of the source that header stands for.
    Preamble,

    // Fatbins.
    Image,
    /// The fatbin that a host pass embeds.
    Fatbin,
    /// The same, in LLVM's offload format.
    Package,
    /// fatbinary's output as C source.
    EmbeddedFatbin,
    /// What the driver gives ptxas when it compiles embedded PTX.
    AssemblerOptions,

    // Links.
    /// nvlink's list of the modules that it has linked.
    ModuleList,
    NvvmFolder,
    NoArchWarning,
    Library,
    LibraryFolder,
    Partial,
    /// A host link that handles LLVM's offload format.
    Offload,
    CudaPath,
    HostLinker,
    /// For clang's linker wrapper, and not for the linker behind it.
    ForWrapper,
    /// What the wrapper gives the clang that it runs for the GPU.
    DeviceCudaPath,
    DeviceFeature,
    Plugin,
    /// nvcc's registration stub includes this linked fatbin.
    LinkedFatbin,
}

impl Meaning {
    /// In the order in which clang searches them.
    pub const SYSTEM_FOLDERS: [Self; 4] =
        [Self::SystemFolder, Self::CxxFolder, Self::OwnFolder, Self::LastFolder];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(OsString),
    Input(PathBuf),
    Output(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arg {
    pub meaning: Meaning,
    /// As it came. Empty if the value is the whole word.
    pub flag: OsString,
    /// The value is a word of its own.
    pub is_apart: bool,
    pub value: Vec<Piece>,
}

impl Piece {
    pub fn text(text: impl Into<OsString>) -> Self {
        Self::Text(text.into())
    }

    pub fn input(file: impl Into<PathBuf>) -> Self {
        Self::Input(file.into())
    }

    pub fn output(file: impl Into<PathBuf>) -> Self {
        Self::Output(file.into())
    }

    pub fn as_input(&self) -> Option<&Path> {
        if let Self::Input(file) = self { Some(file) } else { None }
    }

    pub fn as_output(&self) -> Option<&Path> {
        if let Self::Output(file) = self { Some(file) } else { None }
    }

    fn spelled(&self) -> &OsStr {
        match self {
            Self::Text(text) => text,
            Self::Input(file) | Self::Output(file) => file.as_os_str(),
        }
    }
}

impl Arg {
    /// One word, made of these pieces.
    pub fn word(meaning: Meaning, value: impl Into<Vec<Piece>>) -> Self {
        Self { meaning, flag: OsString::new(), is_apart: false, value: value.into() }
    }

    pub fn other(text: impl Into<OsString>) -> Self {
        Self::word(Meaning::Other, [Piece::text(text)])
    }

    pub fn input(file: impl Into<PathBuf>) -> Self {
        Self::word(Meaning::Operand, [Piece::input(file)])
    }

    /// The flag. One that warpcc does not know has no separate name, and is all there.
    pub fn name(&self) -> &OsStr {
        match self.value.first() {
            Some(Piece::Text(word)) if self.flag.is_empty() => word,
            _ => &self.flag,
        }
    }

    pub fn text(&self) -> Cow<'_, OsStr> {
        match self.value.as_slice() {
            [piece] => piece.spelled().into(),
            pieces => pieces.iter().map(Piece::spelled).collect::<OsString>().into(),
        }
    }

    pub fn words(&self) -> impl Iterator<Item = OsString> {
        let (mut flag, value) = (self.flag.clone(), self.text());
        if !self.is_apart {
            flag.push(&value);
        }
        [flag].into_iter().chain(self.is_apart.then(|| value.into_owned()))
    }
}
