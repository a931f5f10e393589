//! A quick slice of `cargo xtask generate`.

use std::collections::BTreeSet;

use warpcc_testkit::generator::{Dialect, check};
use warpcc_testkit::tools;

const SEEDS: [u64; 2] = [1, 2];

/// `shortcuts` names a stage of each, which must have run.
fn assert_same(dialect: Dialect, shortcuts: &[&str]) {
    let stages =
        |seed| check(&tools::warpcc(), seed, dialect).unwrap_or_else(|it| panic!("{}", it.text));
    let ran: BTreeSet<_> = SEEDS.into_iter().flat_map(stages).collect();
    assert!(shortcuts.iter().all(|stage| ran.contains(*stage)), "{ran:?}");
}

#[test]
fn clang() {
    assert_same(Dialect::Clang, &["precompile", "embed GPU code", "device code unchanged"]);
}

#[test]
fn nvcc() {
    let mut shortcuts = vec!["strip kernel bodies", "embed GPU code", "device code unchanged"];
    if cfg!(target_arch = "x86_64") {
        shortcuts.extend(["resume preprocess", "resume cudafe++", "resume cicc"]);
    }
    assert_same(Dialect::Nvcc, &shortcuts);
}
