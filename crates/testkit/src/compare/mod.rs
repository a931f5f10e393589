//! Compares what two compiles made. Each file is taken apart into named facts, leaving out only
//! what two runs of the bare compiler themselves differ in.

mod container;
mod describe;
mod facts;

use std::collections::BTreeSet;

pub use container::{Image, read_images};
use facts::Facts;

/// One line for each way in which two objects, archives, fatbins, cubins or text files differ: the
/// set and order of images, PTX text, cubin sections, and host sections, symbols and relocations.
/// The names of temporary files and the note in which ptxas records its command are ignored.
pub fn differences(left: &[u8], right: &[u8]) -> Vec<String> {
    let (mut ours, mut theirs) = (Facts::default(), Facts::default());
    if let Err(fault) = ours.describe("", left).and_then(|()| theirs.describe("", right)) {
        return vec![format!("cannot be read: {fault}")];
    }
    let names: BTreeSet<_> = ours.0.keys().chain(theirs.0.keys()).collect();
    let difference = |name: &String| match (ours.0.get(name), theirs.0.get(name)) {
        (Some(left), Some(right)) if left == right => None,
        (Some(left), Some(right)) => Some(format!("{name}: {}", first_difference(left, right))),
        (Some(_), None) => Some(format!("{name}: only in the first")),
        (None, _) => Some(format!("{name}: only in the second")),
    };
    names.into_iter().filter_map(difference).collect()
}

fn first_difference(left: &[u8], right: &[u8]) -> String {
    let at = left.iter().zip(right).take_while(|(left, right)| left == right).count();
    match (str::from_utf8(left), str::from_utf8(right)) {
        (Ok(left), Ok(right)) if !left.contains('\0') => {
            let line = left.as_bytes()[..at].iter().filter(|&&byte| byte == b'\n').count();
            let of = |text: &str| text.split('\n').nth(line).unwrap_or_default().to_owned();
            format!("line {}: {:?} against {:?}", line + 1, of(left), of(right))
        }
        _ => format!("{} bytes against {}, first unlike at {at:#x}", left.len(), right.len()),
    }
}
