//! A folder on a shared file system. The umask decides who else may read and write it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;

use super::store::{MARKER, Store, too_large};
use crate::endpoint::Endpoint;
use crate::error::{Error, Fault, Result};
use crate::runtime;

pub struct Folder {
    root: PathBuf,
    endpoint: Endpoint,
    is_read_only: bool,
}

impl Folder {
    pub fn open(endpoint: &Endpoint, is_read_only: bool) -> Result<Self> {
        let root = endpoint.url.to_file_path();
        let root = root.map_err(|()| Error::new(Fault::Other, "a file URL can have no host"))?;
        let folder = Self { root: root.clone(), endpoint: endpoint.clone(), is_read_only };
        // A writer makes it. To a reader, its absence is most likely a share that is not mounted.
        if is_read_only {
            folder.timed(0, move || root.read_dir())?;
        }
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(if name == MARKER { "" } else { &name[..2] }).join(name)
    }

    /// A call on a file system whose server is gone may never return, so another thread makes it.
    fn timed<T: Send + 'static>(
        &self,
        bytes: u64,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        runtime::block_on(runtime::within(self.endpoint.time_for(bytes), async {
            let done = tokio::task::spawn_blocking(work).await;
            done.unwrap_or_else(|error| Err(error.into())).map_err(|error| {
                let fault = match error.kind() {
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Fault::Forbidden,
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Fault::Full,
                    _ => Fault::Other,
                };
                Error::new(fault, error.to_string())
            })
        }))
    }
}

impl Store for Folder {
    fn get(&self, name: &str, limit: u64) -> Result<Option<Bytes>> {
        let (path, notes_use) = (self.path(name), !self.is_read_only);
        let opened = self.timed(0, move || match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.and_then(|file| Ok(Some((file.metadata()?.len(), file)))),
        })?;
        let Some((size, file)) = opened else { return Ok(None) };
        if size > limit {
            return Err(too_large());
        }
        self.timed(size, move || {
            let mut bytes = Vec::with_capacity(size as usize);
            (&file).take(size).read_to_end(&mut bytes)?;
            if notes_use {
                let _ = file.set_modified(SystemTime::now());
            }
            Ok(Some(bytes.into()))
        })
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let path = self.path(name);
        self.timed(bytes.len() as u64, move || {
            let folder = path.with_file_name("");
            fs::create_dir_all(&folder)?;
            let mut builder = tempfile::Builder::new();
            let file = builder.permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
            // The library's own message would name the temporary file.
            let mut file = file.map_err(|error| error.kind())?;
            file.as_file_mut().write_all(&bytes)?;
            file.persist(path).map(drop).map_err(|failed| failed.error)
        })
    }
}
