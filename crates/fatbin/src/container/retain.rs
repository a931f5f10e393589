//! Rewrites a container with only some of its images.

use std::borrow::Cow;

use super::concat::{COUNT, FIRST_HEADER, IMAGE_OFFSET, TABLE_SIZE};
use super::write::{put, size_field, with_payload};
use super::{Entry, Fatbin, with_header};
use crate::Result;

/// The point of `--concat` is size, and higher levels take many times as long.
const ZSTD_LEVEL: i32 = 12;

impl<'a> Fatbin<'a> {
    /// A container of the images that `keep` accepts. Each entry that stays whole is copied byte for byte.
    pub fn retain(&self, mut keep: impl FnMut(&Entry<'a>) -> bool) -> Result<Vec<u8>> {
        let mut entries: Vec<Cow<'_, [u8]>> = Vec::new();
        for entry in self.stored_entries() {
            let kept: Vec<_> = entry.images().filter(&mut keep).collect();
            if kept.len() == entry.images().count() {
                entries.push(entry.span.bytes.into());
            } else if !kept.is_empty() {
                entries.push(repack(&entry, &kept)?.into());
            }
        }
        Ok(with_header(&entries))
    }
}

/// An entry of only these images of `pack`. One image becomes an ordinary entry, as in `fatbinary`.
fn repack(pack: &Entry<'_>, images: &[Entry<'_>]) -> Result<Vec<u8>> {
    let (expanded, mut payload) = (pack.contents()?, Vec::new());
    let mut header = pack.header().bytes[..FIRST_HEADER].to_vec();
    for image in images {
        let mut own = image.header().bytes.to_vec();
        put(&mut own, IMAGE_OFFSET, size_field(payload.len())?);
        header.extend(own);
        payload.extend_from_slice(image.part_of(&expanded)?);
    }
    let table_size = size_field(header.len() - COUNT)?;
    put(&mut header, COUNT, size_field(images.len())?);
    put(&mut header, TABLE_SIZE, table_size);
    if images.len() == 1 {
        header.drain(..FIRST_HEADER);
    }
    let stored = pack.compression().compress(&payload, ZSTD_LEVEL)?;
    with_payload(header, pack.compression(), &stored, payload.len())
}
