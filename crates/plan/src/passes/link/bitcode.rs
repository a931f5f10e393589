//! Device code in the bitcode that `-flto` leaves in place of a host object.
//!
//! Bitcode stores a constant array as consecutive bytes that need not start on a byte boundary, and
//! stores symbol and section names as plain text. Neither needs the bitstream to be parsed.

use memchr::memmem;

const FATBIN_START: [u8; 8] = [0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0];
const OFFLOAD_MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];

pub fn fatbins(bitcode: &[u8]) -> Vec<Vec<u8>> {
    arrays(bitcode, &FATBIN_START, FATBIN_START.len() + 8)
}

pub fn offload_binaries(bitcode: &[u8]) -> Vec<Vec<u8>> {
    arrays(bitcode, &OFFLOAD_MAGIC, 0)
}

/// Both formats give their size at offset 8, and a fatbin leaves its header out of it.
fn arrays(bitcode: &[u8], start: &[u8], uncounted: usize) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for shift in 0..8 {
        let pairs = bitcode.windows(2);
        let bytes: Vec<u8> =
            pairs.map(|pair| (u16::from_le_bytes([pair[0], pair[1]]) >> shift) as u8).collect();
        let mut rest = bytes.as_slice();
        while let Some(at) = memmem::find(rest, start) {
            rest = &rest[at..];
            let size = rest.get(8..16).and_then(|size| size.try_into().ok());
            let size =
                size.map(|size| (u64::from_le_bytes(size) as usize).saturating_add(uncounted));
            let array = size.filter(|size| *size >= 16).and_then(|size| rest.get(..size));
            found.extend(array.map(Vec::from));
            rest = &rest[array.map_or(1, <[u8]>::len)..];
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_fatbin_is_found_at_any_bit(shift in 0..8u32, before: Vec<u8>, entries: Vec<u8>) {
            let fatbin = [&FATBIN_START[..], &(entries.len() as u64).to_le_bytes(), &entries].concat();
            let stream = [&[0], before.as_slice(), &fatbin, &[0, 0]].concat();
            let shifted = |pair: &[u8]| (u16::from_le_bytes([pair[0], pair[1]]) << shift >> 8) as u8;
            let bitcode: Vec<u8> = stream.windows(2).map(shifted).collect();
            prop_assert_eq!(fatbins(&bitcode), vec![fatbin]);
        }
    }
}
