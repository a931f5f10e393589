//! Follows the wrappers that the runtime registers, to tell which fatbins a device link wrote.

use std::collections::{BTreeMap, BTreeSet};

use object::elf::SHT_RELA;

use super::elf::{Elf, R_ADDEND, R_OFFSET, SH_ADDR, SH_OFFSET};
use crate::Result;

pub(super) const PLAIN_SECTION: &str = ".nv_fatbin\0";
const WRAPPER_SECTION: &str = ".nvFatBinSegment\0";
/// A wrapper's magic number, then the version that only a device link gives it.
const LINKED_WRAPPER: [u8; 8] = [0xB1, 0x43, 0x62, 0x46, 2, 0, 0, 0];

/// The file offsets of the device-linked fatbins in a 64-bit executable or shared library.
pub(super) fn device_linked(elf: &Elf<'_>) -> Result<BTreeSet<usize>> {
    let find = |name| (0..elf.count()).find(|section| elf.is_named(*section, name));
    let (Some(wrappers), Some(fatbins)) = (find(WRAPPER_SECTION), find(PLAIN_SECTION)) else {
        return Ok(BTreeSet::new());
    };
    // The address of each wrapper's pointer, and where it points.
    let mut pointers = BTreeMap::new();
    let data = elf.data(wrappers)?;
    for start in (0..data.bytes.len().saturating_sub(15)).step_by(8) {
        if data.bytes[start..].starts_with(&LINKED_WRAPPER) {
            let address = elf.get(wrappers, SH_ADDR).wrapping_add(start as u64 + 8);
            pointers.insert(address, data.u64(start + 8));
        }
    }
    // In position-independent files the pointer may be left for the loader to fill in.
    if let Some(section) = find(".rela.dyn\0").filter(|section| elf.is_type(*section, SHT_RELA)) {
        for relocation in elf.data(section)?.bytes.chunks_exact(elf.class.pick(12, 24)) {
            if let Some(pointer) = pointers.get_mut(&elf.class.get(relocation, R_OFFSET)) {
                *pointer = elf.class.get(relocation, R_ADDEND);
            }
        }
    }
    let start = elf.get(fatbins, SH_OFFSET).wrapping_add(elf.file.offset as u64);
    let shift = start.wrapping_sub(elf.get(fatbins, SH_ADDR));
    Ok(pointers.into_values().map(|address| address.wrapping_add(shift) as usize).collect())
}
