//! One measured compile, and how two of them differ.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::entry::{Dialect, Entry};
use crate::measure::{Seconds, Timed, timed};
use crate::project::Result;

#[derive(Debug, Serialize, Deserialize)]
pub struct Compile {
    pub succeeded: bool,
    pub seconds: Seconds,
    pub printed: String,
    dependencies: BTreeSet<PathBuf>,
    #[serde(skip)]
    object: Vec<u8>,
}

impl Compile {
    /// Runs `command` with the entry's arguments. `out` exists only for the time of the run.
    pub fn run(mut command: Command, entry: &Entry, out: &Path) -> Result<Self> {
        let _ = fs::remove_dir_all(out);
        fs::create_dir_all(out)?;
        let log = File::create(out.join("log"))?;
        command.args(&entry.args).args(entry.outputs_in(out)).current_dir(&entry.directory);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let Timed { succeeded, seconds, .. } = timed(&mut command)
            .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let read = |name| fs::read(out.join(name)).unwrap_or_default();
        let compile = Self {
            succeeded,
            seconds,
            printed: String::from_utf8_lossy(&read("log")).into_owned(),
            dependencies: dependencies(
                &String::from_utf8_lossy(&read("depfile")),
                &entry.directory,
            ),
            object: read("object"),
        };
        fs::remove_dir_all(out)?;
        Ok(compile)
    }

    pub fn save(&self, dir: &Path) -> Result {
        fs::write(dir.join("bare.o"), &self.object)?;
        Ok(fs::write(dir.join("bare.json"), serde_json::to_vec(self)?)?)
    }

    pub fn load(dir: &Path) -> Option<Self> {
        let facts = serde_json::from_slice(&fs::read(dir.join("bare.json")).ok()?).ok()?;
        Some(Self { object: fs::read(dir.join("bare.o")).ok()?, ..facts })
    }

    /// How warpcc's compile differs from this bare one.
    pub fn differences(&self, ours: &Self, dialect: Dialect) -> Vec<String> {
        let mut found = match (self.succeeded, ours.succeeded) {
            (true, true) if self.object.is_empty() => vec!["the command wrote no output".into()],
            (true, true) => warpcc_testkit::differences(&self.object, &ours.object),
            (true, false) => vec!["only warpcc fails".into()],
            (false, true) => vec!["only the bare compiler fails".into()],
            (false, false) => Vec::new(),
        };
        let said = [self, ours].map(|compile| diagnostics(&compile.printed));
        if said[0] != said[1] {
            found.push("the messages differ".into());
            found.extend(unshared("prints", &said[0].iter().collect(), &said[1].iter().collect()));
        }
        // clang's depfile lacks the headers that only a device pass reads, and warpcc's has them.
        let adds_device_headers =
            dialect == Dialect::Clang && self.dependencies.is_subset(&ours.dependencies);
        if self.succeeded && ours.succeeded && !adds_device_headers {
            found.extend(unshared("depends on", &self.dependencies, &ours.dependencies));
        }
        found
    }
}

fn unshared<T: Ord + std::fmt::Debug>(
    verb: &str,
    bare: &BTreeSet<T>,
    ours: &BTreeSet<T>,
) -> Vec<String> {
    let only_bare =
        bare.difference(ours).map(|item| format!("only the bare compiler {verb} {item:?}"));
    only_bare
        .chain(ours.difference(bare).map(|item| format!("only warpcc {verb} {item:?}")))
        .collect()
}

/// The lines, without the names of temporary files.
fn diagnostics(printed: &str) -> Vec<String> {
    let stable = |word| -> &str {
        let path = Path::new(str::split(word, [',', ':', '(', ';']).next().unwrap_or_default());
        if path.is_absolute() && !path.exists() { "TEMPORARY" } else { word }
    };
    printed.lines().map(|line| line.split(' ').map(stable).collect::<Vec<_>>().join(" ")).collect()
}

fn dependencies(depfile: &str, directory: &Path) -> BTreeSet<PathBuf> {
    let text = depfile.replace("\\\n", " ").replace("\\ ", "\0");
    let words = text.split_whitespace().map(|word| word.trim_end_matches(':').replace('\0', " "));
    let paths = words.filter(|word| !word.is_empty()).map(|word| directory.join(word));
    paths.map(|path| path.canonicalize().unwrap_or(path)).collect()
}
