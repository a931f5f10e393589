//! What this machine's compiles tell each other of a server, so that one that fails costs a build
//! one wait and one warning. It is a line of numbers in a file, which a healthy server does not have.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use warpcc_action::{Digest, Warning, Warnings};

use crate::endpoint::Endpoint;
use crate::error::{Error, Fault};

/// A server is left alone for this many times as long as its failure took, and longer if it goes on.
const REST_FACTOR: u64 = 50;
const SHORTEST_REST: u64 = 1_000;
const LONGEST_REST: u64 = 600_000;
/// A failure that comes later than this after the last one is news again.
const MEMORY: u64 = 1_800_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Any,
    /// A server that refuses these can still be read.
    Writing,
}

/// In milliseconds; moments count from 1970.
#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    last_failure: u64,
    rests: u64,
    any_from: u64,
    writing_from: u64,
    wasted: u64,
}

pub struct Health {
    endpoint: Endpoint,
    role: &'static str,
    file: Option<PathBuf>,
    /// Stands in where there is no file.
    own: Mutex<State>,
    warnings: Warnings,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
}

impl Health {
    /// `role` is what warnings call the server: `team cache`. `folder` is this user's alone.
    pub fn new(
        role: &'static str,
        endpoint: &Endpoint,
        folder: Option<&Path>,
        warnings: Warnings,
    ) -> Self {
        let server = Digest::of(&(role, endpoint.url.as_str())).short();
        let name = format!("server-{server:016x}-{:02x}", endpoint.credentials_mark());
        let file = folder.map(|folder| folder.join(name));
        Self { endpoint: endpoint.clone(), role, file, own: Mutex::default(), warnings }
    }

    /// Whether it has failed too lately to be tried again.
    pub fn is_resting(&self, purpose: Use) -> bool {
        let state = self.read();
        let is_ahead = |moment: u64| (1..=LONGEST_REST).contains(&moment.saturating_sub(now()));
        is_ahead(state.any_from) || (purpose == Use::Writing && is_ahead(state.writing_from))
    }

    /// Has the server left alone for a while, after a failure that took `cost`.
    pub fn fail(&self, purpose: Use, error: &Error, cost: Duration) {
        self.warn(purpose, error);
        self.change(|state| {
            let from = match purpose {
                Use::Any => &mut state.any_from,
                Use::Writing => &mut state.writing_from,
            };
            let rest = (cost.as_millis() as u64 * REST_FACTOR) << state.rests.min(2);
            state.rests += u64::from(*from < now());
            *from = (now() + rest.clamp(SHORTEST_REST, LONGEST_REST)).max(*from);
            state.wasted = 0;
        });
    }

    /// Tells of a failure, as [`Self::warn_once`] does.
    pub fn warn(&self, purpose: Use, error: &Error) {
        let verb = if purpose == Use::Writing { "write to" } else { "use" };
        let (role, server) = (self.role, &self.endpoint);
        let message =
            format!("cannot {verb} the {role} at {server}: {}", server.redact(&error.message));
        let hint = "the build goes on without it; `warpcc doctor` tests it";
        self.warn_once(Warning { message, hints: vec![hint.into()] });
    }

    /// Gives a warning, unless a compile has lately given one about this server in this role.
    pub fn warn_once(&self, warning: Warning) {
        let is_news = self.change(|state| {
            let is_news = now().abs_diff(state.last_failure) > MEMORY;
            (state.last_failure, state.rests) = (now(), if is_news { 0 } else { state.rests });
            is_news
        });
        if is_news {
            self.warnings.add(warning);
        }
    }

    /// Counts a wait that gained nothing. A server whose waits run over their `allowance` by the
    /// timeout in all has failed, though it answers every request.
    pub fn waste(&self, purpose: Use, wait: Duration, allowance: Duration) {
        if wait <= allowance && self.read().wasted == 0 {
            return;
        }
        let wasted = self.change(|state| {
            state.wasted = (state.wasted.saturating_add(wait.as_millis() as u64))
                .saturating_sub(allowance.as_millis() as u64);
            Duration::from_millis(state.wasted)
        });
        if wasted > self.endpoint.timeout {
            let message = format!("it is too slow, with a wait of {:.1} s", wait.as_secs_f64());
            self.fail(purpose, &Error::new(Fault::Slow, message), self.endpoint.timeout);
        }
    }

    /// The server has been seen to work.
    pub fn forget(&self) {
        *self.own.lock().unwrap() = State::default();
        self.file.iter().for_each(|file| _ = fs::remove_file(file));
    }

    fn read(&self) -> State {
        let file = self.file.as_ref().and_then(|file| File::open(file).ok());
        file.and_then(|file| State::read(&file)).unwrap_or_else(|| *self.own.lock().unwrap())
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut own = self.own.lock().unwrap();
        let mut options = File::options();
        options.read(true).write(true).create(true);
        let file = self.file.as_ref().and_then(|file| options.open(file).ok());
        if let Some(file) = &file {
            // Its holder may have been suspended.
            let is_busy = |_: &u32| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
            (0..200).take_while(is_busy).for_each(|_| std::thread::sleep(Duration::from_millis(5)));
            *own = State::read(file).unwrap_or(*own);
        }
        let result = change(&mut own);
        if let Some(file) = file {
            let State { last_failure, rests, any_from, writing_from, wasted } = *own;
            let line = format!("{last_failure} {rests} {any_from} {writing_from} {wasted}");
            let _ = (file.write_all_at(format!("{line:<110}\n").as_bytes(), 0), file.unlock());
        }
        result
    }
}

impl State {
    fn read(mut file: &File) -> Option<Self> {
        let mut text = String::new();
        file.read_to_string(&mut text).ok()?;
        let numbers: Vec<u64> = text.split_whitespace().map_while(|it| it.parse().ok()).collect();
        let [last_failure, rests, any_from, writing_from, wasted] = numbers.try_into().ok()?;
        Some(Self { last_failure, rests, any_from, writing_from, wasted })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compiles_share_one_rest_and_one_warning() {
        let (folder, warnings) = (tempfile::tempdir().unwrap(), Warnings::default());
        let endpoint = Endpoint::at("http://host".parse().unwrap(), &Default::default()).unwrap();
        let [one, other] = [(); 2]
            .map(|()| Health::new("cache", &endpoint, Some(folder.path()), warnings.clone()));
        let second = Duration::from_secs(1);
        one.fail(Use::Writing, &Error::new(Fault::Full, "full"), second);
        assert!(other.is_resting(Use::Writing) && !other.is_resting(Use::Any));
        for (wait, is_too_slow) in [(3, false), (0, false), (3, false), (2, true)] {
            other.waste(Use::Any, wait * second, second);
            assert_eq!(one.is_resting(Use::Any), is_too_slow);
        }
        let said: Vec<_> = warnings.take().into_iter().map(|it| it.message).collect();
        assert_eq!(said, ["cannot write to the cache at http://host: full"]);
    }
}
