//! Results that serve a compile other than the one that made them. Each is compared with what the bare
//! compiler gives there and then.

mod checkouts;
mod device_code;
mod surroundings;

use std::path::Path;

use warpcc_testkit::{Cmd, Ran, Sandbox, tools};

const NVCC: &str = "$CUDA/bin/nvcc -arch=sm_80";
const CLANG: &str = "clang++-22 -Wno-unknown-cuda-version --cuda-path=$CUDA -isystem $CUDA/include/cccl --offload-arch=sm_80";

/// Checkouts that are built as CMake does it, with absolute paths from a folder inside.
struct Project {
    sandbox: Sandbox,
    compiler: &'static str,
}

impl std::ops::Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

fn in_both_dialects(test: impl Fn(&mut Project)) {
    for compiler in [NVCC, CLANG] {
        println!("{compiler}");
        test(&mut Project::new(compiler, &tools::cuda_13_0()));
    }
}

impl Project {
    fn new(compiler: &'static str, toolkit: &Path) -> Self {
        Self { sandbox: Sandbox::with_toolkit(toolkit), compiler }
    }

    fn is_nvcc(&self) -> bool {
        self.compiler == NVCC
    }

    /// Spells a flag for the host compiler.
    fn host(&self, flag: &str) -> String {
        if self.is_nvcc() { format!("-Xcompiler {flag}") } else { flag.to_owned() }
    }

    fn check_out(&self, checkout: &str, source: &str) {
        self.write(format!("{checkout}/.git/HEAD"), "");
        self.write(format!("{checkout}/build/CMakeCache.txt"), "");
        self.write(format!("{checkout}/include/size.h"), "constexpr int size = 3;\n");
        self.write(format!("{checkout}/src/k.cu"), source);
    }

    /// `ROOT` in the flags is the checkout.
    fn command(&self, launcher: &str, checkout: &str, flags: &str) -> Cmd {
        let root = format!("'{}'", self.path(checkout).display());
        let line = format!(
            "{launcher} {} {flags} -IROOT/include -MD -MF k.d -c ROOT/src/k.cu -o k.o",
            self.compiler
        );
        self.cmd(&line.replace("ROOT", &root)).in_dir(format!("{checkout}/build"))
    }

    fn build(&self, checkout: &str, flags: &str) -> Ran {
        self.command("warpcc", checkout, flags).arg("--explain").ok()
    }

    /// Builds, and compares the object, the messages and the depfile with the bare compiler's.
    #[track_caller]
    fn build_as_bare(&self, checkout: &str, flags: &str) -> Ran {
        let file = |name: &str| format!("{checkout}/build/{name}");
        let listed = || {
            let words = self.read(file("k.d")).replace("\\\n", "");
            let ours = words.split_whitespace().filter(|word| word.contains("/project/"));
            ours.map(String::from).collect::<std::collections::BTreeSet<_>>()
        };
        let bare_flags: Vec<_> = flags.split(' ').filter(|it| !it.starts_with("--reuse")).collect();
        let bare = self.command("", checkout, &bare_flags.join(" ")).ok();
        std::fs::rename(self.path(file("k.o")), self.path("bare.o")).unwrap();
        let expected = listed();
        let ours = self.build(checkout, flags);
        println!("{ours}");
        self.assert_same_code("bare.o", file("k.o"));
        let said = ours.stderr.split_inclusive('\n').filter(|line| !line.starts_with("warpcc: "));
        assert_eq!(said.collect::<String>(), bare.stderr);
        assert_eq!(listed(), expected);
        ours
    }
}

/// The labels of the steps that ran, without their source.
fn steps_run(ran: &Ran) -> Vec<&str> {
    let lines = ran.stderr.lines().filter_map(|line| line.strip_prefix("warpcc: "));
    lines.filter(|line| line.contains(": ran")).filter_map(|line| line.split(" /").next()).collect()
}
