//! Finds the files and variables that an action is likely to read, at a small part of its cost.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcc_action::{
    Action, Attempt, Away, Caching, Command, Digest, Executor, Need, Program, Stopper, Use,
};
use warpcc_exec::Workspace;

use super::job::{Found, Start};
use super::log::Log;
use super::notes::Notes;

const POLL: Duration = Duration::from_millis(50);

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// The paths that led somewhere, each with whether it was run.
    pub paths: Vec<(OsString, bool)>,
    pub variables: BTreeSet<OsString>,
}

/// The runs that this compile has made or is making.
#[derive(Default)]
pub struct Runs(Mutex<HashMap<Digest, Arc<OnceLock<Arc<Findings>>>>>);

/// Runs an action's program here, with other arguments.
pub struct Scout<'a> {
    pub executor: &'a dyn Executor,
    pub workspace: &'a Workspace,
    pub runs: &'a Runs,
    pub notes: &'a Notes,
    pub command: &'a Command,
    pub away: &'a dyn Away,
    pub stopper: &'a Stopper,
}

/// False if the action is stopped first.
pub fn wait_for_core(away: &dyn Away, stopper: &Stopper) -> bool {
    away.set_need(Some(Need::Core));
    while !stopper.is_stopped() {
        if away.has_core(POLL) {
            return true;
        }
    }
    false
}

impl Scout<'_> {
    pub fn shared(&self, args: &[OsString]) -> Arc<Findings> {
        let Command { program, env, .. } = self.command;
        let name = Digest::of(&(program.as_os_str(), env, args));
        let run = self.runs.0.lock().unwrap().entry(name).or_default().clone();
        run.get_or_init(|| self.run(args).into()).clone()
    }

    /// `tool` tells this program and its surroundings from any other.
    pub fn remembered(&self, args: &[OsString], tool: Digest, afresh: bool) -> Arc<Findings> {
        let name = Digest::of(&(tool, args));
        self.notes.get(name).filter(|_| !afresh).map(Arc::new).unwrap_or_else(|| {
            let findings = self.shared(args);
            if !self.stopper.is_stopped() && !findings.paths.is_empty() {
                self.notes.set(name, &*findings);
            }
            findings
        })
    }

    fn run(&self, args: &[OsString]) -> Findings {
        let command = Command { args: args.to_vec(), cwd: None, ..self.command.clone() };
        let action = Action::new("scout", Program::Command(command), Caching::Never);
        let Ok(work) = self.workspace.work() else { return Findings::default() };
        let (mut log, cwd) = (Log::new(&action, work.path(), false), &self.workspace.settings.cwd);
        if wait_for_core(self.away, self.stopper) {
            let (stopper, observer) = (self.stopper, Some(&mut log as _));
            // What it read up to a failure is still a fair guess.
            let _ = self.executor.run(
                &action,
                &mut Attempt { miss: None, stopper, away: None, spare: None, observer },
            );
        }
        self.away.set_need(None);
        let seen = log.answers(cwd).into_iter();
        let seen = seen.filter(|it| it.found != Found::Absent && it.start != Start::Work);
        let path = |start: &Start, path| start.folder("".as_ref(), work.path()).join(path).into();
        let paths = seen.map(|it| (path(&it.start, it.path), it.how == Use::Run));
        let paths: BTreeSet<_> = paths.collect();
        Findings { paths: paths.into_iter().collect(), variables: log.variables }
    }
}

/// The files in a text's line markers, or in PTX's `.file` directives.
pub fn named_files(text: &[u8]) -> BTreeSet<PathBuf> {
    let name = |line: &[u8]| {
        let line = line.trim_ascii_start();
        let rest =
            [&b"#line "[..], b"# ", b".file"].iter().find_map(|it| line.strip_prefix(*it))?;
        let quoted = rest.split(|&byte| byte == b'"').nth(1)?;
        Some(Path::new(OsStr::from_bytes(quoted)).to_owned())
    };
    text.split(|&byte| byte == b'\n').filter_map(name).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn directives_are_found_among_any_text(junk: Vec<u8>, name in "[a-z é,/.]{1,20}") {
            for directive in ["# 1 \"NAME\" 3", "#line 7 \"NAME\"", "\t.file\t2 \"NAME\", 1, 2\r"] {
                let text = [&junk[..], directive.replace("NAME", &name).as_bytes(), &junk].join(&b'\n');
                prop_assert!(named_files(&text).contains(Path::new(&name)));
            }
        }
    }
}
