//! The core that an action may borrow while it is away, or beside its own.

use std::sync::{Condvar, Mutex};
use std::time::Duration;

use warpcc_action::{Away, Need};

pub struct Loan {
    state: Mutex<State>,
    granted: Condvar,
    wake_scheduler: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct State {
    need: Option<Need>,
    is_granted: bool,
}

impl Loan {
    pub fn new(wake_scheduler: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { state: Mutex::default(), granted: Condvar::new(), wake_scheduler }
    }

    pub fn asked_for(&self) -> Option<Need> {
        let state = self.state.lock().unwrap();
        state.need.filter(|_| !state.is_granted)
    }

    pub fn grant(&self) {
        self.state.lock().unwrap().is_granted = true;
        self.granted.notify_all();
    }

    pub fn refuse_idle_core(&self) {
        self.state.lock().unwrap().need.take_if(|need| *need == Need::IdleCore);
    }

    /// Ends a loan that the action has no more use for, and says whether it did.
    pub fn call_in(&self) -> bool {
        let mut state = self.state.lock().unwrap();
        state.need.is_none() && std::mem::take(&mut state.is_granted)
    }
}

impl Away for Loan {
    fn set_need(&self, need: Option<Need>) {
        if std::mem::replace(&mut self.state.lock().unwrap().need, need) != need {
            (self.wake_scheduler)();
        }
    }

    fn has_core(&self, patience: Duration) -> bool {
        let lacks = |state: &mut State| state.need.is_none() || !state.is_granted;
        let state = self.state.lock().unwrap();
        !lacks(&mut self.granted.wait_timeout_while(state, patience, lacks).unwrap().0)
    }
}
