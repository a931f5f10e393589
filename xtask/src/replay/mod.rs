//! Replays a `compile_commands.json` through the bare compiler and through warpcc.

mod compile;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZero;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;
use std::sync::{Mutex, mpsc};

use compile::Compile;

use crate::entry::{self, Dialect, Entry};
use crate::measure::Seconds;
use crate::project::{self, Result, build_warpcc};

const SHOWN_DIFFERENCES: usize = 12;

#[derive(clap::Args)]
pub struct Options {
    /// The file, or the build folder that holds it
    compile_commands: PathBuf,
    /// Only sources whose path contains this text
    #[arg(long, default_value = "", hide_default_value = true)]
    filter: String,
    /// Only the first N of them
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Files at once; wall times mean most with 1
    #[arg(long, short, default_value = "1")]
    jobs: NonZero<usize>,
    /// Use this binary instead of building target/release/warpcc
    #[arg(long, value_name = "PATH")]
    warpcc: Option<PathBuf>,
    /// Keep the bare compiler's results here and reuse them; empty it when headers or tools change
    #[arg(long, value_name = "DIR")]
    bare_results: Option<PathBuf>,
    /// warpcc's XDG_CACHE_HOME, to replay with a warm cache [default: an empty folder]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Remove the cache's results before each second compile, so that it resumes from process images
    #[arg(long, conflicts_with = "jobs")]
    resumed: bool,
    /// Further flags for warpcc
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Agreement {
    Same,
    SameWithPinnedId,
    BothFail,
    Different,
}

impl Agreement {
    fn label(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::SameWithPinnedId => "same (id pinned)",
            Self::BothFail => "both fail",
            Self::Different => "DIFFERENT",
        }
    }
}

struct Outcome {
    agreement: Agreement,
    bare: Seconds,
    ours: Seconds,
    notes: Vec<String>,
}

struct Replay<'a> {
    warpcc: PathBuf,
    flags: &'a [String],
    results: PathBuf,
    cache: PathBuf,
    resumed: bool,
}

pub fn run(options: &Options) -> Result {
    let mut entries = entry::load(&options.compile_commands, &options.filter)?;
    let mut keys = std::collections::HashSet::new();
    entries.retain(|entry| keys.insert(key(entry)));
    entries.truncate(options.limit.unwrap_or(usize::MAX));
    if entries.is_empty() {
        return Err("no CUDA entry to replay".into());
    }
    let scratch = tempfile::tempdir()?;
    let or_scratch =
        |dir: &Option<PathBuf>, name| absolute(dir.clone().unwrap_or(scratch.path().join(name)));
    let replay = Replay {
        warpcc: options.warpcc.as_ref().map_or_else(build_warpcc, |path| Ok(absolute(path)?))?,
        flags: &options.flags,
        results: or_scratch(&options.bare_results, "results")?,
        cache: or_scratch(&options.cache, "cache")?,
        resumed: options.resumed,
    };
    let queue = Mutex::new(entries.iter());
    let next = || queue.lock().unwrap().next();
    let (sender, outcomes) = mpsc::channel();
    std::thread::scope(|scope| {
        for sender in vec![sender; options.jobs.get().min(entries.len())] {
            let replay = &replay;
            scope.spawn(move || {
                std::iter::from_fn(next)
                    .try_for_each(|entry| sender.send((entry, replay.judge(entry))).ok())
            });
        }
        report(outcomes)
    })
}

fn key(entry: &Entry) -> String {
    let mut hasher = DefaultHasher::new();
    (entry, std::fs::read(&entry.file).ok()).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

impl Replay<'_> {
    fn judge(&self, entry: &Entry) -> Result<Outcome> {
        let (bare, ours, mut notes) = self.compare(entry)?;
        let agreement = if notes.is_empty() && bare.succeeded {
            Agreement::Same
        } else if notes.is_empty() {
            notes.extend(bare.printed.lines().map(str::to_owned));
            Agreement::BothFail
        } else if bare.succeeded
            && ours.succeeded
            && self.has_unstable_id(entry, &bare)?
            && self.agree_on(&entry.with_pinned_id())?
        {
            notes.clear();
            Agreement::SameWithPinnedId
        } else {
            Agreement::Different
        };
        Ok(Outcome { agreement, bare: bare.seconds, ours: ours.seconds, notes })
    }

    /// Pinning the id changes the command, so it may excuse a difference only if the id can be its cause.
    fn has_unstable_id(&self, entry: &Entry, bare: &Compile) -> Result<bool> {
        if entry.dialect == Dialect::Clang {
            return Ok(true);
        }
        let out = self.results.join(key(entry)).join("out");
        let again = Compile::run(Command::new(entry.compiler_path()), entry, &out)?;
        Ok(!bare.differences(&again, entry.dialect).is_empty())
    }

    fn agree_on(&self, entry: &Entry) -> Result<bool> {
        let (bare, _, differences) = self.compare(entry)?;
        Ok(bare.succeeded && differences.is_empty())
    }

    /// The bare compile, warpcc's first, and how that or its second differs. All write to one path in
    /// turn, since it reaches clang's id, debug information and depfiles.
    fn compare(&self, entry: &Entry) -> Result<(Compile, Compile, Vec<String>)> {
        let dir = self.results.join(key(entry));
        let out = dir.join("out");
        let compiler = entry.compiler_path();
        let bare = match Compile::load(&dir).filter(|kept| kept.succeeded) {
            Some(kept) => kept,
            None => {
                let bare = Compile::run(Command::new(&compiler), entry, &out)?;
                bare.save(&dir)?;
                bare
            }
        };
        let cold = Compile::run(self.warpcc(&compiler), entry, &out)?;
        let mut differences = bare.differences(&cold, entry.dialect);
        if differences.is_empty() {
            if self.resumed {
                let manifests = ["-name", "*.manifest", "-delete"];
                project::run(Command::new("find").arg(&self.cache).args(manifests))?;
            }
            let warm = Compile::run(self.warpcc(&compiler), entry, &out)?;
            let found = bare.differences(&warm, entry.dialect);
            differences.extend(found.iter().map(|note| format!("the second time: {note}")));
        }
        Ok((bare, cold, differences))
    }

    fn warpcc(&self, compiler: &Path) -> Command {
        let mut command = Command::new(&self.warpcc);
        command.arg(compiler).args(self.flags).env("XDG_CACHE_HOME", &self.cache);
        command
    }
}

fn report(outcomes: mpsc::Receiver<(&Entry, Result<Outcome>)>) -> Result {
    let row = |label: &str, bare: Seconds, ours: Seconds, name: &str| {
        println!(
            "{label:<17}{:>9.2}{:>9.2}{:>12.2}{:>9.2}  {name}",
            bare.cpu, bare.wall, ours.cpu, ours.wall
        );
    };
    println!("{:<17}{:>9}{:>9}{:>12}{:>9}", "seconds", "bare CPU", "wall", "warpcc CPU", "wall");
    let mut counts = BTreeMap::new();
    let mut totals = [Seconds::default(); 2];
    for (entry, outcome) in outcomes {
        let Outcome { agreement, bare, ours, notes } = outcome?;
        row(agreement.label(), bare, ours, &entry.file.to_string_lossy());
        notes.iter().take(SHOWN_DIFFERENCES).for_each(|note| println!("    {note}"));
        if notes.len() > SHOWN_DIFFERENCES {
            println!("    and {} more", notes.len() - SHOWN_DIFFERENCES);
        }
        *counts.entry(agreement).or_insert(0) += 1;
        for (total, seconds) in totals.iter_mut().zip([bare, ours]) {
            total.cpu += seconds.cpu;
            total.wall += seconds.wall;
        }
    }
    let tally: Vec<_> =
        counts.iter().map(|(agreement, count)| format!("{count} {}", agreement.label())).collect();
    row("total", totals[0], totals[1], &tally.join(", "));
    if counts.contains_key(&Agreement::Different) {
        return Err("warpcc's results differ from the bare compiler's".into());
    }
    if counts.keys().all(|&agreement| agreement == Agreement::BothFail) {
        return Err("no file compiled, so no code was compared".into());
    }
    Ok(())
}
