//! What an object was last made from, and what had changed by then.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::record::Micros;

/// All that a compile depended on.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub folder: OsString,
    /// The compiler, then its arguments with options files and variables of flags expanded.
    pub command: Vec<OsString>,
    pub variables: BTreeMap<String, Value>,
    /// `None` if they are unknown, as after a failure.
    pub files: Option<BTreeMap<String, FileState>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Value {
    pub hash: u64,
    /// Whether the compile depended on it.
    pub matters: bool,
    /// Kept only if a compiler is known to read it, and it looks like no secret.
    pub text: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileState {
    Contents { hash: u64, size: u64, is_program: bool },
    Link(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    Folder { old: String, new: String },
    Command { old: Vec<String>, new: Vec<String> },
    Variable { name: String, old: Option<Value>, new: Option<Value> },
    File { path: String, old: Option<FileState>, new: Option<FileState> },
}

/// A compile whose inputs were not those of the one before it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    pub start: Micros,
    /// `None` for the first.
    pub changes: Option<Vec<Change>>,
    pub succeeded: bool,
    pub steps: usize,
    /// The label of each step that missed the cache, and the cache's reason.
    pub misses: Vec<(String, String)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trail {
    pub inputs: Inputs,
    pub last: Option<Turn>,
    /// The last turn in which a step ran, if that is not `last`.
    pub last_rebuild: Option<Turn>,
    /// The cache's names for the last two different objects, the newer first.
    pub objects: Vec<Vec<u8>>,
}

impl Trail {
    /// False if the compile was no turn: nothing changed, and nothing ran.
    pub fn advance(&mut self, mut inputs: Inputs, mut turn: Turn, object: Option<Vec<u8>>) -> bool {
        let changes = self.inputs.changes(&inputs);
        let object = object.filter(|object| self.objects.first() != Some(object));
        if changes.is_empty() && turn.misses.is_empty() && object.is_none() {
            return false;
        }
        self.objects.splice(..0, object);
        self.objects.truncate(2);
        turn.changes = self.last.is_some().then_some(changes);
        inputs.files = inputs.files.or(self.inputs.files.take());
        self.inputs = inputs;
        let is_rebuild = |turn: &Turn| !turn.misses.is_empty();
        let earlier = self.last.take().filter(is_rebuild).or(self.last_rebuild.take());
        self.last_rebuild = earlier.filter(|_| !is_rebuild(&turn));
        self.last = Some(turn);
        true
    }
}

impl Inputs {
    fn changes(&self, new: &Self) -> Vec<Change> {
        let text = |word: &OsString| word.to_string_lossy().into_owned();
        let mut changes = Vec::new();
        if self.folder != new.folder {
            changes.push(Change::Folder { old: text(&self.folder), new: text(&new.folder) });
        }
        if self.command != new.command {
            let [old, new] = [self, new].map(|it| it.command.iter().map(text).collect());
            changes.push(Change::Command { old, new });
        }
        let variables = differences(&self.variables, &new.variables).filter(|(_, old, new)| {
            old.iter().chain(new).any(|value| value.matters)
                && old.as_ref().map(|it| it.hash) != new.as_ref().map(|it| it.hash)
        });
        changes.extend(variables.map(|(name, old, new)| Change::Variable { name, old, new }));
        if let (Some(old), Some(new)) = (&self.files, &new.files) {
            changes.extend(differences(old, new).map(|(path, old, new)| Change::File {
                path,
                old,
                new,
            }));
        }
        changes
    }
}

fn differences<T: Clone + PartialEq>(
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
) -> std::vec::IntoIter<(String, Option<T>, Option<T>)> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let differing = names.into_iter().filter(|name| old.get(*name) != new.get(*name));
    let sides =
        differing.map(|name| (name.clone(), old.get(name).cloned(), new.get(name).cloned()));
    sides.collect::<Vec<_>>().into_iter()
}
