//! The kinds of file that the cache keeps, and what it asks of a server that a team shares.

use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Kind {
    /// The results of one key.
    Manifest,
    Output,
    /// The keys that a source's actions had last time.
    History,
    /// A large file's digest, by its stamp.
    Digest,
    /// What a planner wants to know next time.
    Note,
}

/// Objects by name. It may lose or damage any of them, since everything is checked when it is read.
/// It sees to its own faults and time limits: to the cache, a failure is only an absence.
pub trait Remote: Send + Sync {
    fn get(&self, name: &str, limit: u64) -> Option<Vec<u8>>;

    fn put(&self, name: &str, bytes: Vec<u8>) -> bool;

    /// False if a `put` would not be tried.
    fn takes_writes(&self) -> bool;

    /// An object that took this long to get has failed its check.
    fn note_damage(&self, wait: Duration);

    /// Says how long to wait for the last uploads. `wait` returns whether they have all ended.
    fn flush(&self, wait: &dyn Fn(Duration) -> bool);

    /// How many requests have failed.
    fn errors(&self) -> u64;
}
