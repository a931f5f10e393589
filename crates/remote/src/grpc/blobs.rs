//! Contents, and the names that a server knows them by.

use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use bazel_remote_apis::build::bazel::remote::execution::v2 as proto;
use bytes::Bytes;
use sha2::{Digest as _, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    /// SHA-256.
    pub hash: [u8; 32],
    pub size: u64,
}

#[derive(Clone, Debug)]
pub struct Blob {
    pub digest: Digest,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    Bytes(Bytes),
    /// Read only if the server lacks it.
    File(PathBuf),
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self { hash: Sha256::digest(bytes).into(), size: bytes.len() as u64 }
    }

    pub fn of_reader(mut reader: impl Read) -> io::Result<Self> {
        let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, [0; 64 << 10]);
        loop {
            let length = reader.read(&mut buffer)?;
            if length == 0 {
                return Ok(Self { hash: hasher.finalize().into(), size });
            }
            hasher.update(&buffer[..length]);
            size += length as u64;
        }
    }

    fn hex(&self) -> String {
        warpcc_action::Digest(self.hash).hex().to_owned()
    }

    pub fn proto(&self) -> proto::Digest {
        proto::Digest { hash: self.hex(), size_bytes: self.size as i64 }
    }

    pub fn from_proto(digest: &proto::Digest) -> Option<Self> {
        let (pairs, []) = digest.hash.as_bytes().as_chunks::<2>() else { return None };
        let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
        let bytes = pairs.iter().map(|&[high, low]| Some(digit(high)? << 4 | digit(low)?));
        let hash = bytes.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { hash, size: digest.size_bytes.try_into().ok()? })
    }
}

/// As in a resource's name: `HASH/SIZE`.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.hex(), self.size)
    }
}

impl Blob {
    pub fn of(bytes: Vec<u8>) -> Self {
        Self { digest: Digest::of(&bytes), source: Source::Bytes(bytes.into()) }
    }

    pub(super) fn of_message(message: &impl prost::Message) -> Self {
        Self::of(message.encode_to_vec())
    }

    pub(super) fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.source {
            Source::Bytes(bytes) => Box::new(Cursor::new(bytes.clone())),
            Source::File(path) => Box::new(File::open(path)?.take(self.digest.size)),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn only_a_whole_digest_is_read(bytes: Vec<u8>, junk in "\\PC{0,70}", size_bytes: i64) {
            let digest = Digest::of(&bytes);
            prop_assert_eq!(Digest::of_reader(&bytes[..]).unwrap(), digest);
            prop_assert_eq!(Digest::from_proto(&digest.proto()), Some(digest));
            prop_assert_eq!(Digest::from_proto(&proto::Digest { hash: junk, size_bytes }), None);
        }
    }
}
