//! The log of compiles. Adding one is a single append, with no lock and no read.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::record::Compile;

/// The log is two files of up to this size, and the older one is dropped to make room.
const HALF: u64 = 16 << 20;

pub struct Log {
    folder: PathBuf,
    half: u64,
}

impl Log {
    pub fn in_cache(cache: &Path) -> Self {
        Self { folder: cache.join("history-v1"), half: HALF }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn add(&self, compile: &Compile) -> io::Result<()> {
        // No record holds a zero, and one stands on each side, so a torn record harms no other.
        let record = postcard::to_stdvec_cobs(compile).map_err(io::Error::other)?;
        let mut file = self.open("newer")?;
        file.write_all(&[&[0], record.as_slice()].concat())?;
        let written = file.metadata()?;
        if written.len() > self.half {
            let newer = self.folder.join("newer");
            file.lock()?;
            if newer.metadata()?.ino() == written.ino() {
                fs::rename(newer, self.folder.join("older"))?;
            }
        }
        Ok(())
    }

    /// In the order in which they started.
    pub fn read(&self) -> Vec<Compile> {
        let mut compiles: Vec<Compile> = Vec::new();
        for name in ["older", "newer"] {
            let mut bytes = fs::read(self.folder.join(name)).unwrap_or_default();
            let records = bytes.split_mut(|byte| *byte == 0).filter(|record| !record.is_empty());
            compiles.extend(
                records
                    .filter_map(|record| postcard::from_bytes_cobs(record).ok().filter(is_sound)),
            );
        }
        compiles.sort_by_key(|compile| compile.start);
        compiles
    }

    pub(crate) fn open(&self, name: &str) -> io::Result<File> {
        let open =
            || File::options().read(true).append(true).create(true).open(self.folder.join(name));
        open().or_else(|_| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            open()
        })
    }
}

/// Readers add times up and follow `after` without further checks.
fn is_sound(compile: &Compile) -> bool {
    const MONTH: u64 = 30 * 24 * 3600 * 1_000_000;
    let saved = compile.shortcuts.iter().filter_map(|it| *it.result.as_ref().ok()?);
    compile.start < 1 << 60
        && saved.chain([compile.wall]).all(|time| time < MONTH)
        && compile.steps.iter().enumerate().all(|(index, step)| {
            step.start.max(step.time) < MONTH && step.after.iter().all(|earlier| *earlier < index)
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn compile(start: u64) -> Compile {
        Compile { start, source: "a\0é.cu".into(), ..Compile::default() }
    }

    #[test]
    fn it_stays_bounded_and_keeps_the_newest_under_many_writers() {
        let cache = tempfile::tempdir().unwrap();
        let log = Log { half: 2000, ..Log::in_cache(cache.path()) };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..500).for_each(|start| drop(log.add(&compile(start)))));
            }
        });
        log.add(&compile(1000)).unwrap();
        let kept = log.read();
        assert!((50..300).contains(&kept.len()), "{}", kept.len());
        assert_eq!(kept.last(), Some(&compile(1000)));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn damage_costs_no_other_record(damage: Vec<u8>) {
            let cache = tempfile::tempdir().unwrap();
            let log = Log::in_cache(cache.path());
            log.add(&compile(1)).unwrap();
            log.open("newer").unwrap().write_all(&damage).unwrap();
            log.add(&compile(2)).unwrap();
            let kept = log.read();
            prop_assert!(kept.contains(&compile(1)) && kept.contains(&compile(2)));
        }
    }
}
