//! Why a server gave no answer that can be used.

use std::fmt;
use std::time::Duration;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No connection, a broken one, or a server that says to try again.
    Unreachable,
    Slow,
    Forbidden,
    Full,
    /// It answered, with something else than was asked for.
    Damaged,
    Other,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub fault: Fault,
    /// It may quote the server, so it is shown only through `Endpoint::redact`.
    pub message: String,
}

impl Error {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    pub fn timeout(limit: Duration) -> Self {
        Self::new(Fault::Slow, format!("no answer within {:.1} s", limit.as_secs_f64()))
    }

    /// Clients wrap a cause in many layers, and the innermost says the most.
    pub fn caused(fault: Fault, error: &(dyn std::error::Error + 'static)) -> Self {
        let innermost = std::iter::successors(Some(error), |error| error.source()).last();
        Self::new(fault, innermost.unwrap_or(error).to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
