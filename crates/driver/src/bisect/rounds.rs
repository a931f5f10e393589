//! One round of a bisection: build with some pairs on the bad ptxas, then test.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use serde::{Deserialize, Serialize};
use warpcc_base::words::fingerprint;
use warpcc_base::{Environment, Error, Result};
use warpcc_plan::request::PtxasChoice;

use super::exchange::{self, Exchange, Pair};
use super::report;
use super::search::Set;
use crate::Console;

pub struct Bisection {
    /// Each a path or a release.
    pub good: OsString,
    pub bad: OsString,
    /// Each a shell command.
    pub build: OsString,
    pub test: OsString,
    pub folder: PathBuf,
}

/// How often the test is run where a wrong answer would mislead the whole search.
const CAREFUL_RUNS: usize = 3;

/// Marks a folder whose contents a bisection may replace.
const MARKER: &str = ".warpcc-bisect";

/// What is known so far. Replaying the search over it resumes an interrupted bisection.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    question: String,
    pairs: Vec<Pair>,
    /// Each set that was bad, and whether it failed.
    results: Vec<(Set, bool)>,
}

pub struct Rounds<'a> {
    bisection: &'a Bisection,
    environment: &'a Environment,
    console: &'a dyn Console,
    folder: PathBuf,
    /// The good one, then the bad one.
    programs: [PtxasChoice; 2],
    progress: Progress,
    /// Whether each pair's present object is from the bad ptxas.
    built: BTreeMap<Pair, bool>,
    builds: usize,
}

impl<'a> Rounds<'a> {
    pub fn open(
        bisection: &'a Bisection,
        programs: [PtxasChoice; 2],
        environment: &'a Environment,
        console: &'a dyn Console,
    ) -> Result<Self> {
        let folder = environment.cwd.join(&bisection.folder);
        claim(&folder)?;
        let Bisection { good, bad, build, test, .. } = bisection;
        let question = fingerprint([good, bad, build, test, environment.cwd.as_os_str()]);
        let saved = std::fs::read(folder.join("progress.json")).ok();
        let saved = saved.and_then(|text| serde_json::from_slice::<Progress>(&text).ok());
        let progress = saved
            .filter(|saved| saved.question == question)
            .unwrap_or(Progress { question, ..Progress::default() });
        if !progress.results.is_empty() {
            console.note(&format!("resuming after {} builds", progress.results.len()));
        }
        let builds = progress.results.len();
        Ok(Self {
            bisection,
            environment,
            console,
            folder,
            programs,
            progress,
            built: BTreeMap::new(),
            builds,
        })
    }

    pub fn pairs(&self) -> &[Pair] {
        &self.progress.pairs
    }

    /// Learns the pairs, and checks that the good ptxas passes and the bad one fails.
    pub fn check_ends(&mut self) -> Result<()> {
        if self.progress.results.is_empty() && self.run(&Set::new(), &[], CAREFUL_RUNS)?.0 {
            return Err(self
                .give_up("the test fails with the good ptxas too")
                .hint(self.see("test")));
        }
        let all: Set = (0..self.pairs().len()).collect();
        let failed = match self.known(&all) {
            Some(failed) => failed,
            None => self.run(&all, &[], CAREFUL_RUNS)?.0,
        };
        if failed { Ok(()) } else { Err(self.give_up("the test passes with the bad ptxas too")) }
    }

    pub fn fails(&mut self, bad: &Set) -> Result<bool> {
        match self.known(bad) {
            Some(failed) => Ok(failed),
            None => Ok(self.run(bad, &[], 1)?.0),
        }
    }

    /// Runs a round whose result the search has predicted, and keeps the files of `wanted`.
    pub fn confirm(&mut self, bad: &Set, wanted: &[&Pair], should_fail: bool) -> Result<Exchange> {
        let (failed, exchange) = self.run(bad, wanted, CAREFUL_RUNS)?;
        if failed == should_fail { Ok(exchange) } else { Err(self.flaky()) }
    }

    /// Drops what was only there to resume from.
    pub fn close(&self) {
        let _ = std::fs::remove_file(self.folder.join("progress.json"));
        let _ = std::fs::remove_dir_all(self.folder.join("round"));
    }

    fn known(&self, bad: &Set) -> Option<bool> {
        self.progress.results.iter().find(|(set, _)| set == bad).map(|(_, failed)| *failed)
    }

    fn run(&mut self, bad: &Set, wanted: &[&Pair], runs: usize) -> Result<(bool, Exchange)> {
        let bad_pairs: BTreeSet<Pair> =
            bad.iter().map(|&index| self.pairs()[index].clone()).collect();
        let [good_ptxas, bad_ptxas] = &self.programs;
        let rules =
            report::rule("/**", None, good_ptxas) + &report::rules(&bad_pairs, None, bad_ptxas);
        let exchange = Exchange::begin(&self.folder.join("round"), &rules, wanted)?;
        let builds = self.shell("build")?.success();
        self.builds += 1;
        let seen = exchange.records().into_iter().map(|record| record.pair);
        if builds {
            self.built.extend(seen.map(|pair| (pair.clone(), bad_pairs.contains(&pair))));
            self.check_recompiled(&bad_pairs)?;
        } else if bad.is_empty() {
            return Err(self
                .give_up("the build fails with the good ptxas")
                .hint(self.see("build")));
        }

        // A ptxas that crashes is as broken as one that miscompiles.
        let failed = !builds || self.test_fails(runs)?;
        let outcome = [["the build fails"; 2], ["the test passes", "the test fails"]]
            [usize::from(builds)][usize::from(failed)];
        let (number, count) = (self.builds, self.pairs().len());
        self.console.note(&format!(
            "build {number}: bad ptxas for {} of {count} pairs: {outcome}",
            bad.len()
        ));
        self.progress.results.push((bad.clone(), failed));
        self.save()?;
        Ok((failed, exchange))
    }

    fn check_recompiled(&mut self, bad: &BTreeSet<Pair>) -> Result<()> {
        if self.progress.pairs.is_empty() {
            // Build systems also compile sources of their own, which they then delete.
            self.progress.pairs =
                self.built.keys().filter(|pair| pair.source.exists()).cloned().collect();
        }
        let is_stale = |pair: &&Pair| self.built.get(pair) != Some(&bad.contains(pair));
        let what = match self.pairs().iter().find(is_stale) {
            Some(pair) => pair.to_string(),
            None if self.pairs().is_empty() => "any device code through warpcc".into(),
            None => return Ok(()),
        };
        Err(self.give_up(&format!("the build command did not recompile {what}"))
            .hint("it must compile every CUDA source with warpcc each time, as `make -B` does; the cache keeps that quick"))
    }

    fn test_fails(&self, runs: usize) -> Result<bool> {
        let first = self.shell("test")?;
        for _ in 1..runs {
            if self.shell("test")?.success() != first.success() {
                return Err(self.flaky());
            }
        }
        Ok(!first.success())
    }

    /// `name` is `build` or `test`. The user wrote them for a shell.
    fn shell(&self, name: &str) -> Result<ExitStatus> {
        let line = if name == "build" { &self.bisection.build } else { &self.bisection.test };
        let log = self.log(name);
        let run = || {
            let log = File::create(&log)?;
            let mut shell = Command::new("/bin/sh");
            shell.arg("-c").arg(line).current_dir(&self.environment.cwd);
            shell
                .env_clear()
                .envs(&self.environment.vars)
                .env(exchange::VARIABLE, self.folder.join("round"));
            shell.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()
        };
        run().map_err(|error| {
            Error::io(&format!("run the {name} command with its output in"), &log, error)
        })
    }

    fn log(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_extension("log")
    }

    fn see(&self, name: &str) -> String {
        format!("its output is in {}", self.log(name).display())
    }

    fn flaky(&self) -> Error {
        self.give_up("the test is flaky: it both passed and failed with the same code")
            .hint("make the test command run it several times and fail if any run fails")
    }

    /// What has been learnt cannot be trusted, so the next attempt starts afresh.
    fn give_up(&self, message: &str) -> Error {
        self.close();
        Error::new(message)
    }

    fn save(&self) -> Result<()> {
        let path = self.folder.join("progress.json");
        let write = |path: &Path| -> std::io::Result<()> {
            warpcc_exec::atomic::write(path, 0o600, &serde_json::to_vec(&self.progress)?)
        };
        write(&path).map_err(|error| Error::io("write", &path, error))
    }
}

fn claim(folder: &Path) -> Result<()> {
    let holds_files = folder.read_dir().is_ok_and(|mut files| files.next().is_some());
    if holds_files && !folder.join(MARKER).exists() {
        return Err(Error::new(format!(
            "{} holds files that a bisection did not make",
            folder.display()
        ))
        .hint("name a new or empty folder with --out"));
    }
    report::write(&folder.join(MARKER), b"")
}
