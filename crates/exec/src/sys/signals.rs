//! Holds back the signals that end a build until there is nothing left to clean up.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::{mem, ptr};

use warpcc_action::Error;

#[rustfmt::skip]
const REQUESTS: [i32; 13] = [
    libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM,
    libc::SIGVTALRM, libc::SIGPROF, libc::SIGXCPU, libc::SIGIO, libc::SIGPWR, libc::SIGSTKFLT,
];
/// Held only once, since a real fault comes again as soon as the handler returns.
const FAULTS: [i32; 5] = [libc::SIGABRT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

static CAUGHT: AtomicI32 = AtomicI32::new(0);
static REPORTED: AtomicBool = AtomicBool::new(false);
static HOLDS: Mutex<Holds> = Mutex::new(Holds { count: 0, replaced: Vec::new() });

struct Holds {
    count: usize,
    replaced: Vec<(i32, libc::sigaction)>,
}

/// While one of these lives, a signal that would end the process only makes [`check`] fail.
pub struct Hold(());

extern "C" fn note(signal: i32) {
    CAUGHT.store(signal, SeqCst);
}

pub fn check() -> Result<(), Error> {
    match CAUGHT.load(SeqCst) {
        0 => Ok(()),
        signal => {
            REPORTED.store(true, SeqCst);
            Err(Error::Interrupted(signal))
        }
    }
}

impl Hold {
    pub fn new() -> Self {
        let mut holds = HOLDS.lock().unwrap();
        if holds.count == 0 {
            let requests = REQUESTS.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
            let requests = requests.filter_map(|signal| catch(signal, note, 0));
            let faults = FAULTS.map(|signal| catch(signal, note, libc::SA_RESETHAND));
            holds.replaced = requests.chain(faults.into_iter().flatten()).collect();
        }
        holds.count += 1;
        Self(())
    }
}

/// Makes a write past `ulimit -f` fail, where it would end the process. Children do not inherit this.
pub fn survive_size_limit() {
    extern "C" fn do_nothing(_: i32) {}
    catch(libc::SIGXFSZ, do_nothing, 0);
}

fn catch(signal: i32, handler: extern "C" fn(i32), flags: i32) -> Option<(i32, libc::sigaction)> {
    // SAFETY: zeroes are a valid `sigaction`, and a handler at most stores to an atomic.
    unsafe {
        let mut old: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut old);
        // Under nohup the signal is meant to be ignored, and a profiler has its own handler.
        if old.sa_sigaction != libc::SIG_DFL {
            return None;
        }
        let mut new: libc::sigaction = mem::zeroed();
        new.sa_sigaction = handler as usize;
        new.sa_flags = libc::SA_RESTART | flags;
        libc::sigaction(signal, &new, ptr::null_mut());
        Some((signal, old))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut holds = HOLDS.lock().unwrap();
        holds.count -= 1;
        if holds.count > 0 {
            return;
        }
        for (signal, old) in holds.replaced.drain(..) {
            // SAFETY: puts back the action that `catch` found.
            unsafe { libc::sigaction(signal, &old, ptr::null_mut()) };
        }
        let (signal, reported) = (CAUGHT.swap(0, SeqCst), REPORTED.swap(false, SeqCst));
        if signal != 0 && !reported {
            // SAFETY: delivers the signal that was held back.
            unsafe { libc::raise(signal) };
        }
    }
}
