//! The file that the kernel itself opens in order to run a program.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Executable {
    pub is_binary: bool,
    /// A binary's dynamic loader, or a script's `#!` program.
    pub interpreter: Option<PathBuf>,
}

impl Executable {
    pub fn inspect(path: &Path) -> Self {
        let Ok(file) = File::open(path) else { return Self::default() };
        let mut head = Vec::new();
        let _ = (&file).take(4096).read_to_end(&mut head);
        let is_binary = head.starts_with(b"\x7fELF\x02\x01");
        Self {
            is_binary,
            interpreter: if is_binary { loader(&file, &head) } else { shebang(&head) },
        }
    }
}

fn shebang(head: &[u8]) -> Option<PathBuf> {
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(|byte| b" \t".contains(byte));
    words.find(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into())
}

fn loader(file: &File, head: &[u8]) -> Option<PathBuf> {
    const PT_INTERP: [u8; 4] = 3u32.to_le_bytes();
    let word = |bytes: &[u8], at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let count = u16::from_le_bytes(*head.get(56..)?.first_chunk()?);
    let mut headers = vec![0; usize::from(count) * 56];
    file.read_exact_at(&mut headers, word(head, 32)?).ok()?;
    let header = headers.chunks(56).find(|header| header.starts_with(&PT_INTERP))?;
    let mut name = vec![0; word(header, 32)?.min(4096) as usize];
    file.read_exact_at(&mut name, word(header, 8)?).ok()?;
    Some(OsStr::from_bytes(name.split(|&byte| byte == 0).next()?).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn interpreters_are_found() {
        let shell = Executable::inspect("/bin/sh".as_ref());
        assert!(shell.is_binary && shell.interpreter.unwrap().is_file());
        assert_eq!(shebang(b"#! /usr/bin/env bash\nexit\n"), Some("/usr/bin/env".into()));
        assert_eq!(shebang(b"#!\n/bin/sh"), None);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn a_damaged_binary_is_still_a_binary(damage: Vec<(u8, u8)>, length in 6..1024usize) {
            let mut bytes = std::fs::read("/bin/sh").unwrap()[..1024].to_vec();
            damage.into_iter().for_each(|(at, byte)| bytes[6 + usize::from(at)] = byte);
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &bytes[..length]).unwrap();
            prop_assert!(Executable::inspect(file.path()).is_binary);
        }
    }
}
