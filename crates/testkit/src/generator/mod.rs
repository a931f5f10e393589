//! Tests the first promise on generated programs: cold, warm and after an edit, warpcc gives what the
//! bare compiler gives.

mod project;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

pub use self::project::Dialect;
use self::project::Project;
use crate::{Ran, Sandbox, differences, stand_in_runtime};

/// Begins the lines of `--explain`, and warpcc's hints.
const OWN_LINE: &str = "warpcc: ";
const FIXED_ID: &str = " -frandom-seed=1";

/// A place where warpcc and the bare compiler differ.
pub struct Mismatch {
    pub text: String,
    /// Holds the files as they were then.
    pub sandbox: Sandbox,
}

/// What one compile gave.
struct Compiled {
    ran: Ran,
    object: Option<Vec<u8>>,
}

struct Trial<'a> {
    warpcc: &'a Path,
    sandbox: &'a Sandbox,
    project: Project,
    compiler: &'static str,
    stages: BTreeSet<String>,
}

/// Tries one seed's project. Returns the stages that ran, so that a caller can tell which shortcuts
/// were in use.
pub fn check(warpcc: &Path, seed: u64, dialect: Dialect) -> Result<BTreeSet<String>, Mismatch> {
    let mut sandbox = Sandbox::new();
    let (dir, budget) = (sandbox.dir(), sandbox.var("HOME").join("budget"));
    sandbox.set_env("PROJECT", dir).set_env("RUNTIME", stand_in_runtime());
    sandbox.set_env("WARPCC_BUDGET_DIR", budget).set_env("WARPCC_JOBS", "2");
    let compiler = match dialect {
        Dialect::Nvcc => "nvcc --extended-lambda --expt-relaxed-constexpr",
        Dialect::Clang => {
            "clang++-22 --cuda-path=$CUDA -isystem $CUDA/include/cccl -Wno-unknown-cuda-version"
        }
    };
    let project = Project::new(seed, dialect);
    let mut trial = Trial { warpcc, sandbox: &sandbox, project, compiler, stages: BTreeSet::new() };
    match trial.run() {
        Ok(()) => Ok(trial.stages),
        Err(text) => Err(Mismatch { text: format!("seed {seed}, {dialect:?}: {text}"), sandbox }),
    }
}

impl Trial<'_> {
    fn run(&mut self) -> Result<(), String> {
        let last = self.project.sources - 1;
        (0..=last).try_for_each(|source| self.compare(source, "cold"))?;
        self.project.edit();
        self.compare(last, "after an edit")?;
        self.project.shift_lines();
        self.compare(last, "after an edit to no kernel")?;
        self.project.add_error();
        self.compare(last, "with an error")
    }

    /// Compiles a source bare, with warpcc, and with warpcc again.
    fn compare(&mut self, source: usize, when: &str) -> Result<(), String> {
        for (name, text) in self.project.files() {
            if !self.sandbox.exists(&name) || self.sandbox.read(&name) != text {
                self.sandbox.write(name, text);
            }
        }
        let line = format!("{} {} -c {source}.cu -o out.o", self.compiler, self.project.flags);
        let bare = self.compile(&line);
        if !bare.ran.status.success() && !self.project.may_fail {
            return Err(format!("the generated program is invalid\n{}", bare.ran));
        }
        let printed = self.printed(&bare);
        let warpcc = shlex::try_quote(self.warpcc.to_str().unwrap()).unwrap();
        for (flag, again) in [("--explain --reuse-device-code=always", ""), ("", ", then warm")] {
            let ours = self.compile(&format!("{warpcc} {line} {flag}"));
            let mut found = bare.differences(&ours);
            let our_printed = self.printed(&ours);
            if our_printed != printed {
                found.push(format!("the program prints {our_printed:?}, not {printed:?}"));
            }
            if !found.is_empty() {
                // nvcc draws a random id if it needs one before the first external definition.
                if !line.contains(FIXED_ID) && !bare.differences(&self.compile(&line)).is_empty() {
                    self.project.flags += FIXED_ID;
                    return self.compare(source, when);
                }
                let found = found.join("\n");
                return Err(format!("{when}{again}:\n{found}\n\n{}\n{}", bare.ran, ours.ran));
            }
            let steps = ours.ran.stderr.lines().filter_map(|line| line.strip_prefix(OWN_LINE));
            let resumed = steps.clone().filter(|step| step.contains("; resumed after"));
            let tools = resumed.filter_map(|step| step.split(' ').next());
            self.stages.extend(tools.map(|tool| format!("resume {tool}")));
            if ours.ran.stderr.contains("; device code unchanged") {
                self.stages.insert("device code unchanged".into());
            }
            // A label is the stage's words, then the arch and the source.
            let is_word = |word: &&str| !word.contains(['_', '.']);
            let labels = steps.filter_map(|step| Some(step.split_once(": ran")?.0.split(' ')));
            self.stages.extend(labels.map(|it| Vec::from_iter(it.take_while(is_word)).join(" ")));
        }
        Ok(())
    }

    fn compile(&self, line: &str) -> Compiled {
        let object = self.sandbox.path("out.o");
        let _ = fs::remove_file(&object);
        Compiled { ran: self.sandbox.cmd(line).run(), object: fs::read(object).ok() }
    }

    /// Links the last compile's object and runs it. `None` if there is no program.
    fn printed(&self, compiled: &Compiled) -> Option<String> {
        compiled.object.as_ref()?;
        let link = match self.project.flags.contains("rdc") {
            true => "nvcc -arch=sm_80 --cudadevrt=none",
            false => "g++",
        };
        let linked =
            self.sandbox.cmd(&format!("{link} out.o -L$RUNTIME -lcudart_static -o program"));
        let linked = linked.run();
        assert!(linked.status.success() || self.project.may_fail, "{linked}");
        let ran = linked.status.success().then(|| self.sandbox.cmd("./program").run())?;
        Some(format!("{}{}", ran.stdout, ran.status))
    }
}

impl Compiled {
    fn differences(&self, ours: &Self) -> Vec<String> {
        let mut found = match (&self.object, &ours.object) {
            (Some(bare), Some(ours)) => differences(bare, ours),
            (None, None) => Vec::new(),
            _ => vec!["only one writes the object".into()],
        };
        let (bare, ours) = (&self.ran, &ours.ran);
        let said = ours.stderr.split_inclusive('\n').filter(|line| !line.starts_with(OWN_LINE));
        if said.collect::<String>() != bare.stderr || ours.stdout != bare.stdout {
            found.push("the messages differ".into());
        }
        if ours.status != bare.status {
            found.push("the exit status differs".into());
        }
        found
    }
}
