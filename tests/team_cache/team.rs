//! A project, and machines that build it.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};

use serde_json::Value;
use warpcc_testkit::servers::Minio;
use warpcc_testkit::{Cmd, Ran, Sandbox};

/// Without CUDA's headers, it takes a fifth of a second.
const QUICK: &str = "clang++-22 --cuda-path=$CUDA -nocudainc -nocudalib --no-cuda-version-check \
    -Wno-unknown-cuda-version --cuda-gpu-arch=sm_80 -Ifirst -Isecond -c k.cu -o k.o";

pub struct Team {
    sandbox: Sandbox,
    pub compile: String,
    machine: Cell<u32>,
}

impl Team {
    pub fn new(url: &str) -> Self {
        let mut sandbox = Sandbox::new();
        // A busy machine must not pass for a slow server.
        sandbox.set_env("WARPCC_REMOTE_CACHE", url).set_env("WARPCC_REMOTE_TIMEOUT", "60");
        sandbox.write("first/other.h", "");
        sandbox.write("second/value.h", "#define VALUE 1\n");
        sandbox.write("k.cu", "#include <value.h>\n__attribute__((device)) int value = VALUE;\n");
        Self { sandbox, compile: QUICK.into(), machine: 0.into() }
    }

    /// `port` is MinIO's or a proxy's.
    pub fn on_s3(bucket: &str, port: u16) -> Self {
        let mut team = Self::new(&format!("s3://{bucket}/some/prefix"));
        Minio::variables(port).iter().for_each(|(name, value)| _ = team.set_env(name, value));
        team
    }

    /// From now on, commands run on a machine whose cache is empty.
    pub fn next_machine(&self) -> &Self {
        self.machine.set(self.machine.get() + 1);
        self
    }

    pub fn warpcc(&self, args: &str) -> Cmd {
        let cache = self.var("XDG_CACHE_HOME").join(self.machine.get().to_string());
        self.cmd(&format!("warpcc {args}")).env("WARPCC_CACHE_DIR", cache)
    }

    #[track_caller]
    pub fn build(&self) -> Ran {
        let _ = std::fs::remove_file(self.path("k.o"));
        self.warpcc(&format!("{} --explain", self.compile)).ok()
    }

    /// Its own steps run, and the server gives no trouble.
    #[track_caller]
    pub fn builds_itself(&self) -> Ran {
        self.build().stderr_has("ran: ").stderr_lacks("warning")
    }

    #[track_caller]
    pub fn gets_it_all(&self) -> Ran {
        self.build().stderr_has("from the team cache").stderr_lacks("ran: ").stderr_lacks("warning")
    }

    /// One machine builds it, and the next gets the same bytes.
    #[track_caller]
    pub fn shares(&self) {
        self.next_machine().builds_itself();
        let built = self.bytes("k.o");
        self.next_machine().gets_it_all();
        assert!(self.bytes("k.o") == built);
    }

    /// The build gives one warning that says this, and the right object.
    #[track_caller]
    pub fn survives(&self, text: &str) -> Ran {
        let ran = self.build().stderr_has(text);
        assert_eq!(ran.stderr.matches("warning").count(), 1, "{ran}");
        assert!(self.stat("errors") > 0.0);
        self.assert_bare_code();
        ran
    }

    #[track_caller]
    pub fn assert_bare_code(&self) {
        std::fs::rename(self.path("k.o"), self.path("ours.o")).unwrap();
        self.ok(&self.compile);
        self.assert_same_code("k.o", "ours.o");
    }

    /// This machine's figure for the team cache.
    pub fn stat(&self, name: &str) -> f64 {
        let stats = self.warpcc("cache stats --json").ok().stdout;
        serde_json::from_str::<Value>(&stats).unwrap()["remote"][name].as_f64().unwrap()
    }

    /// Makes the object too large to travel in a pack, or in one gRPC message.
    pub fn make_large(&self) {
        let mut state = 1u64;
        let mut next = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 32) as u32
        };
        self.write("noise", (0..1_200_000).flat_map(|_| next().to_le_bytes()).collect::<Vec<_>>());
        let include = "#ifndef __CUDA_ARCH__\nasm(\".incbin \\\"noise\\\"\");\n#endif\n";
        self.write("k.cu", self.read("k.cu") + include);
    }
}

impl Deref for Team {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Team {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}
