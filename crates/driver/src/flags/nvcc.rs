//! The nvcc flags that warpcc acts on or must know the shape of.

use super::table::Flag::*;
use super::table::Row;
use super::table::Shape::*;

pub const CUDA_LANGUAGES: &[&str] = &["cu"];
pub const CUDA_EXTENSIONS: &[&str] = &["cu", "cup", "gpu", "ptx", "cubin", "fatbin", "ltoir"];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    ("-optf --options-file", Value, ResponseFile),
    ("-x --x", Value, Language),
    ("-o --output-file", Value, Output),
    ("-odir --output-directory", Value, OutputDir),
    ("-c --compile -dc --device-c -dw --device-w -E --preprocess -cuda --cuda -ptx --ptx -cubin --cubin
      -fatbin --fatbin -optix-ir --optix-ir -ltoir --ltoir -lib --lib", Switch, StopsBeforeLink),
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
    ("-MF --dependency-output -include --pre-include -l --library -D --define-macro -U --undefine-macro
      -I --include-path -isystem --system-include -L --library-path -ccbin --compiler-bindir
      -arbin --archiver-binary -cudart --cudart -cudadevrt --cudadevrt -ldir --libdevice-directory
      -target-dir --target-directory -opt-info --optimization-info -O --optimize -Ofc --Ofast-compile
      -dopt --dopt -ftemplate-backtrace-limit --ftemplate-backtrace-limit -ftemplate-depth --ftemplate-depth
      -std --std -m --machine -Xcompiler --compiler-options -Xlinker --linker-options
      -Xarchive --archive-options -Xptxas --ptxas-options -Xnvlink --nvlink-options
      -Xcudafe --cudafe-options -Xcicc --cicc-options -Xfatbin --fatbin-options
      -static-global-template-stub --static-global-template-stub
      -device-entity-has-hidden-visibility --device-entity-has-hidden-visibility
      -split-compile --split-compile -split-compile-extended --split-compile-extended
      -idp --input-drive-prefix -ddp --dependency-drive-prefix -dp --drive-prefix
      -rdc --relocatable-device-code -e --entries -maxrregcount --maxrregcount -ftz --ftz
      -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad -default-stream --default-stream
      -Werror --Werror -qpp-config --qpp-config -diag-error --diag-error -diag-suppress --diag-suppress
      -diag-warn --diag-warn -brief-diag --brief-diagnostics -jtd --jump-table-density
      -device-stack-protector --device-stack-protector -compress-mode --compress-mode
      -sanitize --sanitize", Value, Other),
];
