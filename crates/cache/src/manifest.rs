//! Finds a key's result, or adds one.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use memchr::memmem;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpcc_action::{
    Action, ActionResult, CacheResult, Digest, Failure, Miss, Outcome, Printed, is_work,
};
use warpcc_exec::{Watching, WorkFolder};

use crate::backend::Kind;
use crate::encoded::Encoded;
use crate::files::StatCache;
use crate::observe::Findings;
use crate::record::{is_intact, records, seal, unseal};
use crate::store::Blob;
use crate::variables::{Scope, Values, difference};
use crate::{Cache, Stats, dependencies, usage};

/// The most results that one key keeps, newest first.
const CANDIDATES: usize = 8;

/// A result, and when it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate<T = Entry> {
    pub(super) scope: Scope,
    pub(super) variables: Values,
    /// It serves only where actions cannot be watched.
    pub(super) unwatched: bool,
    pub(super) cpu: Option<Digest>,
    pub(super) place: Option<Digest>,
    pub(super) missing: Vec<OsString>,
    pub(super) dependencies: Encoded,
    pub entry: T,
    /// It has only just come from the team cache.
    #[serde(skip)]
    pub(super) is_from_team: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The name of the action's key.
    pub name: Digest,
    /// The files that the action wrote.
    pub outputs: Vec<(OsString, Blob)>,
    pub time: Duration,
    status: i32,
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: Vec<u8>,
}

impl Entry {
    /// Whether the action could have left it. An entry from the team may say anything.
    pub fn could_be_of(&self, action: &Action) -> bool {
        let is_own = |path: &Path| {
            let stays_inside = path.components().all(|part| part != Component::ParentDir);
            action.outputs.iter().any(|output| output == path) || (is_work(path) && stays_inside)
        };
        self.outputs.iter().all(|(path, _)| is_own(path.as_ref()))
            && self.result().is_result_of(action)
    }

    pub fn result(&self) -> ActionResult {
        let outcome = match self.status {
            0 => Outcome::Succeeded,
            status => Outcome::Failed(Failure::Status(status)),
        };
        let printed = Printed { stdout: self.stdout.clone(), stderr: self.stderr.clone() };
        ActionResult {
            printed,
            cache: CacheResult::Hit,
            saved: self.time,
            ..ActionResult::new(outcome)
        }
    }
}

impl Cache {
    /// The error says why the newest result does not fit, if there is one.
    pub(crate) fn find<T: Serialize + DeserializeOwned>(
        &self,
        action: &Action,
        name: Digest,
        stat_cache: &mut StatCache,
        work_has: &dyn Fn(&Path) -> bool,
    ) -> Result<Candidate<T>, Option<Miss>> {
        self.find_here(action, name, stat_cache, work_has)
            .or_else(|miss| self.adopt(action, name, stat_cache, work_has).ok_or(miss))
    }

    fn find_here<T: Serialize + DeserializeOwned>(
        &self,
        action: &Action,
        name: Digest,
        stat_cache: &mut StatCache,
        work_has: &dyn Fn(&Path) -> bool,
    ) -> Result<Candidate<T>, Option<Miss>> {
        let manifest = self.store.read_bytes(Kind::Manifest, name).ok_or(None)?;
        let mut first_miss = None;
        for (index, record) in records(&manifest).enumerate() {
            let candidate =
                unseal::<Candidate<T>>(record, name).ok_or_else(|| Miss::plain(Miss::LOST));
            let checked = candidate.and_then(|mut candidate| {
                let renewed = self.check(action, &mut candidate, stat_cache, work_has)?;
                Ok((candidate, renewed))
            });
            match checked {
                Ok((candidate, renewed)) => {
                    if renewed || index > 0 {
                        let others = records(&manifest).filter(|&other| other != record);
                        self.write_manifest(name, &candidate, others);
                    }
                    return Ok(candidate);
                }
                Err(miss) => _ = first_miss.get_or_insert(miss),
            }
        }
        Err(first_miss.or_else(|| Some(Miss::plain(Miss::LOST))))
    }

    /// Whether it holds here. True if it has been made quicker to check next time.
    pub(super) fn check<T>(
        &self,
        action: &Action,
        candidate: &mut Candidate<T>,
        stat_cache: &mut StatCache,
        work_has: &dyn Fn(&Path) -> bool,
    ) -> Result<bool, Miss> {
        self.check_surroundings(action, candidate, work_has)?;
        let (list, cwd, files) = (&mut candidate.dependencies, &self.cwd, &self.files);
        if candidate.is_from_team {
            dependencies::check_foreign(list, cwd, files, stat_cache).map(|()| true)
        } else {
            dependencies::check(list, cwd, files, stat_cache)
        }
    }

    fn check_surroundings<T>(
        &self,
        action: &Action,
        candidate: &Candidate<T>,
        work_has: &dyn Fn(&Path) -> bool,
    ) -> Result<(), Miss> {
        let variables = self.variables.values(&candidate.scope, action);
        if let Some(name) = difference(&candidate.variables, &variables) {
            Err(Miss::changed("environment changed", name.display()))
        } else if candidate.unwatched && Watching::here() != Watching::Refused {
            Err(Miss::plain("last result was made unwatched"))
        } else if candidate.place.is_some_and(|place| place != self.place) {
            Err(Miss::plain("working folder changed"))
        } else if candidate.cpu.is_some_and(|cpu| cpu != self.cpu()) {
            Err(Miss::plain("processor changed"))
        } else if let Some(path) = candidate.missing.iter().find(|path| work_has(path.as_ref())) {
            Err(Miss::new_file(path.as_ref()))
        } else {
            Ok(())
        }
    }

    /// Keeps an action's result, and returns it. The error says why it could not.
    pub(crate) fn insert(
        &self,
        action: &Action,
        name: Digest,
        findings: Findings,
        result: &ActionResult,
        work: &WorkFolder,
    ) -> Result<Candidate, String> {
        let mut tied = !action.located && findings.tied;
        let mut inspect = |text: &[u8]| {
            let mut folders = findings.neighbourhood.iter().chain(&self.shell_cwd);
            let is_named =
                |path: &PathBuf| memmem::find(text, path.as_os_str().as_bytes()).is_some();
            tied = tied || (!action.located && folders.any(is_named));
        };
        inspect(&result.printed.stdout);
        inspect(&result.printed.stderr);
        let entry = self.save_entry(action, name, &findings, result, work, &mut inspect);
        // Entered now, since this process may be killed before it ends.
        usage::settle(&self.disk, Stats::default());
        let entry = entry?;
        let candidate = Candidate {
            variables: self.variables.values(&findings.scope, action),
            scope: findings.scope,
            unwatched: findings.unwatched,
            cpu: findings.needs_cpu.then(|| self.cpu()),
            place: tied.then_some(self.place),
            missing: findings.missing.into_iter().map(OsString::from).collect(),
            dependencies: Encoded::of(&findings.dependencies),
            entry,
            is_from_team: false,
        };
        self.add(name, &candidate);
        self.share(action, name, &candidate, candidate.entry.outputs.iter().map(|(_, blob)| *blob));
        Ok(candidate)
    }

    pub(super) fn add(&self, name: Digest, candidate: &Candidate<impl Serialize>) {
        let manifest = self.store.read_bytes(Kind::Manifest, name).unwrap_or_default();
        let intact = records(&manifest).filter(|record| is_intact(record, name));
        self.write_manifest(name, candidate, intact);
    }

    fn save_entry(
        &self,
        action: &Action,
        name: Digest,
        findings: &Findings,
        result: &ActionResult,
        work: &WorkFolder,
        inspect: &mut dyn FnMut(&[u8]),
    ) -> Result<Entry, String> {
        let mut outputs = Vec::new();
        for output in &findings.outputs {
            let path = work.locate(output, &self.cwd);
            match path.symlink_metadata() {
                Err(_) => {}
                Ok(file) if file.is_file() => {
                    let cannot = |error| format!("cannot store {}: {error}", output.display());
                    let blob = Blob::of(&path, action, inspect).map_err(cannot)?;
                    self.store.save(&blob, &path, is_work(output)).map_err(cannot)?;
                    outputs.push((output.into(), blob));
                }
                Ok(_) => return Err(format!("{} is not a regular file", output.display())),
            }
        }
        let status = match result.outcome {
            Outcome::Failed(Failure::Status(status)) => status,
            _ => 0,
        };
        let Printed { stdout, stderr } = result.printed.clone();
        Ok(Entry { name, outputs, time: result.time, status, stdout, stderr })
    }

    fn write_manifest<'a>(
        &self,
        name: Digest,
        newest: &Candidate<impl Serialize>,
        others: impl Iterator<Item = &'a [u8]>,
    ) {
        let mut manifest = seal(newest, name);
        others.take(CANDIDATES - 1).for_each(|record| manifest.extend_from_slice(record));
        self.store.write_bytes(Kind::Manifest, name, &manifest);
    }
}
