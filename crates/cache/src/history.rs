//! The key that each action had last time, so that a miss can say what changed.
//!
//! A source's actions share one file, which a hit reads once and leaves alone.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warpcc_action::{Action, Digest};

use crate::backend::Kind;
use crate::encoded::Encoded;
use crate::key::Key;
use crate::store::Store;

#[derive(Default)]
pub struct History(HashMap<Digest, Page>);

#[derive(Default, Serialize, Deserialize)]
struct Page {
    /// By stage and variant.
    keys: BTreeMap<(String, String), Encoded>,
    #[serde(skip)]
    changed: bool,
}

impl History {
    /// Remembers an action's key, and returns the one from last time.
    pub fn swap(
        &mut self,
        store: &Store,
        cwd: &Path,
        action: &Action,
        key: &Key,
    ) -> Option<Encoded> {
        let name = Digest::of(&(cwd.as_os_str(), &action.subject));
        let read = || store.read(Kind::History, name).unwrap_or_default();
        let page = self.0.entry(name).or_insert_with(read);
        let key = Encoded::of(key);
        let last = page.keys.insert((action.stage.clone(), action.variant.clone()), key.clone());
        page.changed |= last != Some(key);
        last
    }

    pub fn save(&self, store: &Store) {
        for (&name, page) in self.0.iter().filter(|(_, page)| page.changed) {
            store.write(Kind::History, name, page);
        }
    }
}
