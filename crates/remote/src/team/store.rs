//! What each kind of server gives. Each call keeps to the endpoint's time limits.

use bytes::Bytes;

use crate::error::{Error, Fault, Result};

/// The one object whose contents are known. It shows that a server can be read and written.
pub const MARKER: &str = "warpcc-team-cache";
pub const MARKER_TEXT: &[u8] = b"This is a warpcc team cache. Any of its files may be removed.\n";

pub trait Store: Send + Sync {
    /// `None` if there is no such object. One that is larger than `limit` is an error.
    fn get(&self, name: &str, limit: u64) -> Result<Option<Bytes>>;

    fn put(&self, name: &str, bytes: Bytes) -> Result<()>;

    /// It is a bucket, and no credentials were found.
    fn is_anonymous(&self) -> bool {
        false
    }
}

pub fn too_large() -> Error {
    Error::new(Fault::Damaged, "it sent more than an entry can hold")
}
