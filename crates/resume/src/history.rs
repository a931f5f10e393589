//! What earlier runs of one program, with the same arguments, have shown. It only guides choices:
//! no result depends on it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::image::Name;
use crate::task::{Refusal, Result, Task};

const MOST_REMEMBERED: usize = 8192;

/// A lone file's first edit is quick, and a serial build writes little that is never read.
const MOST_GUESSES: usize = 2;

/// A short form of a [`Name`].
pub type Mark = [u8; 8];

pub fn mark(name: &Name) -> Mark {
    std::array::from_fn(|index| name[index])
}

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    /// The stops that inputs have had, the latest last.
    pub seen: Vec<Mark>,
    /// Images that were saved before anything was known to share them, and have not been used.
    pub guesses: Vec<Mark>,
    /// Stops by which the program has opened its other inputs.
    pub past_inputs: Vec<Mark>,
    /// Each for a source or a stop.
    pub refusals: Vec<(Mark, Refusal)>,
}

impl History {
    /// `file` stays locked until it is closed.
    pub fn update<T>(mut file: File, change: impl FnOnce(&mut Self) -> T) -> io::Result<T> {
        file.lock()?;
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let mut history: Self = postcard::from_bytes(&old).unwrap_or_default();
        let result = change(&mut history);
        keep_latest(&mut history.seen);
        keep_latest(&mut history.guesses);
        keep_latest(&mut history.past_inputs);
        keep_latest(&mut history.refusals);
        file.write_all_at(&postcard::to_stdvec(&history).map_err(io::Error::other)?, 0)?;
        Ok(result)
    }

    /// Returns the index of the last that had been seen before.
    pub fn note_seen(&mut self, marks: &[Mark]) -> Option<usize> {
        let seen: HashSet<Mark> = self.seen.iter().copied().collect();
        self.seen.extend(marks.iter().filter(|mark| !seen.contains(*mark)));
        marks.iter().rposition(|mark| seen.contains(mark))
    }

    pub fn may_guess(&self, task: &Task) -> bool {
        self.guesses.len() < MOST_GUESSES && (task.may_guess)()
    }

    pub fn check_refusals(&self, is_ours: impl Fn(&Mark) -> bool) -> Result<()> {
        let found = self.refusals.iter().find(|(mark, _)| is_ours(mark));
        found.map_or(Ok(()), |(_, refusal)| Err(refusal.clone()))
    }
}

fn keep_latest<T>(list: &mut Vec<T>) {
    list.drain(..list.len().saturating_sub(MOST_REMEMBERED));
}
