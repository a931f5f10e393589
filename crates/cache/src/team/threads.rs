//! Transfers run on threads of their own, so that they overlap each other and the compile.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use warpcc_action::Digest;

const MOST_AT_ONCE: usize = 8;

/// For each name, work that is done once. Whoever comes second waits for the first.
pub struct Memo<T>(Mutex<HashMap<Digest, Arc<OnceLock<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Memo<T> {
    pub fn cell(&self, name: Digest) -> Arc<OnceLock<T>> {
        self.0.lock().unwrap().entry(name).or_default().clone()
    }

    /// `None` if nobody has asked for it.
    pub fn is_done(&self, name: Digest) -> Option<bool> {
        self.0.lock().unwrap().get(&name).map(|cell| cell.get().is_some())
    }
}

/// Nothing waits for it. If the system refuses a thread, the work is done here and now.
pub fn in_background(work: impl Fn() + Send + Sync + 'static) {
    let work = Arc::new(work);
    let own = work.clone();
    if thread::Builder::new().spawn(move || own()).is_err() {
        work();
    }
}

/// Whether `work` succeeds for all of them.
pub fn side_by_side<T: Sync>(items: &[T], work: impl Fn(&T) -> bool + Sync) -> bool {
    let (next, failures) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let worker = || {
        while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
            failures.fetch_add(usize::from(!work(item)), Relaxed);
        }
    };
    thread::scope(|scope| {
        for _ in 1..items.len().min(MOST_AT_ONCE) {
            let _ = thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    failures.into_inner() == 0
}

/// Background work that the process waits for before it ends.
#[derive(Default)]
pub struct Backlog {
    running: Mutex<usize>,
    changed: Condvar,
}

impl Backlog {
    pub fn add(self: &Arc<Self>, work: impl Fn() + Send + Sync + 'static) {
        *self.running.lock().unwrap() += 1;
        let this = self.clone();
        in_background(move || {
            work();
            *this.running.lock().unwrap() -= 1;
            this.changed.notify_all();
        });
    }

    pub fn is_empty(&self) -> bool {
        *self.running.lock().unwrap() == 0
    }

    /// False if some is left after that time.
    pub fn wait(&self, limit: Duration) -> bool {
        let running = self.running.lock().unwrap();
        *self.changed.wait_timeout_while(running, limit, |running| *running > 0).unwrap().0 == 0
    }
}
