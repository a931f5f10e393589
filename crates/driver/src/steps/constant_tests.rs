//! Up to CUDA 13.0, cudafe++ clears 64 MB for each of the two `__builtin_constant_p` tests in libstdc++'s
//! `std::advance`, which takes half of its time. It is given an equal form, and its output is put right.

use super::Outcome;
use super::device_bodies::may_hold_raw_string;
use crate::words::{contains, replace};

const CHEAP: &str = "__builtin_constant_p(+__n)";

/// Fails for a text that [`restore`] would damage.
pub(super) fn cheapen(text: Vec<u8>) -> Outcome<Vec<u8>> {
    if contains(&text, CHEAP) {
        return Err(format!("it has {CHEAP}, which warpcc uses as a mark"));
    }
    // Only a raw string can hold what looks like a whole line.
    if may_hold_raw_string(&text) {
        return Ok(text);
    }
    Ok([("if", 1), ("else if", -1)].iter().fold(text, |text, (keyword, step)| {
        let costly = format!("\n      {keyword} (__builtin_constant_p(__n) && __n == {step})\n");
        let cheap = format!("\n      {keyword}({CHEAP} && __n == {step})\n");
        replace(&text, costly.as_bytes(), cheap.as_bytes())
    }))
}

pub(super) fn restore(host_source: &[u8]) -> Vec<u8> {
    replace(host_source, CHEAP.as_bytes(), b"__builtin_constant_p(__n)")
}
