//! Names for contents.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(&encode(value))
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn of_reader(reader: impl Read) -> io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(reader)?.finalize().into()))
    }

    pub fn short(self) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[0])
    }

    pub fn hex(self) -> impl std::ops::Deref<Target = str> {
        blake3::Hash::from(self.0).to_hex()
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("paths are encoded as bytes, and nothing else can fail")
}
