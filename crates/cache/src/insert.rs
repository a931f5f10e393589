//! Makes a new result into a candidate, and stores its outputs.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use warpcc_action::{
    Action, ActionResult, Bindings, Digest, Failure, Format, Outcome, Slots, is_work,
};
use warpcc_exec::WorkFolder;

use crate::blob::Blob;
use crate::dependencies::State;
use crate::encoded::Encoded;
use crate::entry::Entry;
use crate::manifest::{Candidate, folders_of};
use crate::observe::Findings;
use crate::search_paths::Variable;
use crate::text::{Text, slots_in};
use crate::{Cache, Stats, ties, usage};

impl Cache {
    /// Keeps an action's result, and returns it. The error says why it could not. `in_inputs` has the
    /// slots that its inputs hold, if the cache knows all of those.
    pub(crate) fn insert(
        &self,
        action: &Action,
        name: Digest,
        (findings, in_inputs): (Findings, Option<Slots>),
        result: &ActionResult,
        work: &WorkFolder,
    ) -> Result<Candidate, String> {
        let bindings = &*action.relocation.bindings;
        let mut is_placed = !action.located && findings.tied;
        let mut inspect = |text: &[u8]| {
            let mut folders = findings.neighbourhood.iter().chain(&self.shell_cwd);
            let is_named =
                |path: &PathBuf| memmem::find(text, path.as_os_str().as_bytes()).is_some();
            is_placed = is_placed || (!action.located && folders.any(is_named));
        };
        inspect(&result.printed.stdout);
        inspect(&result.printed.stderr);
        let entry = self.save_entry(action, name, &findings, result, work, &mut inspect);
        // Entered now, since this process may be killed before it ends.
        usage::settle(&self.disk, Stats::default());
        let (mut entry, mut tied) = entry?;
        tied |= in_inputs.map_or(ties::ALL, |it| ties::of(action, &findings, it, &self.cwd, work));
        let is_bound = |path: &PathBuf| bindings.holding(path).is_some();
        // Only the bindings tell one such folder from another.
        if (is_placed || action.located) && !findings.neighbourhood.iter().all(is_bound) {
            tied |= ties::ALL;
        }
        entry.tied = bindings.only(tied);
        entry.set_messages(&result.printed, bindings);
        let candidate = Candidate {
            variables: self.variables.values(&findings.scope, action),
            scope: findings.scope,
            unwatched: findings.unwatched,
            cpu: findings.needs_cpu.then(|| self.cpu()),
            place: is_placed.then(|| self.place(action)),
            missing: findings.missing.into_iter().map(OsString::from).collect(),
            folders: folders_of(action),
            dependencies: Encoded::of(&findings.dependencies),
            entry,
            is_from_team: false,
        };
        self.keep(action, &candidate);
        Ok(candidate)
    }

    pub(crate) fn keep(&self, action: &Action, candidate: &Candidate) {
        let Entry { name, outputs, .. } = &candidate.entry;
        self.add(*name, candidate);
        self.share(action, *name, candidate, outputs.iter().map(|(_, blob)| *blob));
    }

    /// Also returns the slots that the outputs hold for good.
    fn save_entry(
        &self,
        action: &Action,
        name: Digest,
        findings: &Findings,
        result: &ActionResult,
        work: &WorkFolder,
        inspect: &mut dyn FnMut(&[u8]),
    ) -> Result<(Entry, Slots), String> {
        let (relocation, bindings) = (&action.relocation, &*action.relocation.bindings);
        let (mut outputs, mut texts, mut tied) = (Vec::new(), Vec::new(), 0);
        for output in &findings.outputs {
            let path = work.locate(output, &self.cwd);
            match path.symlink_metadata() {
                Err(_) => continue,
                Ok(file) if file.is_file() => {}
                Ok(_) => return Err(format!("{} is not a regular file", output.display())),
            }
            let cannot = |error| format!("cannot store {}: {error}", output.display());
            let format = relocation.format(output).filter(|_| !bindings.0.is_empty());
            let is_searched = format.is_none() && !action.is_precompiled_header;
            let blob = Blob::of(&path, action, &mut |piece| {
                inspect(piece);
                tied |= if is_searched { slots_in(bindings, piece) } else { 0 };
            });
            let (blob, bytes) = blob.map_err(cannot)?;
            self.store.save(&blob, (&path, bytes.as_deref()), is_work(output)).map_err(cannot)?;
            outputs.push((output.into(), blob));
            if let Some(format) = format {
                let bytes = bytes.map_or_else(|| fs::read(&path), Ok).map_err(cannot)?;
                let (text, held) = Text::of(&bytes, format, bindings);
                let witness = relocation.witness.as_ref().filter(|(file, _)| file == output);
                let is_unknown = witness.is_some_and(|(_, slot)| text.bound.slots() & slot == 0);
                tied |= if is_unknown { ties::ALL } else { held };
                texts.push((output.into(), text));
            } else if action.is_precompiled_header {
                texts.push((output.into(), known_by_sources(name, output, findings)));
            }
        }
        let status = match result.outcome {
            Outcome::Failed(Failure::Status(status)) => status,
            _ => 0,
        };
        let searches =
            Variable::ALL.into_iter().zip(&findings.sought).filter_map(|(variable, names)| {
                let names = names.as_ref().filter(|_| action.command().is_some())?;
                Some(self.searcher(action, variable).record(names.as_ref()))
            });
        let ([stdout, stderr], [said, no_ties]) = Default::default();
        let (time, searches) = (result.run_time(), searches.collect());
        let entry = Entry {
            name,
            outputs,
            texts,
            time,
            status,
            stdout,
            stderr,
            said,
            tied: no_ties,
            searches,
        };
        Ok((entry, tied))
    }
}

/// A precompiled header's bytes differ with its folders, but it does for its readers just what its
/// sources would.
fn known_by_sources(name: Digest, output: &Path, findings: &Findings) -> Text {
    let contents = findings.dependencies.iter().filter_map(|dependency| match dependency.state {
        State::Contents { digest, .. } => Some(digest.0),
        _ => None,
    });
    let contents: std::collections::BTreeSet<_> = contents.collect();
    let digest = Digest::of(&(name, output.as_os_str(), contents));
    Text { digest, format: Format::Assembly, bound: Bindings::default() }
}
