//! `warpcc why`: what had changed when a file was last rebuilt.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use warpcc_driver::{Environment, Result, history};
use warpcc_history::{Change, Compile, FileState, StepResult, Turn, Value, argument_changes, tidy};

use crate::output::{Report, counted, printable};
use crate::past::Past;
use crate::units;

/// Of one kind of change. A new toolkit changes hundreds of files.
const MOST_LINES: usize = 8;

/// Say why a file was last rebuilt: the header, argument, variable or tool that had changed
#[derive(clap::Args)]
pub struct Why {
    /// A source or its object; the end of its path will do
    file: PathBuf,
}

impl Why {
    pub fn run(self, environment: &Environment) -> Result<ExitCode> {
        let past = Past::read(environment)?;
        let mut out = Report::new();
        for (index, compile) in past.compiles_of(&self.file)?.into_iter().enumerate() {
            write!(out, "{}", if index == 0 { "" } else { "\n" });
            for line in account(compile, environment)? {
                writeln!(out, "{}", printable(&line));
            }
        }
        out.finish().map(|()| ExitCode::SUCCESS)
    }
}

fn account(compile: &Compile, environment: &Environment) -> Result<Vec<String>> {
    let cwd = &environment.cwd;
    let [source, output] =
        [compile.source_path(), compile.output_path()].map(|it| units::within(&it, cwd));
    let name = if compile.source.is_empty() { output } else { format!("{source} ({output})") };
    let when = units::ago(compile.start);
    let trail = history::trail(compile, environment)?.unwrap_or_default();
    let explain = |turn: &Turn| explanation(turn, Path::new(&compile.folder), cwd);
    let mut lines = Vec::new();
    match &trail.last {
        Some(turn) if turn.start == compile.start && !turn.misses.is_empty() => {
            lines.push(format!(
                "{name} was rebuilt {when}{}",
                if turn.succeeded { "" } else { ", and failed" }
            ));
            lines.extend(explain(turn));
        }
        Some(turn) if compile.is_hit() => {
            lines.push(format!("{name} came from the cache {when}"));
            match turn
                .changes
                .as_ref()
                .filter(|changes| turn.start == compile.start && !changes.is_empty())
            {
                Some(_) => lines.extend(explain(turn)),
                None => lines.push("  nothing that it depends on had changed".into()),
            }
            let mut turns = trail.last.iter().chain(&trail.last_rebuild);
            if let Some(rebuild) = turns.find(|turn| !turn.misses.is_empty()) {
                lines.push(format!("It was last rebuilt {}", units::ago(rebuild.start)));
                lines.extend(explain(rebuild));
            }
        }
        _ => {
            let ran = compile.steps.iter().filter(|step| step.ran());
            let ran = ran.map(|step| match &step.result {
                StepResult::Miss(reason) => (step.label(), reason.clone()),
                _ => (step.label(), "never cached".into()),
            });
            lines.push(format!("{name} was compiled {when}"));
            lines.extend(reasons(&ran.collect::<Vec<_>>()));
        }
    }
    Ok(lines)
}

fn explanation(turn: &Turn, folder: &Path, cwd: &Path) -> Vec<String> {
    let Some(changes) = &turn.changes else {
        return vec!["  it was the first compile of this object that the cache remembers".into()];
    };
    let mut kinds: BTreeMap<u8, Vec<String>> = BTreeMap::new();
    for change in changes {
        let (rank, lines) = describe(change, &|path| units::within(&tidy(&folder.join(path)), cwd));
        kinds.entry(rank).or_default().extend(lines);
    }
    let mut lines = Vec::new();
    for kind in kinds.values() {
        lines.extend(kind.iter().take(MOST_LINES).map(|line| format!("  {line}")));
        lines.extend(
            (kind.len() > MOST_LINES)
                .then(|| format!("  and {} more like these", kind.len() - MOST_LINES)),
        );
    }
    // A failed compile's files are unknown, and an entry can go with no input changing.
    if lines.is_empty() || !turn.succeeded {
        lines.extend(reasons(&turn.misses));
    } else if !turn.misses.is_empty() {
        let labels: Vec<_> = turn.misses.iter().map(|(label, _)| label.as_str()).collect();
        let which = if labels.len() < turn.steps.min(MOST_LINES) {
            format!(": {}", labels.join(", "))
        } else {
            String::new()
        };
        lines.push(format!("  {} of {} ran{which}", labels.len(), counted(turn.steps, "step")));
    }
    lines
}

/// The cache's own reason for each step.
fn reasons(misses: &[(String, String)]) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    misses.iter().for_each(|(label, reason)| by_reason.entry(reason).or_default().push(label));
    by_reason.iter().map(|(reason, labels)| format!("  {reason}: {}", labels.join(", "))).collect()
}

/// Causes rank before what follows from them, such as the headers that a new one brings in.
fn describe(change: &Change, shown: &dyn Fn(&str) -> String) -> (u8, Vec<String>) {
    let (rank, line) = match change {
        Change::Command { old, new } => return (0, argument_changes(old, new)),
        Change::Folder { old, new } => (0, format!("working folder changed: {old} -> {new}")),
        Change::Variable { name, old, new } => {
            let [old, new] = [old, new].map(|value| match value {
                None => "(unset)".to_owned(),
                Some(Value { text: Some(text), .. }) => {
                    format!("{text:?}")
                }
                Some(_) => "(hidden)".to_owned(),
            });
            (1, format!("variable {name} changed: {old} -> {new}"))
        }
        Change::File { path, old, new } => {
            let is_tool = [old, new]
                .iter()
                .any(|it| matches!(it, Some(FileState::Contents { is_program: true, .. })));
            let (noun, path) = (if is_tool { "tool " } else { "" }, shown(path));
            let state = |state: &FileState| match state {
                FileState::Contents { hash, size, .. } => {
                    format!("{size} bytes (hash {:08x})", hash >> 32)
                }
                FileState::Link(target) => format!("a link to {target}"),
            };
            match (old, new) {
                (Some(old), Some(new)) => (
                    if is_tool { 2 } else { 3 },
                    format!("{noun}{path} changed: {} -> {}", state(old), state(new)),
                ),
                (None, _) => (4, format!("{noun}{path} is now used")),
                (_, None) => (5, format!("{noun}{path} is no longer used")),
            }
        }
    };
    (rank, vec![line])
}
