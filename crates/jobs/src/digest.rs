//! Names for contents.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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

/// A value inside another, which can be compared without being decoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoded(#[serde(with = "whole")] OsString);

impl Encoded {
    pub fn of(value: &impl Serialize) -> Self {
        Self(OsString::from_vec(encode(value)))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(self.0.as_bytes()).ok()
    }
}

/// Copies a string's bytes at once, where serde would visit each.
pub mod whole {
    use super::*;

    pub fn serialize<S: Serializer>(text: &OsStr, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(text.as_bytes())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<OsString, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| OsStr::from_bytes(bytes).into())
    }
}
