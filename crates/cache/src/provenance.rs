//! What a compile's results depend on, for telling a person what changed. No look-up uses this.

use std::ffi::OsString;
use std::path::Path;

use warpcc_action::{ActionResult, Digest, encode};

use crate::Cache;
use crate::dependencies::{Dependency, State};
use crate::encoded::Encoded;
use crate::entry::Entry;
use crate::graphs::stand_in;
use crate::manifest::Candidate;
use crate::variables::{Scope, Values};

pub struct Provenance<'a> {
    /// The variables that the results depend on.
    pub variables: Values,
    /// Those of them that a compiler is known to read, as against all that a script might.
    pub known_variables: Values,
    lists: Vec<&'a Encoded>,
    entries: Vec<&'a Entry>,
}

pub enum Used {
    Contents { digest: Digest, size: u64, executable: bool },
    Link(OsString),
}

impl Cache {
    /// Results that the cache does not have add nothing.
    pub fn provenance<'a>(
        &self,
        results: impl Iterator<Item = &'a ActionResult>,
    ) -> Provenance<'a> {
        let (mut scope, mut entries) = (Scope::default(), Vec::new());
        let mut lists: Vec<&Encoded> = Vec::new();
        for kept in results.filter_map(|result| result.kept.as_deref()) {
            let (own, list, own_entries) = if let Some(one) = kept.downcast_ref::<Candidate>() {
                (&one.scope, &one.dependencies, std::slice::from_ref(&one.entry))
            } else if let Some(whole) = kept.downcast_ref::<Candidate<Vec<Entry>>>() {
                (&whole.scope, &whole.dependencies, whole.entry.as_slice())
            } else {
                continue;
            };
            if !lists.iter().any(|known| std::ptr::eq(*known, list)) {
                scope.include(own);
                lists.push(list);
                entries.extend(own_entries);
            }
        }
        // A search path that leads elsewhere is worth telling of.
        scope.paths = entries.iter().any(|entry| !entry.searches.is_empty());
        let variables = self.variables.values(&scope, &stand_in(&[]));
        let known_variables =
            self.variables.values(&Scope { everything: false, ..scope }, &stand_in(&[]));
        Provenance { variables, known_variables, lists, entries }
    }

    /// An output by the name that [`Provenance::output`] gave it, unless it has been evicted.
    pub fn output(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.store.load(&postcard::from_bytes(name).ok()?)?.into_bytes().ok()
    }
}

impl Provenance<'_> {
    /// If it is as before, so is everything else here. It decodes nothing.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(&(&self.variables, &self.lists))
    }

    pub fn files(&self) -> impl Iterator<Item = (OsString, Used)> {
        let lists = self.lists.iter().filter_map(|list| list.decode::<Vec<Dependency>>());
        lists.flatten().filter_map(|Dependency { path, state }| match state {
            State::Contents { digest, stamp, executable, .. } => {
                Some((path, Used::Contents { digest, size: stamp.size, executable }))
            }
            State::Link(target) => Some((path, Used::Link(target))),
            _ => None,
        })
    }

    /// A lasting name for the last version of a work file.
    pub fn output(&self, file: &Path) -> Option<Vec<u8>> {
        let mut outputs = self.entries.iter().flat_map(|entry| &entry.outputs);
        outputs.rfind(|(path, _)| Path::new(path) == file).map(|(_, blob)| encode(blob))
    }
}
