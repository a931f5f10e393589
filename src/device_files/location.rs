//! Where some device code was found, for messages.

use std::fmt;
use std::path::Path;

use warpcc_driver::Error;

use crate::output::printable;

/// A file, and the members on the way to some code inside it.
#[derive(Clone, Debug)]
pub struct Location<'a> {
    pub file: &'a Path,
    pub members: Vec<String>,
}

impl<'a> Location<'a> {
    pub fn of(file: &'a Path) -> Self {
        Self { file, members: Vec::new() }
    }

    pub(super) fn enter(&self, member: &[u8]) -> Self {
        let mut inner = self.clone();
        inner.members.push(String::from_utf8_lossy(member).into_owned());
        inner
    }

    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(format!("{self}: {}", printable(&cause.to_string())))
    }

    pub fn damaged(&self, cause: impl fmt::Display) -> Error {
        self.error(cause).hint("if the file was cut short or altered, build or copy it again")
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.file.to_string_lossy()))?;
        self.members.iter().try_for_each(|member| write!(f, "({})", printable(member)))
    }
}
