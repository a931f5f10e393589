//! The part of the machine that a process is confined to, as by Slurm, taskset or a container.

use rustix::thread::{CpuSet, sched_getaffinity};

const CORE_WORDS: usize = 16;

#[derive(Clone, Copy)]
pub struct Confinement {
    /// The control group that limits its memory, or zero.
    pub group: u64,
    /// A bit for each core that it may run on.
    pub cores: [u64; CORE_WORDS],
}

impl Confinement {
    pub fn of_this_process(group: u64) -> Self {
        let mut cores = [u64::MAX; CORE_WORDS];
        if let Ok(allowed) = sched_getaffinity(None) {
            let barred =
                (0..CpuSet::MAX_CPU.min(64 * CORE_WORDS)).filter(|&core| !allowed.is_set(core));
            barred.for_each(|core| cores[core / 64] &= !(1 << (core % 64)));
        }
        Self { group, cores }
    }

    /// How much of a core an action of `other`'s takes from this process, if it is as likely to be on
    /// any of its cores.
    pub fn load_from(&self, other: &Self) -> f64 {
        let pairs = self.cores.iter().zip(&other.cores);
        let shared: u32 = pairs.map(|(ours, theirs)| (ours & theirs).count_ones()).sum();
        let theirs: u32 = other.cores.iter().map(|word| word.count_ones()).sum();
        f64::from(shared) / f64::from(theirs.max(1))
    }
}
