//! Values that are kept as bytes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use warpcc_action::encode;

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
