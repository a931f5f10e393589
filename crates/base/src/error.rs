//! An error names the cause and the way out.

use std::fmt;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    pub hints: Vec<String>,
    /// The signal that stopped the work, which the process should now die of.
    pub signal: Option<i32>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hints: Vec::new(), signal: None }
    }

    /// `cannot read FILE: reason`, for a `verb` of `read`.
    pub fn io(verb: &str, path: &Path, source: impl fmt::Display) -> Self {
        Self::new(format!("cannot {verb} {}: {source}", path.display()))
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hints.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<warpcc_action::Error> for Error {
    fn from(error: warpcc_action::Error) -> Self {
        let signal = match error {
            warpcc_action::Error::Interrupted(signal) => Some(signal),
            _ => None,
        };
        Self { signal, ..Self::new(error.to_string()) }
    }
}
