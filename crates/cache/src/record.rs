//! Values as the cache stores them: compressed, and with a checksum.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpcc_action::{Digest, encode};

const LEVEL: i32 = 1;
/// A record may come from a team cache, so the length that it claims is not taken on trust.
const LARGEST_VALUE: u64 = 128 << 20;

/// A record is its length, a checksum, the length of its value, and the compressed value. The
/// checksum covers the file's name, so a record that strays into another file is refused.
pub fn seal(value: &impl Serialize, name: Digest) -> Vec<u8> {
    let plain = encode(value);
    let packed = zstd::bulk::compress(&plain, LEVEL).unwrap_or_default();
    let body = [&(plain.len() as u64).to_le_bytes(), &packed[..]].concat();
    let length = (8 + 32 + body.len() as u64).to_le_bytes();
    [&length, &blake3::keyed_hash(&name.0, &body).as_bytes()[..], &body].concat()
}

pub fn unseal<T: DeserializeOwned>(record: &[u8], name: Digest) -> Option<T> {
    let (size, packed) = checked_body(record, name)?.split_first_chunk()?;
    let size = Some(u64::from_le_bytes(*size)).filter(|&size| size <= LARGEST_VALUE)?;
    postcard::from_bytes(&decompress(packed, size as usize)?).ok()
}

pub fn is_intact(record: &[u8], name: Digest) -> bool {
    checked_body(record, name).is_some()
}

fn checked_body(record: &[u8], name: Digest) -> Option<&[u8]> {
    let (checksum, body) = record.get(8..)?.split_first_chunk::<32>()?;
    (blake3::keyed_hash(&name.0, body) == *checksum).then_some(body)
}

/// The records in a file, unchecked.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u64::from_le_bytes(*bytes.first_chunk()?).max(8);
        bytes.split_off(..usize::try_from(length).ok()?)
    })
}

pub fn decompress(packed: &[u8], size: usize) -> Option<Vec<u8>> {
    thread_local! {
        static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    }
    ZSTD.with_borrow_mut(|zstd| zstd.decompress(packed, size).ok())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn damage_never_yields_another_value(value: Vec<u8>, at: Index, flip in 1..=255u8, cut: bool) {
            let name = Digest::of(&"name");
            let mut bytes = seal(&value, name);
            prop_assert_eq!(unseal(&bytes, name), Some(value));
            prop_assert_eq!(unseal::<Vec<u8>>(&bytes, Digest::of(&"other")), None);
            let at = at.index(bytes.len());
            if cut { bytes.truncate(at) } else { bytes[at] ^= flip }
            prop_assert!(records(&bytes).all(|record| unseal::<Vec<u8>>(record, name).is_none()));
        }
    }
}
