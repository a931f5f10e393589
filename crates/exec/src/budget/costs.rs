//! What actions took last time, in a table of fixed size where a newcomer replaces its neighbour.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use warpcc_action::{Action, ActionResult, Digest, Program};

use super::{shared_file, words};
use crate::Settings;

const ROWS: u64 = 1 << 17;
const ROW: usize = 24;
const MILLISECONDS_PER_WEIGHT: u64 = 100;
const UNKNOWN_COMMAND_MEMORY: u64 = 1 << 30;
/// A builtin's memory is not measured.
const BUILTIN_MEMORY: u64 = 64 << 20;

pub struct Costs {
    table: File,
    cwd: PathBuf,
}

#[derive(Clone, Copy)]
struct Cost {
    milliseconds: u64,
    memory: u64,
}

impl Costs {
    pub fn open(settings: &Settings) -> io::Result<Self> {
        Ok(Self { table: shared_file(settings, "costs-1")?, cwd: settings.cwd.clone() })
    }

    /// Stays the same from build to build, whatever is edited.
    fn identity(&self, action: &Action) -> Digest {
        Digest::of(&(self.cwd.as_os_str(), &action.subject, &action.stage, &action.variant))
    }

    pub fn milliseconds(&self, action: &Action) -> u64 {
        let guess = u64::from(action.weight) * MILLISECONDS_PER_WEIGHT;
        self.read(self.identity(action)).map_or(guess, |cost| cost.milliseconds)
    }

    /// Never zero.
    pub fn memory(&self, action: &Action) -> u64 {
        if matches!(action.program, Program::Builtin(_)) {
            return BUILTIN_MEMORY;
        }
        let cost =
            self.read(self.identity(action)).or_else(|| self.read(Digest::of(&action.stage)));
        cost.map_or(UNKNOWN_COMMAND_MEMORY, |cost| cost.memory + cost.memory / 16 + 1)
    }

    pub fn remember(&self, action: &Action, result: &ActionResult) {
        let time = result.run_time();
        let cost = Cost { milliseconds: time.as_millis() as u64, memory: result.peak_memory };
        self.write(self.identity(action), cost);
        // A new action is taken to be as large as the largest of its stage's recent ones.
        let stage = Digest::of(&action.stage);
        let faded = self.read(stage).map_or(0, |stage| stage.memory - stage.memory / 16);
        self.write(stage, Cost { memory: cost.memory.max(faded), ..cost });
    }

    fn read(&self, name: Digest) -> Option<Cost> {
        let mut row = [0; ROW];
        self.table.read_exact_at(&mut row, offset(name)).ok()?;
        let [check, milliseconds, memory] = words(&row);
        let cost = Cost { milliseconds, memory };
        (check == cost.check(name)).then_some(cost)
    }

    fn write(&self, name: Digest, cost: Cost) {
        let row = [cost.check(name), cost.milliseconds, cost.memory].map(u64::to_le_bytes);
        let _ = self.table.write_at(row.as_flattened(), offset(name));
    }
}

impl Cost {
    /// Tells this action's row from a neighbour's, and from one that is half written.
    fn check(self, name: Digest) -> u64 {
        Digest::of(&(name, self.milliseconds, self.memory)).short()
    }
}

fn offset(name: Digest) -> u64 {
    name.short() % ROWS * ROW as u64
}
