//! Builds the example extension with the real PyTorch, on the toolkit that pip put beside it.

use std::path::Path;

use warpcc_testkit::Sandbox;

use crate::project::{self, Result, cargo, workspace};
use crate::setup;

const BUILD: &str = "python setup.py build_ext --inplace --build-temp objects";
const LOAD: &str = "import glob, torch; torch.ops.load_library(glob.glob('scale*.so')[0]); \
                    print(torch.ops.example.scale_.default._schema)";

pub fn run() -> Result {
    let python = setup::pytorch()?;
    project::run(cargo().args(["build", "--quiet", "--package", "warpcc"]))?;
    let warpcc = std::env::current_exe()?.with_file_name("warpcc");

    let mut shimmed = project(&python, &warpcc);
    shimmed.set_env("CUDA_HOME", shimmed.var("HOME").join("shims"));
    shimmed.ok("$WARPCC shims $CUDA_HOME");
    check(&shimmed);
    println!("with CUDA_HOME at a shim folder: ok");

    let mut launched = project(&python, &warpcc);
    let root = launched.ok("$WARPCC toolkit path --standard").stdout;
    launched.set_env("CUDA_HOME", root.trim_end());
    launched.set_env("PYTORCH_NVCC", shlex::try_join([&*warpcc.to_string_lossy(), "nvcc"])?);
    check(&launched);
    println!("with PYTORCH_NVCC: ok");
    Ok(())
}

fn project(python: &Path, warpcc: &Path) -> Sandbox {
    let mut sandbox = Sandbox::without_toolkit();
    sandbox.prepend_path(python.join("bin")).set_env("VIRTUAL_ENV", python);
    sandbox.set_env("WARPCC", warpcc).set_env("TORCH_CUDA_ARCH_LIST", "8.0");
    // PyTorch asks for machine code alone, so PTX shows that the compile went through warpcc.
    sandbox.set_env("WARPCC_FLAGS", "--cuda-include-ptx=all");
    sandbox.cmd("cp -R").arg(workspace().join("examples/pytorch/.")).arg(".").ok();
    sandbox
}

fn check(sandbox: &Sandbox) {
    sandbox.ok(BUILD);
    assert_eq!(sandbox.images("objects/scale.o"), ["ptx sm_80", "sass sm_80"]);
    sandbox.cmd("python -c").arg(LOAD).ok().stdout_has("example::scale_");
    sandbox.ok(BUILD).stdout_has("ninja: no work to do");

    let before = sandbox.cuobjdump("--dump-sass", "objects/scale.o");
    sandbox.write("tuning.cuh", "#define FACTOR 7\n");
    sandbox.ok(BUILD).stdout_has("[1/1]");
    assert_ne!(sandbox.cuobjdump("--dump-sass", "objects/scale.o"), before);
}
