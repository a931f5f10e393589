//! Objects on the team's server: their names, their checks, and how many bytes they took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use warpcc_action::Digest;

use crate::backend::Remote;
use crate::disk::FORMAT;

#[derive(Clone, Copy)]
pub enum Object {
    Manifest,
    Output,
    Pack,
}

pub struct Link {
    pub remote: Box<dyn Remote>,
    pub downloaded: AtomicU64,
    pub uploaded: AtomicU64,
}

/// Versions of warpcc with different formats can share a server, and never meet.
fn object_name(kind: Object, name: Digest) -> String {
    let ending = match kind {
        Object::Manifest => "manifest",
        Object::Output => "output",
        Object::Pack => "pack",
    };
    format!("{}.{ending}", &*Digest::of(&(FORMAT, name)).hex())
}

impl Link {
    pub fn new(remote: Box<dyn Remote>) -> Self {
        Self { remote, downloaded: 0.into(), uploaded: 0.into() }
    }

    /// `check` gives `None` for an object that is damaged.
    pub fn get<T>(
        &self,
        kind: Object,
        name: Digest,
        limit: u64,
        check: impl FnOnce(Vec<u8>) -> Option<T>,
    ) -> Option<T> {
        let start = Instant::now();
        let bytes = self.remote.get(&object_name(kind, name), limit)?;
        self.downloaded.fetch_add(bytes.len() as u64, Relaxed);
        let wait = start.elapsed();
        let checked = check(bytes);
        if checked.is_none() {
            self.remote.note_damage(wait);
        }
        checked
    }

    pub fn put(&self, kind: Object, name: Digest, bytes: Vec<u8>) -> bool {
        let size = bytes.len() as u64;
        let is_stored = self.remote.put(&object_name(kind, name), bytes);
        self.uploaded.fetch_add(if is_stored { size } else { 0 }, Relaxed);
        is_stored
    }
}
