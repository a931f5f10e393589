//! Which headers a compile uses depends on the notes of its machine. So the choices go to the team
//! with its result, and a teammate with other notes can ask for the same plan.

use super::candidate::Candidate;
use crate::context::Memory;
use crate::lower::lower;
use crate::model::Plan;

pub fn share(candidates: &[Candidate], memory: &dyn Memory) {
    let choices: Vec<_> = candidates.iter().map(|candidate| candidate.choice).collect();
    postcard::to_stdvec(&choices).iter().for_each(|choices| memory.set_choices(choices));
}

/// A plan whose results the team has. A compile that shared no choices used no header.
pub fn recall(
    candidates: &mut [Candidate],
    memory: &dyn Memory,
    rewrite: impl Fn(&mut [Candidate]) -> Plan,
) -> Option<Plan> {
    memory.team_choices().iter().find_map(|choices| {
        let choices: Vec<Option<usize>> = postcard::from_bytes(choices).unwrap_or_default();
        for (index, candidate) in candidates.iter_mut().enumerate() {
            let choice = choices.get(index).copied().flatten();
            candidate.choice = choice.filter(|&cut| cut < candidate.start.cuts.all.len());
        }
        let mut plan = rewrite(candidates);
        plan.recalled = Some(memory.recall(&lower(&plan))?);
        candidates.iter().for_each(|it| it.chooser(memory).remember(it.choice));
        share(candidates, memory);
        Some(plan)
    })
}
