//! The loader's list of the machine's libraries, which differs wherever any package does. A result
//! depends only on the entries for the names that it looked up.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use warpcc_action::Digest;

pub const PATH: &str = "/etc/ld.so.cache";

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER: usize = 48;
/// Flags, the offsets of the name and of the path, the oldest kernel, and the processor's features.
const ENTRY: usize = 24;

/// `names` are sorted. `None` if the file has another format.
pub fn digest(path: &Path, names: &[OsString]) -> Option<Digest> {
    entries(&std::fs::read(path).ok()?, names).map(|entries| Digest::of(&entries))
}

fn entries(file: &[u8], names: &[OsString]) -> Option<Vec<Vec<u8>>> {
    let number = |bytes: &[u8]| Some(u32::from_ne_bytes(*bytes.first_chunk()?) as usize);
    let string =
        |at: &[u8]| Some(CStr::from_bytes_until_nul(file.get(number(at)?..)?).ok()?.to_bytes());
    let count = number(file.strip_prefix(MAGIC)?)?;
    let mut found = Vec::new();
    for entry in file.get(HEADER..)?.get(..count.checked_mul(ENTRY)?)?.chunks_exact(ENTRY) {
        let name = string(&entry[4..])?;
        if names.binary_search_by(|it| it.as_os_str().cmp(OsStr::from_bytes(name))).is_ok() {
            found.push([&entry[..4], &entry[12..], name, b"\0", string(&entry[8..])?].concat());
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn only_the_names_asked_for_are_listed() {
        let file = std::fs::read(PATH).unwrap();
        let found = entries(&file, &["libc.so.6".into(), "libnone.so".into()]).unwrap();
        assert!(!found.is_empty() && found.iter().all(|entry| entry.ends_with(b"/libc.so.6")));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_damaged_file_lists_no_other_name(damage: Vec<(u8, u8)>, cut: u16) {
            let mut file = std::fs::read(PATH).unwrap();
            damage.into_iter().for_each(|(at, byte)| file[20 + usize::from(at)] = byte);
            file.truncate(file.len() - usize::from(cut) % file.len());
            let found = entries(&file, &["libc.so.6".into()]).unwrap_or_default();
            prop_assert!(found.iter().all(|entry| entry[16..].starts_with(b"libc.so.6\0")));
        }
    }
}
