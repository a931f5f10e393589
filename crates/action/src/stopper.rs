//! Lets another thread stop an action, before or after it starts.

use std::sync::Mutex;

type Stop = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Stopper(Mutex<Target>);

#[derive(Default)]
struct Target {
    stopped: bool,
    stop: Option<Stop>,
}

impl Stopper {
    pub fn stop(&self) {
        let mut target = self.0.lock().unwrap();
        target.stopped = true;
        if let Some(stop) = target.stop.take() {
            stop();
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.0.lock().unwrap().stopped
    }

    /// Says how to stop it from now on. Returns the earlier way, which is then not in use.
    pub fn on_stop(&self, stop: Option<Stop>) -> Option<Stop> {
        let earlier = std::mem::replace(&mut self.0.lock().unwrap().stop, stop);
        if self.is_stopped() {
            self.stop();
        }
        earlier
    }
}
