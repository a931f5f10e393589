//! How the driver reaches the user. The binary does the printing.

use warpcc_base::{Error, Result};

pub trait Console {
    fn stdout(&self, bytes: &[u8]) -> Result<()>;
    /// What a tool printed. `colour` allows, and does not force, colour.
    fn diagnostics(&self, bytes: &[u8], colour: bool);
    fn error(&self, error: &Error);
    fn warning(&self, warning: &Error);
    fn note(&self, message: &str);
    fn hint(&self, hint: &str);
    /// The jobs that are running now; none once the work is over.
    fn progress(&self, running: &[String], done: usize, total: usize);
}
