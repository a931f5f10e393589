//! The clang flags that warpcc acts on or must know the shape of.

use super::table::Flag::*;
use super::table::Row;
use crate::request::Mark;
use crate::tokens::Shape::*;

pub const CUDA_LANGUAGES: &[&str] = &["cuda", "cu", "cuda-cpp-output"];
pub const CUDA_EXTENSIONS: &[&str] = &["cu", "cui"];
pub const HEADER_EXTENSIONS: &[&str] = &["h", "H", "hh", "hpp", "hxx", "iih"];

/// The flags that decide which objects a host object can be linked with.
pub const ABI_FLAGS: &[&str] =
    &["-m32", "-mabi=", "--sysroot=", "-mcmodel=", "-fcf-protection", "-mbranch-protection="];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    ("@", Prefix, ResponseFile),
    ("-x", Attached, Language),
    ("--language", Value, Language),
    ("-o", Attached, Output),
    ("--output", Value, Output),
    ("-c --compile -S --assemble -fsyntax-only -emit-ast --precompile --analyze
      --cuda-device-only --offload-device-only", Switch, StopsBeforeLink),
    ("-E --preprocess", Switch, Marks(Mark::Preprocess)),
    ("-r", Switch, Marks(Mark::Partial)),
    ("-shared --shared", Switch, Marks(Mark::Shared)),
    ("-nostdlib -nodefaultlibs", Switch, Marks(Mark::NoLibraries)),
    ("--ld-path=", Prefix, Marks(Mark::OwnLinker)),
    ("-flto", Prefix, Marks(Mark::Lto)),
    ("-foffload-lto -foffload-lto=full -foffload-lto=thin", Switch, Marks(Mark::OffloadLto)),
    ("-Xopenmp-target", PrefixThenValue, Marks(Mark::OpenMpTargetFlag)),
    ("--libomptarget-nvptx-bc-path=", Prefix, Marks(Mark::OpenMpRuntime)),
    ("-fno-crash-diagnostics", Switch, Marks(Mark::NoCrashReport)),
    ("-M --dependencies", Switch, Dependencies { only: true, system: true }),
    ("-MM --user-dependencies", Switch, Dependencies { only: true, system: false }),
    ("-save-temps --save-temps", Prefix, SaveTemps),
    ("-v --verbose", Switch, Verbose),
    ("-###", Switch, DryRun),
    ("-fno-color-diagnostics -fno-diagnostics-color -fdiagnostics-color=never", Switch, NoColour),
    ("--offload-arch= --cuda-gpu-arch=", Prefix, Arch { add: true }),
    ("--no-offload-arch= --no-cuda-gpu-arch=", Prefix, Arch { add: false }),
    ("-fgpu-rdc -fcuda-rdc", Switch, Relocatable(true)),
    ("-fno-gpu-rdc -fno-cuda-rdc", Switch, Relocatable(false)),
    ("--offload-new-driver", Switch, LlvmFormat(true)),
    ("--no-offload-new-driver", Switch, LlvmFormat(false)),
    ("-fopenmp -fopenmp=libomp", Switch, OpenMp(true)),
    ("-fno-openmp", Switch, OpenMp(false)),
    ("-fopenmp-targets= --offload-targets=", Prefix, OpenMpTargets),
    ("--target=", Prefix, Triple),
    ("-target", Separate, Triple),
    ("-march=", Prefix, Cpu),
    ("-nocudainc -nogpuinc --no-offload-inc", Switch, NoCudaHeaders),
    ("-cuid= -fuse-cuid=", Prefix, UnitId),
    ("--cuda-path=", Prefix, CudaPath),
    ("--cuda-feature=", Prefix, CudaFeature),
    ("--offload-jobs= -parallel-jobs=", Prefix, Ignored),
    // Flags are added after it, and clang's passes take no input that needs it.
    ("--", Switch, Ignored),
    // clang gives these to the device pass too, which refuses them.
    ("-fcf-protection -fzero-call-used-regs= -fpatchable-function-entry= -mbranch-protection=
      -mfunction-return= -mcmodel=kernel -mcmodel=tiny -mlarge-data-threshold=", Prefix, HostOnly),
    ("--version -help --help -dumpversion -dumpmachine -dumpspecs -fdriver-only -cc1 -cc1as
      -print- --print- -ccc-print- --autocomplete -fproc-stat-report --rsp-quoting=windows", Prefix, NeedsCompiler),
    ("-MJ", Attached, NeedsCompiler),
    ("-gen-cdb-fragment-path -working-directory", Value, NeedsCompiler),
    ("--config --sysroot --config-system-dir --config-user-dir", Value, FindsToolkit),
    ("--no-default-config --cuda-path-ignore-env", Switch, FindsToolkit),
    ("-Xarch_ -Xoffload-linker -Xoffload-compiler", PrefixThenValue, Other),
    ("-object -objcmt- -offload -opt-", Prefix, Other),
    ("-D -U -I -L -l -F -B -T -u -z -e -MF -MT -MQ -include -include-pch -imacros -isystem -isystem-after
      -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore -iwithsysroot -isysroot -ivfsoverlay
      -cxx-isystem -stdlib++-isystem -arch -rpath -framework -mllvm -mmlir -resource-dir -dumpdir
      -install_name -serialize-diagnostics --serialize-diagnostics -dependency-file -ccc-install-dir
      -fdebug-compilation-dir --param --std --define-macro --include --include-directory
      --library-directory -Xclang -Xlinker -Xassembler -Xpreprocessor -Xanalyzer -Xcuda-ptxas
      -Xcuda-fatbinary", Separate, Other),
];

/// The linker's own flags for what `-r` and `-shared` ask of clang.
pub fn linker_mode(flag: &str) -> Option<Mark> {
    match flag {
        "-r" | "-i" | "-Ur" | "-relocatable" | "--relocatable" => Some(Mark::Partial),
        "-shared" | "--shared" | "-Bshareable" => Some(Mark::Shared),
        _ => None,
    }
}
