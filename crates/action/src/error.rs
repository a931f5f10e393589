//! Faults of the engine itself. An action that fails is not one: it is reported.

use std::io;
use std::path::Path;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{doing}: {source}")]
    Io { doing: String, source: io::Error },
    #[error("stopped by signal {0}")]
    Interrupted(i32),
    /// The engine answers this itself, by starting over.
    #[error("the cache has lost an output")]
    Lost,
}

impl Error {
    /// For `map_err`: `cannot write FILE: reason`, for a `verb` of `write`.
    pub fn io<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |source| Self::Io { doing: format!("cannot {verb} {}", path.display()), source }
    }
}
