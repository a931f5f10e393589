//! What went wrong without failing the work, kept until the program can print it.

use std::sync::{Arc, Mutex};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub message: String,
    pub hints: Vec<String>,
}

/// Clones share one list.
#[derive(Clone, Debug, Default)]
pub struct Warnings(Arc<Mutex<Vec<Warning>>>);

impl Warnings {
    pub fn add(&self, warning: Warning) {
        self.0.lock().unwrap().push(warning);
    }

    pub fn take(&self) -> Vec<Warning> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
