//! Finds the suspects that a failure depends on, given a way to try any set of them.

use std::collections::BTreeSet;

use warpcc_base::Result;

pub type Set = BTreeSet<usize>;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Finding {
    /// Sets that fail when all of their members are bad, and not with one fewer.
    pub groups: Vec<Set>,
    /// Enough of their members that making these good ends the failure, with none to spare.
    pub fix: Set,
}

/// `fails` tries a build in which the given suspects are bad. All of them together must fail, and
/// none must pass. Each culprit takes a binary search.
pub fn search(count: usize, fails: &mut dyn FnMut(&Set) -> Result<bool>) -> Result<Finding> {
    let all_but =
        |fix: &Set| -> Set { (0..count).filter(|suspect| !fix.contains(suspect)).collect() };
    let mut finding = Finding::default();
    while fails(&all_but(&finding.fix))? {
        let group = failing_group(all_but(&finding.fix).into_iter().collect(), fails)?;
        finding.fix.extend(group.first());
        finding.groups.push(group);
    }
    // A member of a later group may also break up an earlier one.
    for suspect in finding.fix.clone() {
        let mut fewer = finding.fix.clone();
        fewer.remove(&suspect);
        if finding.groups.iter().all(|group| !group.is_disjoint(&fewer))
            && !fails(&all_but(&fewer))?
        {
            finding.fix = fewer;
        }
    }
    Ok(finding)
}

/// The shortest failing run of candidates ends in a culprit. The rest of its group lies before it.
fn failing_group(
    mut candidates: Vec<usize>,
    fails: &mut dyn FnMut(&Set) -> Result<bool>,
) -> Result<Set> {
    let mut group = Set::new();
    while !candidates.is_empty() && (group.is_empty() || !fails(&group)?) {
        let (mut passing, mut failing) = (0, candidates.len());
        while failing - passing > 1 {
            let middle = passing.midpoint(failing);
            let trial = group.iter().chain(&candidates[..middle]).copied().collect();
            *if fails(&trial)? { &mut failing } else { &mut passing } = middle;
        }
        group.insert(candidates[passing]);
        candidates.truncate(passing);
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Also returns how many different sets were tried.
    fn find(count: usize, causes: &[Set]) -> (Finding, usize) {
        let mut tried = BTreeSet::new();
        let finding = search(count, &mut |bad| {
            tried.insert(bad.clone());
            Ok(causes.iter().any(|cause| cause.is_subset(bad)))
        });
        (finding.unwrap(), tried.len())
    }

    #[test]
    fn one_culprit_takes_a_logarithmic_number_of_builds() {
        for culprit in [0, 1, 511, 700, 1023] {
            let (finding, builds) = find(1024, &[[culprit].into()]);
            assert_eq!(finding, Finding { groups: vec![[culprit].into()], fix: [culprit].into() });
            assert!(builds <= 10 + 3, "{builds}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_fix_works_and_has_none_to_spare(causes in prop::collection::vec(prop::collection::btree_set(0..12usize, 1..4), 1..4)) {
            let (finding, _) = find(12, &causes);
            let cures = |fix: &Set| causes.iter().all(|cause| !cause.is_disjoint(fix));
            prop_assert!(cures(&finding.fix));
            for &suspect in &finding.fix {
                prop_assert!(!cures(&(&finding.fix - &Set::from([suspect]))));
            }
            prop_assert!(finding.groups.iter().all(|group| causes.contains(group)));
        }
    }
}
