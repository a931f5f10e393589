//! The cores and memory that all of a user's processes share.
//!
//! One file lists every action that runs and, for each process, the action that it waits to run. A line
//! counts for as long as its process holds the line's lock, or without locks, lives. Waiting actions
//! are served in turn, and room is kept for them, so small actions cannot starve a large one.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use super::confinement::Confinement;
use super::{ALONE, Budget, Share, shared_file, words};
use crate::Settings;
use crate::sys::locks::{FileLock, RangeLock};
use crate::sys::notifier::Notifier;
use crate::sys::owner::Owner;
use crate::sys::procfs;

const LINE_WORDS: usize = 21;
const LINE: usize = 8 * LINE_WORDS;
/// How long to wait before looking into who is in the way.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct MachineBudget {
    cores: usize,
    /// For all actions, and for those of this process's control group.
    memory: u64,
    group_memory: u64,
    confinement: Confinement,
    file: File,
    has_range_locks: bool,
    notifier: Arc<Notifier>,
    own: BTreeSet<usize>,
    waiting: Option<Waiting>,
    listening: Arc<AtomicBool>,
}

struct Waiting {
    index: usize,
    ticket: u64,
    looked: Instant,
    suspended: Vec<i32>,
}

struct Line {
    index: usize,
    /// Zero for an action that runs.
    ticket: u64,
    memory: u64,
    owner: Owner,
    confinement: Confinement,
}

impl MachineBudget {
    pub fn open(settings: &Settings, cores: usize) -> io::Result<Self> {
        let file = shared_file(settings, "shares-2")?;
        let machine = procfs::machine_memory();
        let limit = procfs::group_memory().filter(|&(limit, _)| limit < machine);
        let (limit, group) = limit.unwrap_or((machine, 0));
        // The rest is for the system, the file cache and actions that outgrow their estimate.
        let usable = |memory: u64| settings.memory.unwrap_or(memory / 5 * 4);
        Ok(Self {
            cores,
            memory: usable(machine),
            group_memory: usable(limit),
            confinement: Confinement::of_this_process(group),
            has_range_locks: RangeLock::exists_in(&file),
            notifier: Arc::new(Notifier::new(&file)?),
            file,
            own: BTreeSet::new(),
            waiting: None,
            listening: Arc::default(),
        })
    }

    /// Stops at the first line that leaves no room, so that a long queue costs no more than a short one.
    fn fits(&self, memory: u64, ahead: &[Line], waiting: &mut Waiting) -> bool {
        let is_impatient = waiting.looked.elapsed() > PATIENCE;
        if is_impatient {
            (waiting.looked, waiting.suspended) = (Instant::now(), Vec::new());
            if self.own.len() == 1 && self.runs_inside(ahead) {
                return true;
            }
        }
        let (mut load, mut total, mut in_group) = (0.0, memory, memory);
        let (mut any_active, mut any_in_group) = (false, false);
        for (line, pid) in ahead.iter().filter_map(|line| Some((line, self.holder(line)?))) {
            if is_impatient && procfs::is_stopped(pid) {
                waiting.suspended.push(pid);
            }
            // A suspended build keeps the memory that it has, but no core and no place in the queue.
            let is_active = !waiting.suspended.contains(&pid);
            let is_in_group = line.confinement.group == self.confinement.group;
            if is_active {
                load += self.confinement.load_from(&line.confinement);
                (any_active, any_in_group) = (true, any_in_group || is_in_group);
            }
            if is_active || line.ticket == 0 {
                total = total.saturating_add(line.memory);
                in_group = in_group.saturating_add(if is_in_group { line.memory } else { 0 });
            }
            // Fractions that make a whole may add up to a little less.
            if load + 1e-6 >= self.cores as f64
                || (any_active && (total > self.memory || total == ALONE))
                || (any_in_group && in_group > self.group_memory)
            {
                return false;
            }
        }
        true
    }

    /// An action that cleared its environment and then started this process would wait for ever.
    fn runs_inside(&self, lines: &[Line]) -> bool {
        let ancestors = procfs::ancestors();
        let running = lines.iter().filter(|line| line.ticket == 0);
        running.filter_map(|line| self.holder(line)).any(|pid| ancestors.contains(&pid))
    }

    /// By another process.
    pub fn is_in_use(&self) -> bool {
        let _lock = FileLock::take(&self.file);
        let is_other = |pid| pid as u32 != std::process::id();
        self.lines().iter().any(|line| self.holder(line).is_some_and(is_other))
    }

    fn lock_line(&self, lines: &[Line]) -> usize {
        let mut free = (1..).filter(|&index| {
            !self.own.contains(&index) && lines.iter().all(|line| line.index != index)
        });
        free.find(|&index| RangeLock(index as u64).take(&self.file).unwrap_or(true))
            .unwrap_or_default()
    }

    /// The lines in use, some perhaps by dead processes. The notifier stands in the place of line 0.
    fn lines(&self) -> Vec<Line> {
        let mut bytes =
            vec![0; self.file.metadata().map_or(0, |file| file.len().min(1 << 23)) as usize];
        let _ = self.file.read_at(&mut bytes, 0);
        let lines = bytes.chunks_exact(LINE).map(words::<LINE_WORDS>).enumerate().skip(1);
        let lines = lines.map(|(index, [ticket, memory, table, pid, group, cores @ ..])| {
            let (owner, confinement) =
                (Owner { table, pid: pid as i32 }, Confinement { group, cores });
            Line { index, ticket, memory, owner, confinement }
        });
        lines.filter(|line| line.memory > 0).collect()
    }

    /// `None` if the line's process has died, in which case the line is wiped.
    fn holder(&self, line: &Line) -> Option<i32> {
        let own = self.own.contains(&line.index).then(|| std::process::id() as i32);
        let holder = own.or_else(|| match self.has_range_locks {
            true => RangeLock(line.index as u64).holder(&self.file),
            false => (line.owner.is_alive() == Some(true)).then_some(line.owner.pid),
        });
        if holder.is_none() {
            self.write(line.index, 0, 0);
        }
        holder
    }

    fn write(&self, index: usize, ticket: u64, memory: u64) {
        self.write_for(self.confinement, index, ticket, memory);
    }

    fn write_for(&self, confinement: Confinement, index: usize, ticket: u64, memory: u64) {
        let (owner, Confinement { group, cores }) = (Owner::this_process(), confinement);
        let words = [ticket, memory, owner.table, owner.pid as u64, group].into_iter().chain(cores);
        let line: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        let _ = self.file.write_at(&line, (index * LINE) as u64);
    }
}

impl Budget for MachineBudget {
    fn request(&mut self, memory: u64) -> Option<Share> {
        let lock = FileLock::take(&self.file);
        let mut lines = self.lines();
        let mut waiting = self.waiting.take().unwrap_or_else(|| Waiting {
            index: self.lock_line(&lines),
            ticket: lines.iter().map(|line| line.ticket).max().unwrap_or(0).saturating_add(1),
            looked: Instant::now(),
            suspended: Vec::new(),
        });
        let index = waiting.index;
        lines.retain(|line| line.index != index && line.ticket < waiting.ticket);
        lines.sort_by_key(|line| line.ticket);
        let admitted = self.fits(memory, &lines, &mut waiting);
        self.write(index, if admitted { 0 } else { waiting.ticket }, memory);
        drop(lock);
        self.own.insert(index);
        self.waiting = (!admitted).then_some(waiting);
        admitted.then_some(Share(index))
    }

    fn request_beyond_cores(&mut self, memory: u64) -> Option<Share> {
        let _lock = FileLock::take(&self.file);
        let mut lines = self.lines();
        lines.retain(|line| self.holder(line).is_some());
        let total = lines.iter().fold(memory, |total, line| total.saturating_add(line.memory));
        let is_alone = lines.iter().all(|line| line.ticket == 0 && self.own.contains(&line.index));
        let index = (is_alone && total <= self.group_memory).then(|| self.lock_line(&lines))?;
        self.write(index, 0, memory);
        self.own.insert(index);
        Some(Share(index))
    }

    fn request_idle(&mut self, memory: u64) -> Option<Share> {
        let _lock = FileLock::take(&self.file);
        let mut lines = self.lines();
        lines.retain(|line| self.holder(line).is_some());
        let total = lines.iter().fold(memory, |total, line| total.saturating_add(line.memory));
        let has_room = lines.len() < self.cores && (lines.is_empty() || total <= self.group_memory);
        let is_idle = has_room && lines.iter().all(|line| line.ticket == 0);
        let index = is_idle.then(|| self.lock_line(&lines))?;
        // A line that names no core counts against none.
        self.write_for(
            Confinement { cores: Default::default(), ..self.confinement },
            index,
            0,
            memory,
        );
        self.own.insert(index);
        Some(Share(index))
    }

    fn release(&mut self, Share(index): Share) {
        let lock = FileLock::take(&self.file);
        self.write(index, 0, 0);
        RangeLock(index as u64).leave(&self.file);
        drop(lock);
        self.own.remove(&index);
        self.notifier.notify();
    }

    fn leave_queue(&mut self) {
        if let Some(waiting) = self.waiting.take() {
            self.release(Share(waiting.index));
        }
    }

    fn listen(&self, wake: Box<dyn Fn() + Send>) {
        if self.listening.swap(true, SeqCst) {
            return;
        }
        let (notifier, listening) = (self.notifier.clone(), self.listening.clone());
        let _ = thread::Builder::new().spawn(move || {
            while listening.load(SeqCst) {
                let heard = notifier.count();
                wake();
                if !notifier.wait(heard) {
                    break;
                }
            }
        });
    }
}

impl Drop for MachineBudget {
    fn drop(&mut self) {
        self.leave_queue();
        self.listening.store(false, SeqCst);
    }
}
