//! The chain of steps that the end of a build waited for.

use warpcc_history::{Compile, Step};

/// The index of a compile, and of a step in it.
pub type Place = (usize, usize);

/// Within a compile it follows the input that was ready last. The build tool's own graph is unseen,
/// so a compile is taken to have waited for the last one that ended before it began.
pub fn of(compiles: &[Compile]) -> Vec<Place> {
    let mut by_end: Vec<_> = (0..compiles.len()).collect();
    by_end.sort_by_key(|&index| compiles[index].end());
    let mut path = Vec::new();
    while let Some(index) = by_end.pop() {
        let Compile { steps, start, .. } = &compiles[index];
        let end = |step: &Step| step.start + if step.ran() { step.time } else { 0 };
        let mut next = (0..steps.len()).max_by_key(|&at| end(&steps[at]));
        while let Some(at) = next {
            path.extend(steps[at].ran().then_some((index, at)));
            next = steps[at].after.iter().copied().max_by_key(|&at| end(&steps[at]));
        }
        by_end.truncate(by_end.partition_point(|&other| compiles[other].end() <= *start));
    }
    path.reverse();
    path
}
