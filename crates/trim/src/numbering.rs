//! Spots the names in the host compiler's output that carry a count over the whole input, dropped code included.

use memchr::memmem;

/// Whether an object made from trimmed text holds gcc's name for an unnamed type. If so, it may differ from the one
/// for the whole input, which should be compiled instead.
pub fn shows_numbering(object: &[u8]) -> bool {
    memmem::find_iter(object, b"._anon_")
        .any(|at| object.get(at + 7).is_some_and(u8::is_ascii_digit))
}
