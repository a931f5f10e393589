//! Ways a compile cache goes wrong. Each test builds, changes one thing, builds again, and compares
//! with a build that has no cache.

mod entries;
mod inputs;
mod machine;

use warpcc_testkit::{Ran, Sandbox};

const NVCC: &str = "nvcc -arch=sm_80";
/// Without the CUDA headers, which no hazard needs.
const CLANG: &str = "clang++-22 -Wno-unknown-cuda-version -nocudainc --offload-arch=sm_80";

/// `VALUE` reaches both the host code and the device code.
const USES: &str = "__attribute__((device)) int on_device = VALUE;\nint on_host = VALUE;\n";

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
        test(&mut Project { sandbox: Sandbox::new(), compiler });
    }
}

impl Project {
    fn is_nvcc(&self) -> bool {
        self.compiler == NVCC
    }

    fn source(&self, prelude: &str) {
        self.write("k.cu", format!("{prelude}\n{USES}"));
    }

    /// Spells a flag for the host compiler.
    fn host(&self, flag: &str) -> String {
        if self.is_nvcc() { format!("-Xcompiler {flag}") } else { flag.to_owned() }
    }

    fn command(&self, flags: &str) -> String {
        format!("warpcc {} -c k.cu {flags}", self.compiler)
    }

    #[track_caller]
    fn build(&self, flags: &str) -> Vec<u8> {
        self.ok(&self.command(flags));
        self.bytes("k.o")
    }

    #[track_caller]
    fn assert_fresh(&self, flags: &str) -> Vec<u8> {
        let cached = self.build(flags);
        self.cmd(&self.command(flags)).env("WARPCC_CACHE", "off").ok();
        let differences = warpcc_testkit::differences(&cached, &self.bytes("k.o"));
        assert!(cached == self.bytes("k.o"), "stale with {flags}: {differences:?}");
        cached
    }

    /// Also checks that the change matters, and that the cache was in use before it.
    #[track_caller]
    fn assert_notices(&mut self, flags: &str, change: impl FnOnce(&mut Self)) {
        let before = self.build(flags);
        assert_eq!(self.ran(flags), [""; 0], "an unchanged compile ran jobs");
        change(self);
        assert!(before != self.assert_fresh(flags), "the change had no effect");
    }

    /// The stages that run, sorted.
    #[track_caller]
    fn ran(&self, flags: &str) -> Vec<String> {
        stages_run(&self.ok(&self.command(&format!("{flags} --explain"))))
    }
}

fn stages_run(ran: &Ran) -> Vec<String> {
    let lines =
        ran.stderr.lines().filter_map(|line| line.strip_prefix("warpcc: ")?.split_once(": ran"));
    let mut stages: Vec<String> =
        lines.map(|(label, _)| label.trim_end_matches(" k.cu").to_owned()).collect();
    stages.sort();
    stages
}
