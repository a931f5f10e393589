//! How each tool spells the flags that warpcc acts on. All others are carried as they came.

use std::ffi::OsString;

use warpcc_base::words::{contains, word};

use super::Meaning::{self, *};
use super::{Arg, Piece};
use crate::tokens::Shape::{self, *};
use crate::tokens::{Row, Token, Vocabulary, tokenize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `clang -cc1`
    ClangPass,
    /// A host compiler that compiles or preprocesses.
    Gnu,
    /// cudafe++ and cicc.
    Nvidia,
    Ptxas,
    /// And LLVM's packager.
    Fatbinary,
    Nvlink,
    /// A linker, or a compiler or wrapper in front of one.
    Linker,
    Plain,
}

#[rustfmt::skip]
const CLANG_PASS: &[Row<Meaning>] = &[
    ("-o", Separate, Output),
    ("-main-file-name", Separate, Label),
    ("-triple", Separate, Triple),
    ("-target-cpu", Separate, Arch),
    ("-target-feature", Separate, Feature),
    ("-x", Separate, Language),
    ("-std=", Prefix, Standard),
    ("-D -U", Attached, Define),
    ("-O", Prefix, Optimisation),
    ("-W", Prefix, Warning),
    ("-emit-obj", Switch, EmitObject),
    ("-S", Switch, EmitAssembly),
    ("-emit-llvm", Prefix, EmitIr),
    ("-flto", Prefix, Lto),
    ("-fgpu-rdc", Switch, Relocatable),
    ("-debug-info-kind=", Prefix, Debug),
    ("-fdebug-prefix-map=", Prefix, DebugPrefixMap),
    ("-fmacro-prefix-map= -fcoverage-prefix-map=", Prefix, PrefixMap),
    ("-fdebug-compilation-dir= -fcoverage-compilation-dir=", Prefix, WorkingFolder),
    ("-record-command-line -dwarf-debug-flags", Separate, RecordedCommand),
    ("-cuid=", Prefix, UnitId),
    ("-fopenmp-host-ir-file-path", Separate, HostIr),
    ("--offload-new-driver", Switch, NewOffloadDriver),
    ("-fcuda-include-gpubinary", Separate, Fatbin),
    ("-fembed-offload-object=", Prefix, Package),
    ("-dependency-file", Separate, Depfile),
    ("-sys-header-deps", Switch, SystemDependencies),
    ("-MT", Separate, PerSource),
    ("-MP -object-file-name=", Prefix, PerSource),
    ("-iquote", Attached, QuoteFolder),
    ("-I", Attached, UserFolder),
    ("-isystem", Attached, SystemFolder),
    ("-cxx-isystem", Attached, CxxFolder),
    ("-internal-isystem -internal-externc-isystem", Attached, OwnFolder),
    ("-idirafter", Attached, LastFolder),
    ("-resource-dir", Separate, ResourceFolder),
    ("-include", Separate, Include),
    ("-include-pch", Separate, PrecompiledHeader),
    ("-preamble-bytes=", Prefix, Preamble),
];

#[rustfmt::skip]
const GNU: &[Row<Meaning>] = &[
    ("-o", Separate, Output),
    ("-c", Switch, EmitObject),
    ("-S", Switch, EmitAssembly),
    ("-g", Prefix, Debug),
    ("-fdebug-prefix-map=", Prefix, DebugPrefixMap),
    ("-ffile-prefix-map= -fmacro-prefix-map=", Prefix, PrefixMap),
    ("-DFATBINFILE=", Prefix, LinkedFatbin),
    ("-D", Attached, Define),
    ("-isystem -idirafter", Attached, SystemFolder),
];

#[rustfmt::skip]
const NVIDIA: &[Row<Meaning>] = &[
    ("-o", Separate, Output),
    ("--orig_src_file_name --orig_src_path_name", Separate, Label),
    ("--stub_file_name --include_file_name", Separate, PerSource),
    ("-arch", Separate, Arch),
    ("--gen_c_file_name", Separate, HostSource),
    ("--gen_module_id_file", Switch, MakeModuleId),
    ("--frandom-seed", Separate, UnitId),
    ("-show-src", Switch, QuoteSource),
    ("-lto", Switch, EmitIr),
    ("--emit-optix-ir", Switch, EmitOptixIr),
    ("--device-c", Switch, Relocatable),
    ("-g", Switch, Debug),
    ("-generate-line-info", Switch, LineInfo),
];

#[rustfmt::skip]
const PTXAS: &[Row<Meaning>] = &[
    ("-o --output-file", Separate, Output),
    ("-arch --gpu-name", Value, Arch),
    ("--compile-only", Switch, Relocatable),
    ("-g --device-debug", Switch, Debug),
    ("-lineinfo --generate-line-info", Switch, LineInfo),
];

#[rustfmt::skip]
const FATBINARY: &[Row<Meaning>] = &[
    ("--create -o", Value, Output),
    ("--embedded-fatbin", Value, EmbeddedFatbin),
    ("--image3= --image= -im=", Prefix, Image),
    ("--cmdline", Value, AssemblerOptions),
    ("--device-c", Switch, Relocatable),
];

#[rustfmt::skip]
const NVLINK: &[Row<Meaning>] = &[
    ("-o", Separate, Output),
    ("--arch -arch", Value, Arch),
    ("--register-link-binaries", Value, ModuleList),
    ("-dlto", Switch, Lto),
    ("-nvvmpath=", Prefix, NvvmFolder),
    ("--suppress-arch-warning -suppress-arch-warning", Switch, NoArchWarning),
    ("--shared", Switch, Shared),
    ("-l", Attached, Library),
];

#[rustfmt::skip]
const LINKER: &[Row<Meaning>] = &[
    ("-o", Separate, Output),
    ("-arch", Value, Arch),
    ("-L", Attached, LibraryFolder),
    ("-r", Switch, Partial),
    ("-plugin", Separate, Plugin),
    ("--offload- -fopenmp-targets", Prefix, Offload),
    ("--cuda-path=", Prefix, CudaPath),
    ("--linker-path=", Prefix, HostLinker),
    ("--compress", Switch, ForWrapper),
    ("--compression-level= --wrapper-", Prefix, ForWrapper),
    ("--device-compiler=nvptx64-nvidia-cuda=--cuda-path=", Prefix, DeviceCudaPath),
    ("--device-compiler=nvptx64-nvidia-cuda=--cuda-feature=", Prefix, DeviceFeature),
];

impl Vocabulary for Meaning {
    const OPERAND: Self = Operand;
    const UNKNOWN: Self = Other;
}

impl Syntax {
    fn rows(self) -> &'static [Row<'static, Meaning>] {
        match self {
            Self::ClangPass => CLANG_PASS,
            Self::Gnu => GNU,
            Self::Nvidia => NVIDIA,
            Self::Ptxas => PTXAS,
            Self::Fatbinary => FATBINARY,
            Self::Nvlink => NVLINK,
            Self::Linker => LINKER,
            Self::Plain => &[("-o", Separate, Output)],
        }
    }

    /// The words with which the tool takes its arguments from a file.
    pub fn response_file(self) -> Option<&'static [&'static str]> {
        match self {
            Self::ClangPass | Self::Linker => Some(&["@"]),
            Self::Nvlink => Some(&["-optf", ""]),
            _ => None,
        }
    }

    pub(super) fn read(self, words: &[OsString]) -> Vec<Arg> {
        tokenize(words, self.rows()).iter().map(|token| self.typed(token)).collect()
    }

    fn typed(self, &Token { flag, value, words }: &Token<Meaning>) -> Arg {
        let (mut meaning, mut value) = (flag, value.as_encoded_bytes());
        // These go by their values, since they are passed on through several other flags.
        let is_passed_on = self == Self::Linker && matches!(flag, Other | Operand);
        let feature =
            memchr::memmem::rfind(value, b"+ptx").filter(|_| flag == Feature || is_passed_on);
        if let Some(at) = feature.filter(|at| value[at + 4..].iter().all(u8::is_ascii_digit)) {
            (meaning, value) = (PtxVersion, &value[at..]);
        } else if is_passed_on && flag == Other && contains(value, "lto-emit-") {
            meaning = EmitIr;
        }
        let (first, is_apart) = (words[0].as_encoded_bytes(), words.len() > 1);
        let flag = if is_apart { first } else { &first[..first.len() - value.len()] };
        Arg { meaning, flag: word(flag).into(), is_apart, value: vec![Piece::text(word(value))] }
    }

    /// In the tool's first spelling.
    pub(super) fn arg(self, meaning: Meaning, value: Piece) -> Arg {
        let wanted = if meaning == PtxVersion { Feature } else { meaning };
        let row = self.rows().iter().find(|row| row.2 == wanted);
        let (names, shape, _) = row.expect("passes add only flags that the tool has");
        let name = names.split(' ').next().unwrap_or_default();
        let flag = if *shape == Shape::Value { format!("{name}=") } else { name.into() };
        Arg { meaning, flag: flag.into(), is_apart: *shape == Separate, value: vec![value] }
    }
}
