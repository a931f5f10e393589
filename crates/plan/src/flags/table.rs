//! What the flags in a dialect's table stand for.

use crate::request::Mark;
use crate::tokens::{self, Vocabulary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Input,
    /// Passed on; the table only gives its shape.
    Other,
    /// Passed on, and taken for a switch.
    Unknown,
    /// Asks for something that warpcc does anyway.
    Ignored,
    /// Only the compiler itself can act on it.
    NeedsCompiler,
    ResponseFile,
    Language,
    Output,
    OutputDir,
    StopsBeforeLink,
    Dependencies {
        only: bool,
        system: bool,
    },
    DependencyTarget,
    PhonyTargets,
    Keep,
    KeepDir,
    NamesTemporaries,
    SaveTemps,
    Run,
    RunArgs,
    Verbose,
    DryRun,
    NoColour,
    /// An arch that the compiler resolves by itself.
    CompilerArch,
    Arch {
        add: bool,
    },
    HostOnly,
    Relocatable(bool),
    LlvmFormat(bool),
    OpenMp(bool),
    OpenMpTargets,
    Triple,
    Cpu,
    NoCudaHeaders,
    UnitId,
    CudaPath,
    /// Bears on which toolkit clang finds by itself.
    FindsToolkit,
    CudaFeature,
    Marks(Mark),
    Own(Own),
}

/// warpcc's own flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    Toolkit,
    Sass(bool),
    Ptx(bool),
    PtxVersion,
    PtxasPath,
    PtxasVersion,
    Rules,
    NoPch,
    ReuseDeviceCode,
    PrintPlan,
    Explain,
    Trace,
}

impl Vocabulary for Flag {
    const OPERAND: Self = Self::Input;
    const UNKNOWN: Self = Self::Unknown;
}

pub type Row<'a> = tokens::Row<'a, Flag>;
pub type Token<'a> = tokens::Token<'a, Flag>;
