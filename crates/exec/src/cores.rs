//! The cores that the running actions have, and those that they borrow.
//!
//! An action at home has one, and may borrow a spare. One that is away has only what it borrows.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpcc_action::Need;

use crate::budget::{Budget, Share};
use crate::loan::Loan;

#[derive(Default)]
pub struct Cores(BTreeMap<usize, Holder>);

struct Holder {
    is_away: bool,
    own: Option<Share>,
    loan: Arc<Loan>,
    borrowed: Option<Share>,
}

impl Cores {
    pub fn add(&mut self, index: usize, is_away: bool, own: Option<Share>, loan: Arc<Loan>) {
        self.0.insert(index, Holder { is_away, own, loan, borrowed: None });
    }

    /// Gives back all that the action has. Says whether it was away, and whether it had a share.
    pub fn remove(&mut self, index: usize, budget: &mut dyn Budget) -> (bool, bool) {
        let Holder { is_away, own, borrowed, .. } =
            self.0.remove(&index).expect("an action ends once");
        let had_share = own.is_some();
        own.into_iter().chain(borrowed).for_each(|share| budget.release(share));
        (is_away, had_share)
    }

    /// Each action, once for every core that it has.
    pub fn users(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|(&index, it)| {
            std::iter::repeat_n(index, usize::from(!it.is_away) + it.borrowed.iter().count())
        })
    }

    /// Gives back what the borrowers have no more use for.
    pub fn call_in(&mut self, budget: &mut dyn Budget) {
        let done = self.0.values_mut().filter(|it| it.loan.call_in());
        done.filter_map(|it| it.borrowed.take()).for_each(|share| budget.release(share));
    }

    /// Of the actions that are away, or of the others.
    pub fn requests(&self, is_away: bool) -> Vec<(usize, Need)> {
        let holders = self.0.iter().filter(|(_, it)| it.is_away == is_away);
        holders.filter_map(|(&index, it)| Some((index, it.loan.asked_for()?))).collect()
    }

    /// `None` refuses a request for an idle core.
    pub fn answer(&mut self, index: usize, share: Option<Share>) {
        let holder = self.0.get_mut(&index).expect("only running actions ask");
        if share.is_some() {
            holder.loan.grant()
        } else {
            holder.loan.refuse_idle_core()
        }
        holder.borrowed = share;
    }
}
