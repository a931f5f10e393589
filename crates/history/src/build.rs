//! Which compiles belong to one build. No build tool says so, but its process stays the same.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Write};

use crate::log::Log;
use crate::record::{Compile, Micros, now};

const BUILD_TOOLS: [&str; 9] =
    ["make", "gmake", "ninja", "ninja-build", "samu", "cmake", "meson", "cargo", "scons"];
/// What stands between a build tool and its compiler, or between two build tools.
const GO_BETWEENS: [&str; 8] =
    ["sh", "dash", "bash", "time", "ccache", "warpcc", "nvcc_wrapper", "build-script-bu"];
/// Outside a build tool, a pause this long ends a build.
const PAUSE: Micros = 60_000_000;

/// The outermost build tool that this process runs under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildId(pub Option<u64>);

impl BuildId {
    pub fn of_this_process() -> Self {
        let (mut pid, mut found) = (std::os::unix::process::parent_id(), None);
        while let Some((name, parent, started)) = process(pid) {
            if BUILD_TOOLS.contains(&name.as_str()) {
                found = Some(started << 24 ^ u64::from(pid));
            } else if !GO_BETWEENS.contains(&name.as_str()) {
                break;
            }
            pid = parent;
        }
        Self(found)
    }

    /// True for one caller in each build, and wherever that cannot be told.
    pub fn is_first_to_say(self, words: &str, log: &Log) -> bool {
        const MOST_LINES: usize = 32;
        let ask = || {
            let mut file = log.open("said").ok()?;
            file.lock().ok()?;
            let mut text = String::new();
            let _ = file.read_to_string(&mut text);
            let (key, now) = (format!(" {:?} {words:?}", self.0), now());
            let last = text.lines().find_map(|line| line.strip_suffix(&key)?.parse::<u64>().ok());
            let others = text.lines().filter(|line| !line.ends_with(&key)).take(MOST_LINES);
            let others: String = others.flat_map(|line| [line, "\n"]).collect();
            file.set_len(0)
                .and_then(|()| file.write_all(format!("{now}{key}\n{others}").as_bytes()))
                .ok()?;
            Some(last.is_none_or(|last| self.0.is_none() && now.abs_diff(last) > PAUSE))
        };
        ask().unwrap_or(true)
    }
}

/// A process's name, its parent, and the tick at which it started.
fn process(pid: u32) -> Option<(String, u32, u64)> {
    let mut line = [0; 512];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut line).ok()?;
    let line = String::from_utf8_lossy(&line[..length]);
    let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    Some((name.to_owned(), fields.nth(1)?.parse().ok()?, fields.nth(17)?.parse().ok()?))
}

/// Never empty, and in the order in which the compiles started.
pub struct Build {
    pub compiles: Vec<Compile>,
}

impl Build {
    /// The one that ended last comes first. Outside a build tool, a pause starts a new build, and
    /// so does making the same file again.
    pub fn all(log: &Log) -> Vec<Self> {
        let mut builds: Vec<Self> = Vec::new();
        let mut current: HashMap<Option<u64>, usize> = HashMap::new();
        let (mut loose_end, mut loose_outputs) = (0, HashSet::new());
        for compile in log.read() {
            if compile.build.is_none() {
                let output = (compile.output_path(), compile.source.clone());
                if compile.start > loose_end + PAUSE || loose_outputs.contains(&output) {
                    current.remove(&None);
                    loose_outputs.clear();
                }
                loose_outputs.insert(output);
                loose_end = loose_end.max(compile.end());
            }
            let index = *current.entry(compile.build).or_insert_with(|| {
                builds.push(Self { compiles: Vec::new() });
                builds.len() - 1
            });
            builds[index].compiles.push(compile);
        }
        builds.sort_by_cached_key(|build| std::cmp::Reverse(build.end()));
        builds
    }

    pub fn start(&self) -> Micros {
        self.compiles[0].start
    }

    pub fn end(&self) -> Micros {
        self.compiles.iter().map(Compile::end).max().unwrap_or_default()
    }
}
