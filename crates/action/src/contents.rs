//! An output on its way from one place to another.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub struct Contents {
    pub body: Body,
    pub executable: bool,
}

pub enum Body {
    File(File),
    Bytes(Vec<u8>),
}

impl Contents {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let executable = file.metadata()?.permissions().mode() & 0o100 != 0;
        Ok(Some(Self { body: Body::File(file), executable }))
    }

    pub fn into_bytes(self) -> io::Result<Vec<u8>> {
        match self.body {
            Body::Bytes(bytes) => Ok(bytes),
            Body::File(mut file) => {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).map(|_| bytes)
            }
        }
    }
}
