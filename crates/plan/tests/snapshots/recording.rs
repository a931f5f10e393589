//! A machine with empty files for tools, which answers as the real tools once did.
//!
//! To record, run these tests with `RECORD_PLANS=1` after `cargo xtask setup`.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use warpcc_action::{ActionResult, Command, Graph, Printed, WORK};
use warpcc_base::words::fingerprint;
use warpcc_base::{Environment, Error, Result};
use warpcc_plan::{Answer, Folder, Machine, Memory, Tools};
use warpcc_toolkit::shims::Shim;
use warpcc_toolkit::{Layout, Release, Toolkit};

const PROGRAMS: &str = "cuda/bin/nvcc cuda/bin/ptxas cuda/bin/fatbinary cuda/bin/nvlink \
    cuda/bin/cudafe++ cuda/nvvm/bin/cicc usr/bin/gcc usr/bin/g++ usr/lib/llvm-22/bin/clang++ \
    usr/lib/llvm-19/bin/clang++ project/old/ptxas";
const FILES: [(&str, &str); 8] = [
    ("work/empty", ""),
    ("usr/lib/llvm-19/lib/libomptarget-nvptx-sm_80.bc", ""),
    ("cuda/lib/libcudadevrt.a", "!<arch>\n"),
    ("cuda/lib/libcudart_static.a", "!<arch>\n"),
    ("project/a.cu", "__global__ void a() {}\n"),
    ("project/b.cu", "__global__ void b() {}\n"),
    ("project/c.cpp", "int c;\n"),
    ("project/rules.toml", "version = 1\n[[rule]]\nsource = 'a.cu'\nptxas-flags = ['-O1']\n"),
];

#[derive(Serialize, Deserialize)]
struct Recorded {
    question: String,
    status: i32,
    stdout: Vec<String>,
    stderr: Vec<String>,
}

pub struct Recording {
    root: TempDir,
    has_cache: bool,
    said: RefCell<String>,
}

impl Recording {
    pub fn new(has_cache: bool) -> Self {
        let root = TempDir::new_in(env::temp_dir().canonicalize().unwrap()).unwrap();
        for (name, text) in PROGRAMS.split(' ').map(|name| (name, "\x7fELF")).chain(FILES) {
            let file = root.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, text).unwrap();
            fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
        }
        Self { root, has_cache, said: RefCell::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn environment(&self) -> Environment {
        let vars = [("PATH".into(), self.path("usr/bin").into())].into();
        Environment { vars, cwd: self.path("project"), ..Environment::default() }
    }

    pub fn tools(&self, compiler: &str) -> Tools {
        let toolkit = Toolkit {
            root: self.path("cuda"),
            release: Release::new(13, 0),
            layout: Layout::Wheel,
            include_dir: self.path("cuda/include"),
            cccl_dir: None,
            library_dir: self.path("cuda/lib"),
            libdevice_dir: self.path("cuda/nvvm/libdevice"),
            tool_dirs: vec![self.path("cuda/bin"), self.path("cuda/nvvm/bin")],
        };
        let compiler = match compiler.strip_prefix("clang++-") {
            Some(version) => format!("usr/lib/llvm-{version}/bin/clang++"),
            None => format!("cuda/bin/{compiler}"),
        };
        Tools { compiler: self.path(&compiler), toolkit: Ok(toolkit), shim: None }
    }

    /// With `$ROOT` for the temporary folder.
    pub fn neutral(&self, text: &str) -> String {
        text.replace(self.root.path().to_str().unwrap(), "$ROOT")
    }

    /// All answers so far.
    pub fn said(&self) -> String {
        self.said.borrow().clone()
    }

    fn record(&self, command: &Command, question: String) -> Recorded {
        let places = [
            ("$ROOT/project/old/ptxas", warpcc_testkit::tools::ptxas("12.2")),
            ("$ROOT/cuda", warpcc_testkit::tools::cuda_13_0()),
            ("$ROOT/project", self.path("project")),
            (WORK, self.path("work")),
            ("$ROOT/usr/", "/usr/".into()),
        ];
        let places = places.map(|(name, path)| (name, path.display().to_string()));
        let real = |word: &OsStr| {
            let word = self.neutral(word.to_str().unwrap());
            places.iter().fold(word, |word, (name, path)| word.replace(name, path))
        };
        let neutral = |text: Vec<u8>| {
            let text = String::from_utf8(text).unwrap();
            let text = places.iter().fold(text, |text, (name, path)| text.replace(path, name));
            text.split_inclusive('\n').map(String::from).collect::<Vec<_>>()
        };
        let output = process::Command::new(real(command.program.as_os_str()))
            .args(command.args.iter().map(|arg| real(arg)))
            .current_dir(self.path("project"))
            .env_clear()
            .env("PATH", "/usr/bin")
            .env("TMPDIR", self.path("work"))
            .envs(command.env.iter().map(|(name, value)| (name, real(value))))
            .output()
            .unwrap();
        let (mut stdout, stderr) = (neutral(output.stdout), neutral(output.stderr));
        // Of ptxas's help, planning reads only the archs.
        stdout.retain(|line| !question.ends_with("--help") || line.contains("'sm_"));
        Recorded { question, status: output.status.code().unwrap(), stdout, stderr }
    }
}

impl Machine for Recording {
    fn ask_expecting(&self, question: Command, _: &'static [&'static str]) -> Result<Answer> {
        self.ask_afresh(question)
    }

    fn ask_afresh(&self, command: Command) -> Result<Answer> {
        let words =
            [command.program.as_os_str().to_owned()].into_iter().chain(command.args.clone());
        let words: Vec<_> = words.map(|word| self.neutral(word.to_str().unwrap())).collect();
        let question = crate::without_digests(&words.join(" "));
        let name = format!("tests/snapshots/answers/{}.json", fingerprint([OsStr::new(&question)]));
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
        let recorded = if env::var_os("RECORD_PLANS").is_some() {
            let recorded = self.record(&command, question);
            fs::write(&file, serde_json::to_string_pretty(&recorded).unwrap()).unwrap();
            recorded
        } else {
            let text = fs::read_to_string(&file);
            serde_json::from_str(&text.unwrap_or_else(|_| panic!("not recorded: {question}")))
                .unwrap()
        };
        self.said.borrow_mut().push_str(&recorded.stderr.concat());
        let local = |text: &[String]| {
            text.concat().replace("$ROOT", self.root.path().to_str().unwrap()).into()
        };
        let printed = Printed { stdout: local(&recorded.stdout), stderr: local(&recorded.stderr) };
        Ok(Answer { status: recorded.status, printed })
    }

    fn read(&self, _: &Path) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    fn folder(&self, _: Folder, _: &Toolkit, _: Option<&Shim>) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn ptxas_of_release(&self, _: &str) -> Result<PathBuf> {
        Ok(self.path("project/old/ptxas"))
    }

    fn warn(&self, warning: &Error) {
        panic!("{warning:?}");
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.has_cache.then_some(&EmptyCache)
    }
}

/// On an idle machine.
struct EmptyCache;

impl Memory for EmptyCache {
    fn size(&self) -> u64 {
        u64::MAX
    }
    fn cores(&self) -> usize {
        8
    }
    fn others_are_running(&self) -> bool {
        false
    }
    fn note(&self, _: &str) -> Option<Vec<u8>> {
        None
    }
    fn set_note(&self, _: &str, _: &[u8]) {}
    fn cached(&self, graph: &Graph) -> Vec<bool> {
        vec![false; graph.actions.len()]
    }
    fn recall(&self, _: &Graph) -> Option<Vec<ActionResult>> {
        None
    }
    fn count(&self, _: &str) {}
}
