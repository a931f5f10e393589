//! One run, from choosing its images to delivering its outputs.

use std::ffi::OsString;

use crate::folder::Folder;
use crate::in_order::InOrder;
use crate::machine;
use crate::names::Names;
use crate::process::{Ending, Follower, Process, Tracee};
use crate::setup::Setup;
use crate::store::Store;
use crate::task::{Access, Arg, Refusal, Result, Summary, Task};
use crate::whole::Whole;

/// [`prepare`](Self::prepare) it, start its program under ptrace with pipes for output,
/// [`follow`](Self::follow) that, and [`finish`](Self::finish). After a refusal at any point no output
/// has been written, and the task is to be run in the ordinary way.
pub struct Attempt<'a> {
    setup: Setup<'a>,
    reading: Reading,
    folder: Folder,
    outcome: Result<Summary>,
}

/// How the program takes in its source.
enum Reading {
    InOrder(InOrder),
    Whole(Whole),
}

impl<'a> Attempt<'a> {
    pub fn prepare(store: &'a Store, task: &'a Task) -> Result<Self> {
        machine::check_support()?;
        let sources = task.args.iter().filter(|it| matches!(it, Arg::Text(_) | Arg::Source(_)));
        let (setup, reading, folder) = match sources.collect::<Vec<_>>()[..] {
            [Arg::Text(file)] => {
                let choose = |is_on| InOrder::choose(store, task, file, Names::new(is_on));
                let (setup, reading) = match choose(task.only_copies_names) {
                    Err(Refusal::UsedName) => choose(false),
                    chosen => chosen,
                }?;
                let folder = Folder::create(task, |file| reading.write(file), Vec::new())?;
                (setup, Reading::InOrder(reading), folder)
            }
            [Arg::Source(file)] => {
                let (setup, reading) = Whole::choose(store, task, file)?;
                let folder = Folder::create(task, |file| reading.write(file), reading.names())?;
                (setup, Reading::Whole(reading), folder)
            }
            _ => return Refusal::passing("it has no single source"),
        };
        let outcome = Refusal::passing("this system does not let warpcc trace it");
        Ok(Self { setup, reading, folder, outcome })
    }

    pub fn args(&self) -> &[OsString] {
        &self.setup.args
    }

    pub fn env(&self) -> &[(OsString, OsString)] {
        &self.setup.env
    }

    /// Runs the process to its end and reaps it. The calling thread must have seized it, and it must
    /// have stopped at its `exec`. `observer` hears of what it depends on, now or when it was saved.
    pub fn follow(&mut self, pid: i32, observer: &mut dyn FnMut(&Access)) -> Ending {
        let (tracee, setup) = (Tracee::new(pid), &self.setup);
        let process = Process::new(Follower::new(&tracee, &self.folder, setup, observer));
        self.outcome = match &mut self.reading {
            Reading::InOrder(reading) => reading.drive(process, setup),
            Reading::Whole(reading) => reading.drive(process, setup),
        };
        tracee.end()
    }

    /// Completes the process's standard output and standard error, and delivers its outputs.
    pub fn finish(self, printed: [&mut Vec<u8>; 2]) -> Result<Summary> {
        let image = match &self.reading {
            Reading::InOrder(reading) => reading.image(),
            Reading::Whole(reading) => reading.image(),
        };
        let mut outcome = self.outcome.clone();
        for (stream, all) in printed.into_iter().enumerate() {
            all.splice(..0, image.iter().flat_map(|it| &it.past.printed[stream]).copied());
            outcome = outcome.and_then(|summary| match self.reading {
                // A message may quote the source, which the process cannot open again.
                Reading::Whole(_) if !all.is_empty() => Refusal::passing("it has messages"),
                _ => self.folder.reveal(all).map(|_| summary),
            });
        }
        let outcome = outcome.and_then(|summary| self.folder.deliver().map(|()| summary));
        let Setup { store, key, source, .. } = &self.setup;
        match (&outcome, image) {
            (Err(Refusal::Damaged | Refusal::Stale(_)), Some(image)) => store.remove(&image.name),
            (Err(refusal @ (Refusal::Lasting(_) | Refusal::UsedName)), _) => {
                store.history(key, |it| it.refusals.push((*source, refusal.clone())))?;
            }
            _ => {}
        }
        outcome
    }
}
