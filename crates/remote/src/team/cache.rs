//! A team cache as a compile uses it: a failure is an absence, with one warning and a rest.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use warpcc_action::Warnings;

use super::action_cache::ActionCache;
use super::buckets;
use super::folder::Folder;
use super::http::{Http, LONGEST_TEXT};
use super::settings::{Mode, TeamSettings};
use super::store::{MARKER, MARKER_TEXT, Store};
use super::web::Web;
use crate::error::{Error, Fault, Result};
use crate::health::{Health, Use};
use crate::runtime;

/// A miss may take this long, which covers a server on another continent.
const FAIR_MISS: Duration = Duration::from_millis(300);
/// The wait for the last uploads may take this long, and this part of the compile's time besides.
const FAIR_FLUSH: Duration = Duration::from_millis(600);
const FLUSH_SHARE: u32 = 10;

pub struct TeamCache {
    settings: TeamSettings,
    state: Option<PathBuf>,
    health: Health,
    /// Opened by the first request.
    store: OnceLock<Result<Box<dyn Store>>>,
    start: Instant,
    errors: AtomicU64,
}

/// How long a request took, or why it failed, in words that may be shown.
pub struct Checkup {
    pub read: std::result::Result<Duration, String>,
    /// `None` if a compile would not try.
    pub write: Option<std::result::Result<Duration, String>>,
    pub is_anonymous: bool,
}

impl TeamCache {
    /// `state` is a folder where this machine's compiles meet. Nothing is opened yet.
    pub fn new(settings: TeamSettings, state: Option<&Path>, warnings: Warnings) -> Self {
        let health = Health::new("team cache", &settings.endpoint, state, warnings);
        let (state, store, start) = (state.map(PathBuf::from), OnceLock::new(), Instant::now());
        Self { settings, state, health, store, start, errors: 0.into() }
    }

    fn open(&self, state: Option<&Path>) -> Result<Box<dyn Store>> {
        let (settings, endpoint) = (&self.settings, &self.settings.endpoint);
        Ok(match endpoint.url.scheme() {
            "file" => Box::new(Folder::open(endpoint, settings.is_read_only())?),
            "grpc" | "grpcs" => Box::new(ActionCache::open(endpoint)?),
            "http" | "https" => {
                let http = Http::new(endpoint, None);
                Box::new(Web::new(http, endpoint.url.as_str(), endpoint.headers.clone()))
            }
            _ => Box::new(runtime::block_on(buckets::open(settings, state))?),
        })
    }

    /// `None` while it rests.
    fn store(&self, purpose: Use) -> Option<&dyn Store> {
        if self.health.is_resting(purpose) {
            return None;
        }
        let start = Instant::now();
        let note = |error: &Error| self.fail(Use::Any, error, start.elapsed());
        let open = || self.open(self.state.as_deref()).inspect_err(note);
        self.store.get_or_init(open).as_deref().ok()
    }

    fn fail(&self, purpose: Use, error: &Error, cost: Duration) {
        self.errors.fetch_add(1, Relaxed);
        if error.fault == Fault::Damaged {
            // Other entries may be sound, and this one is about to be replaced.
            self.health.warn(purpose, error);
            self.health.waste(purpose, cost, FAIR_MISS);
        } else {
            self.health.fail(purpose, error, cost);
        }
    }

    pub fn get(&self, name: &str, limit: u64) -> Option<Vec<u8>> {
        let (store, start) = (self.store(Use::Any)?, Instant::now());
        match store.get(name, limit) {
            Ok(Some(bytes)) => return Some(bytes.into()),
            Ok(None) => self.health.waste(Use::Any, start.elapsed(), FAIR_MISS),
            Err(error) => self.fail(Use::Any, &error, start.elapsed()),
        }
        None
    }

    pub fn put(&self, name: &str, bytes: Vec<u8>) -> bool {
        let store = self.store(Use::Writing).filter(|&store| self.may_write(Some(store)));
        let start = Instant::now();
        let note = |error: &Error| self.fail(Use::Writing, error, start.elapsed());
        store.is_some_and(|store| store.put(name, bytes.into()).inspect_err(note).is_ok())
    }

    fn may_write(&self, store: Option<&dyn Store>) -> bool {
        match self.settings.mode {
            Mode::Unset => !store.is_some_and(Store::is_anonymous),
            mode => mode == Mode::ReadWrite,
        }
    }

    /// False if a `put` would not be tried. It does not wait.
    pub fn takes_writes(&self) -> bool {
        let store = self.store.get().and_then(|store| store.as_deref().ok());
        self.may_write(store) && !self.health.is_resting(Use::Writing)
    }

    /// An object that took this long to get has failed its check.
    pub fn note_damage(&self, wait: Duration) {
        self.fail(Use::Any, &Error::new(Fault::Damaged, "it sent a damaged entry"), wait);
    }

    /// Gives `wait` the time that the last uploads may take. It returns whether they have all ended.
    pub fn flush(&self, wait: &dyn Fn(Duration) -> bool) {
        let (share, start) = (self.start.elapsed() / FLUSH_SHARE, Instant::now());
        if self.health.is_resting(Use::Writing) {
            return;
        }
        if wait(self.settings.endpoint.timeout + share) {
            self.health.waste(Use::Writing, start.elapsed(), FAIR_FLUSH + share);
        } else {
            let error = Error::new(Fault::Slow, "uploads are too slow");
            self.fail(Use::Writing, &error, start.elapsed());
        }
    }

    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    /// Reads and writes the marker, even if the server is resting. If both work, the rest is over.
    pub fn check(&self) -> Checkup {
        let timed = |work: &dyn Fn() -> Result<()>| {
            let start = Instant::now();
            let done = work().map(|()| start.elapsed());
            done.map_err(|error| self.settings.endpoint.redact(&error.message))
        };
        let store = self.open(None);
        let store = store.as_deref().map_err(Error::clone);
        let has_marker = || match store.clone()?.get(MARKER, LONGEST_TEXT)? {
            Some(text) if text != MARKER_TEXT => {
                Err(Error::new(Fault::Damaged, "it sent something else than was stored"))
            }
            text => Ok(text.is_some()),
        };
        let write = || {
            store.clone()?.put(MARKER, MARKER_TEXT.into())?;
            let lost = || Error::new(Fault::Other, "it took an object and did not keep it");
            has_marker()?.then_some(()).ok_or_else(lost)
        };
        // Writing comes first, since it mends a marker that is damaged.
        let write = self.may_write(store.clone().ok()).then(|| timed(&write));
        let read = timed(&|| has_marker().map(drop));
        if read.is_ok() && write.as_ref().is_none_or(|write| write.is_ok()) {
            self.health.forget();
        }
        Checkup { read, write, is_anonymous: store.is_ok_and(Store::is_anonymous) }
    }
}
