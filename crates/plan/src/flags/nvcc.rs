//! The nvcc flags that warpcc acts on. The nvcc in use says which others take a value.

use super::table::Flag::*;
use super::table::Row;
use crate::request::Mark;
use crate::tokens::Shape::*;

pub const CUDA_LANGUAGES: &[&str] = &["cu"];
pub const CUDA_EXTENSIONS: &[&str] = &["cu", "cup", "gpu", "ptx", "cubin", "fatbin", "ltoir"];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    ("-optf --options-file", Value, ResponseFile),
    ("-x --x", Value, Language),
    ("-o --output-file", Value, Output),
    ("-odir --output-directory", Value, OutputDir),
    ("-c --compile -dc --device-c -dw --device-w -cuda --cuda -ptx --ptx -cubin --cubin
      -fatbin --fatbin -optix-ir --optix-ir -ltoir --ltoir -lib --lib", Switch, StopsBeforeLink),
    ("-E --preprocess", Switch, Marks(Mark::Preprocess)),
    ("-dlink --device-link", Switch, Marks(Mark::DeviceLink)),
    ("-r --relocatable-link", Switch, Marks(Mark::Partial)),
    ("-shared --shared", Switch, Marks(Mark::Shared)),
    ("-M --generate-dependencies", Switch, Dependencies { only: true, system: true }),
    ("-MM --generate-nonsystem-dependencies", Switch, Dependencies { only: true, system: false }),
    ("-MD --generate-dependencies-with-compile", Switch, Dependencies { only: false, system: true }),
    ("-MMD --generate-nonsystem-dependencies-with-compile", Switch, Dependencies { only: false, system: false }),
    ("-MT --dependency-target-name", Value, DependencyTarget),
    ("-MP --generate-dependency-targets", Switch, PhonyTargets),
    ("-keep --keep -save-temps --save-temps", Switch, Keep),
    ("-keep-dir --keep-dir", Value, KeepDir),
    ("-run --run", Switch, Run),
    ("-run-args --run-args", Value, RunArgs),
    ("-v --verbose", Switch, Verbose),
    ("-dryrun --dryrun", Switch, DryRun),
    ("-arch --gpu-architecture -code --gpu-code -gencode --generate-code", Value, CompilerArch),
    ("-frandom-seed --frandom-seed", Value, UnitId),
    ("--cuda-path", Value, CudaPath),
    ("--cuda-feature", Value, CudaFeature),
    ("-t --threads", Value, Ignored),
    ("-t0 -t1 -t2 -t3 -t4 -t5 -t6 -t7 -t8 -t9", Prefix, Ignored),
    ("-objtemp --objdir-as-tempdir", Switch, NamesTemporaries),
    ("-h --help -V --version -clean --clean-targets -code-ls --list-gpu-code -arch-ls --list-gpu-arch
      -aug-hls --augment-host-linker-script -fdevice-syntax-only --fdevice-syntax-only", Switch, NeedsCompiler),
    ("-time --time -fdevice-time-trace --fdevice-time-trace -hls --host-linker-script", Value, NeedsCompiler),
    // These pass on words that may look like any other flag, or are missing from `nvcc --help`.
    ("-Xcompiler --compiler-options -Xlinker --linker-options -Xptxas --ptxas-options
      -Xnvlink --nvlink-options -Xcudafe --cudafe-options -Xcicc --cicc-options -Xfatbin --fatbin-options
      -MF --dependency-output -qpp-config --qpp-config -sanitize --sanitize", Value, Other),
    // The help has all the rest. These are here only so that most commands need not ask for it.
    ("-D -U -I -L", Attached, Other),
    ("-isystem -include -ccbin -std", Value, Other),
    ("-O0 -O1 -O2 -O3 -g -G -w -lineinfo -forward-unknown-to-host-compiler -use_fast_math --use_fast_math
      -extended-lambda --extended-lambda --expt-extended-lambda --expt-relaxed-constexpr", Switch, Other),
];
