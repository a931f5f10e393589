//! The entry of `fatbinary --concat`, which compresses several images of one kind together.
//!
//! Its fixed fields are followed by a count, a size and one header for each image. Those are ordinary
//! headers, except that the field for their own size holds the image's offset in the expanded payload.

use super::{ENTRY_HEADER_SIZE, field};
use crate::Result;
use crate::span::Span;

pub(super) const KIND: u16 = 256;
pub(super) const IMAGE_OFFSET: usize = field::HEADER_SIZE;
pub(super) const COUNT: usize = ENTRY_HEADER_SIZE;
pub(super) const TABLE_SIZE: usize = COUNT + 4;
pub(super) const FIRST_HEADER: usize = TABLE_SIZE + 4;

/// The images' headers in an entry's own.
pub(super) fn headers(outer: Span<'_>) -> impl Iterator<Item = Result<Span<'_>>> {
    let start = outer.part(0, FIRST_HEADER as u64, "a list of concatenated images");
    let count = start.as_ref().map_or(1, |start| start.u32(COUNT));
    let mut rest = start.map(|_| outer.skip(FIRST_HEADER));
    (0..count).map(move |_| {
        let rest = rest.as_mut().map_err(|error| error.clone())?;
        let header = first_header(*rest)?;
        *rest = rest.skip(header.bytes.len());
        Ok(header)
    })
}

/// A header ends after its identifier and its options, each with a NUL and padding.
fn first_header(rest: Span<'_>) -> Result<Span<'_>> {
    const WHAT: &str = "a concatenated image's header";
    let fixed = rest.part(0, ENTRY_HEADER_SIZE as u64, WHAT)?;
    let end = |span: Span<'_>, at| match u64::from(span.u32(at)) {
        0 => 0,
        start => (start + u64::from(span.u32(at + 4)) + 1).next_multiple_of(8),
    };
    let mut size = end(fixed, field::IDENTIFIER_OFFSET).max(ENTRY_HEADER_SIZE as u64);
    if let descriptor @ 1.. = u64::from(fixed.u32(field::OPTIONS_OFFSET)) {
        size = size.max(descriptor + 8).max(end(rest.part(descriptor, 8, WHAT)?, 0));
    }
    rest.part(0, size, WHAT)
}

/// The images must lie one after another within the expanded payload.
pub(super) fn check(outer: Span<'_>, full_size: u64) -> Result<()> {
    let mut end = 0;
    for header in headers(outer) {
        let header = header?;
        let start = u64::from(header.u32(IMAGE_OFFSET));
        let follows = start >= end;
        end = start.saturating_add(header.u64(field::PADDED_SIZE));
        if !follows || end > full_size || header.u16(field::KIND) == KIND {
            return Err(header.error("a concatenated image lies outside its place"));
        }
    }
    Ok(())
}
