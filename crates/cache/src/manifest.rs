//! Finds a key's result, or adds one.

use std::ffi::OsString;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Bindings, Digest, Miss};
use warpcc_exec::Watching;

use crate::backend::Kind;
use crate::encoded::Encoded;
use crate::entry::Entry;
use crate::files::StatCache;
use crate::record::{is_intact, records, seal, unseal};
use crate::variables::{Scope, Values, difference};
use crate::{Cache, dependencies};

/// The most results that one key keeps, newest first. Checkouts share their keys.
const CANDIDATES: usize = 16;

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
    /// The folders that the dependencies are in.
    pub(super) folders: Bindings,
    pub(super) dependencies: Encoded,
    pub entry: T,
    /// It has only just come from the team cache.
    #[serde(skip)]
    pub(super) is_from_team: bool,
}

/// What the asker requires of a candidate, beyond its surroundings and dependencies.
pub type Fit<'a, T> = &'a dyn Fn(&mut Candidate<T>) -> Result<(), Miss>;

pub fn folders_of(action: &Action) -> Bindings {
    action.relocation.bindings.only(Bindings::FOLDERS)
}

impl<T> Candidate<T> {
    /// The same conditions for another entry.
    pub fn with<U>(self, entry: U) -> Candidate<U> {
        let Self {
            scope, variables, unwatched, cpu, place, missing, folders, dependencies, ..
        } = self;
        let is_from_team = false;
        Candidate {
            scope,
            variables,
            unwatched,
            cpu,
            place,
            missing,
            folders,
            dependencies,
            entry,
            is_from_team,
        }
    }
}

impl Cache {
    /// One action's result. `work_has` says whether a work file exists.
    pub(crate) fn find_entry(
        &self,
        action: &Action,
        name: Digest,
        stat_cache: &mut StatCache,
        work_has: &dyn Fn(&Path) -> bool,
    ) -> Result<Candidate, Option<Miss>> {
        self.find(action, name, stat_cache, &|candidate: &mut Candidate| match candidate
            .missing
            .iter()
            .find(|path| work_has(path.as_ref()))
        {
            Some(path) => Err(Miss::new_file(path.as_ref())),
            None => self.fit(&mut candidate.entry, action),
        })
    }

    pub(crate) fn fit(&self, entry: &mut Entry, action: &Action) -> Result<(), Miss> {
        entry.fit(action, |variable| self.searcher(action, variable))
    }

    /// The error says why the newest result does not fit, if there is one.
    pub(crate) fn find<T: Serialize + DeserializeOwned>(
        &self,
        action: &Action,
        name: Digest,
        stat_cache: &mut StatCache,
        fit: Fit<T>,
    ) -> Result<Candidate<T>, Option<Miss>> {
        self.find_here(action, name, stat_cache, fit)
            .or_else(|miss| self.adopt(action, name, stat_cache, fit).ok_or(miss))
    }

    /// Tries this checkout's results first. One of another's is kept again as this one's.
    fn find_here<T: Serialize + DeserializeOwned>(
        &self,
        action: &Action,
        name: Digest,
        stat_cache: &mut StatCache,
        fit: Fit<T>,
    ) -> Result<Candidate<T>, Option<Miss>> {
        let manifest = self.store.read_bytes(Kind::Manifest, name).ok_or(None)?;
        let (mut first_miss, mut foreign, folders) = (None, Vec::new(), folders_of(action));
        for (index, record) in records(&manifest).enumerate() {
            let Some(mut candidate) = unseal::<Candidate<T>>(record, name) else {
                first_miss.get_or_insert(Miss::plain(Miss::LOST));
                continue;
            };
            if candidate.folders != folders {
                foreign.push(candidate);
                continue;
            }
            match self.check(action, &mut candidate, stat_cache, fit) {
                Ok(renewed) => {
                    if renewed || index > foreign.len() {
                        let others = records(&manifest).filter(|&other| other != record);
                        self.write_manifest(name, &candidate, others);
                    }
                    return Ok(candidate);
                }
                Err(miss) => _ = first_miss.get_or_insert(miss),
            }
        }
        for mut candidate in foreign {
            match self.check(action, &mut candidate, stat_cache, fit) {
                Ok(_) => {
                    self.add(name, &candidate);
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
        fit: Fit<T>,
    ) -> Result<bool, Miss> {
        self.check_surroundings(action, candidate)?;
        fit(candidate)?;
        let (list, cwd, files) = (&mut candidate.dependencies, &self.cwd, &self.files);
        let (there, here) = (&candidate.folders, folders_of(action));
        if there.slots() != here.slots() {
            Err(Miss::plain("working folder changed"))
        } else if candidate.is_from_team || *there != here {
            dependencies::check_foreign(list, [there, &here], cwd, files, stat_cache)?;
            candidate.folders = here;
            Ok(true)
        } else {
            dependencies::check(list, cwd, files, stat_cache)
        }
    }

    fn check_surroundings<T>(&self, action: &Action, candidate: &Candidate<T>) -> Result<(), Miss> {
        let variables = self.variables.values(&candidate.scope, action);
        if let Some(name) = difference(&candidate.variables, &variables) {
            Err(Miss::changed("environment changed", name.display()))
        } else if candidate.unwatched && Watching::here() != Watching::Refused {
            Err(Miss::plain("last result was made unwatched"))
        } else if candidate.place.is_some_and(|place| place != self.place(action)) {
            Err(Miss::plain("working folder changed"))
        } else if candidate.cpu.is_some_and(|cpu| cpu != self.cpu()) {
            Err(Miss::plain("processor changed"))
        } else {
            Ok(())
        }
    }

    pub(super) fn add(&self, name: Digest, candidate: &Candidate<impl Serialize>) {
        let manifest = self.store.read_bytes(Kind::Manifest, name).unwrap_or_default();
        let intact = records(&manifest).filter(|record| is_intact(record, name));
        self.write_manifest(name, candidate, intact);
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
