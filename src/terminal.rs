//! A compile's output: the tools' messages, in colour on a terminal, and a line of progress.

use std::cell::Cell;
use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use warpcc_driver::{Console, Environment, Error, Result};

use crate::console;

/// A compile that ends sooner than this shows no progress.
const QUIET_TIME: Duration = Duration::from_secs(1);
const CLEAR_LINE: &str = "\r\x1b[K";
const SEVERITIES: [&str; 5] = ["warning", "error", "fatal error", "remark", "catastrophic error"];

pub struct Terminal {
    colour: bool,
    shows_progress: bool,
    progress_is_shown: Cell<bool>,
    start: Instant,
}

impl Terminal {
    pub fn new(environment: &Environment) -> Self {
        // make leaves its jobs on the terminal, where their status lines would fight.
        let under_make = environment.var("MAKELEVEL").is_some();
        let is_dumb = environment.var("TERM").is_none_or(|name| name == "dumb");
        Self {
            colour: stderr().is_terminal() && AutoStream::choice(&stderr()) != ColorChoice::Never,
            shows_progress: stderr().is_terminal() && !under_make && !is_dumb,
            progress_is_shown: Cell::new(false),
            start: Instant::now(),
        }
    }
}

impl Console for Terminal {
    fn stdout(&self, bytes: &[u8]) -> Result<()> {
        match stdout().write_all(bytes).and_then(|()| stdout().flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(Error::new(format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn diagnostics(&self, bytes: &[u8], colour: bool) {
        let painted: Vec<u8>;
        let mut bytes = bytes;
        if colour && self.colour && !bytes.contains(&0x1b) {
            painted = bytes.split_inclusive(|byte| *byte == b'\n').flat_map(paint).collect();
            bytes = &painted;
        }
        let _ = stderr().write_all(bytes);
    }

    fn error(&self, error: &Error) {
        console::error(error);
    }

    fn warning(&self, warning: &Error) {
        console::warning(warning);
    }

    fn note(&self, message: &str) {
        console::note(message);
    }

    fn hint(&self, hint: &str) {
        console::note(&format!("hint: {hint}"));
    }

    fn progress(&self, running: &[String], done: usize, total: usize) {
        let show = self.shows_progress && done < total && self.start.elapsed() >= QUIET_TIME;
        if show {
            let doing =
                if running.is_empty() { "waiting for a core".into() } else { running.join(", ") };
            let line = format!("[{done}/{total}] {}s {doing}", self.start.elapsed().as_secs());
            let columns = rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| size.ws_col);
            let width = if columns == 0 { 79 } else { usize::from(columns) - 1 };
            let _ = write!(stderr(), "{CLEAR_LINE}{line:.width$}");
        } else if self.progress_is_shown.get() {
            let _ = write!(stderr(), "{CLEAR_LINE}");
        }
        self.progress_is_shown.set(show);
    }
}

/// The tools write to pipes and so use no colour. Adding it here keeps it out of the cache's keys.
fn paint(line: &[u8]) -> Vec<u8> {
    let Ok(whole) = str::from_utf8(line) else { return line.to_vec() };
    let text = whole.trim_end_matches('\n');
    let ending = &whole[text.len()..];
    let is_caret = text.contains('^') && text.chars().all(|c| " |~^".contains(c));
    let painted = match severity(text).filter(|_| !text.starts_with(' ')) {
        Some(found) => {
            let (place, severity, message) =
                (&text[..found.start], &text[found.clone()], &text[found.end..]);
            let colour = if severity.ends_with("error") { 31 } else { 35 };
            format!("\x1b[1m{place}\x1b[{colour}m{severity}\x1b[39m{message}\x1b[0m{ending}")
        }
        None if is_caret => format!("\x1b[1;32m{text}\x1b[0m{ending}"),
        None => return line.to_vec(),
    };
    painted.into()
}

/// Where the severity stands in `a.cu:1:2: warning: x`, `a.cu(1): warning #177-D: x` or `ptxas error : x`.
fn severity(line: &str) -> Option<std::ops::Range<usize>> {
    let find = |name: &str| {
        line.match_indices(name).map(|(start, _)| start..start + name.len()).find(|found| {
            let (before, after) = (&line[..found.start], &line[found.end..]);
            let follows_place = before.ends_with(": ")
                || before.ends_with("; ")
                || !before.trim_end().contains(' ');
            follows_place && (after.trim_start().starts_with(':') || after.starts_with(" #"))
        })
    };
    SEVERITIES.iter().filter_map(|name| find(name)).min_by_key(|found| found.start)
}
