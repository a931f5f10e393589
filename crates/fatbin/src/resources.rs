//! What each kernel of a cubin takes of a GPU: the figures that `ptxas -v` prints, read back.

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{SHT_NOBITS, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{SectionHeader, Sym};

use crate::cubin::{STO_CUDA_ENTRY, damaged};
use crate::{Cubin, Kernel, Release, Result};

const SHT_CUDA_INFO: u32 = 0x7000_0000;
const SHT_CUDA_SHARED: u32 = 0x7000_000a;

// Attributes, by the names that `cuobjdump -elf` prints after `EIATTR_`.
const MAX_THREADS: u8 = 0x05;
const REQNTID: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const REGCOUNT: u8 = 0x2f;
const ANNOTATIONS: u8 = 0x55;
const SPILL_ANNOTATION: u32 = 1;

/// The oldest release that was seen to mark spill instructions.
const FIRST_TO_MARK_SPILLS: Release = Release::new(12, 8);
/// From sm_90, a linked kernel's shared section starts with this much that the system keeps.
const RESERVED_SHARED: u64 = 1024;

/// Bytes that spill instructions move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spills {
    pub stores: u64,
    pub loads: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Resources<'a> {
    pub kernel: Kernel<'a>,
    /// The kernel's place in the symbol table, by which nvdisasm knows it.
    pub symbol_index: usize,
    pub registers: u64,
    /// Bytes for each thread, with callees once linked. `None` where recursion hides it.
    pub stack: Option<u64>,
    /// Bytes of static shared memory that the kernel declares.
    pub shared: u64,
    /// Bytes that the cubin adds to `shared` for the system.
    pub reserved_shared: u64,
    /// In the kernel's own body. `None` if the cubin does not tell spills from other local memory.
    pub spills: Option<Spills>,
    /// In the functions that were placed in its section.
    pub callee_spills: Spills,
    /// The block size from `__launch_bounds__`.
    pub max_threads: Option<u64>,
}

/// What other sections and symbols say about one section of code.
#[derive(Default)]
struct Notes<'a> {
    attributes: &'a [u8],
    shared: u64,
    /// Where the kernel's body ends and its callees begin.
    first_callee: Option<u64>,
}

impl<'a> Cubin<'a> {
    pub fn resources(&self) -> Result<Vec<Resources<'a>>> {
        let (bytes, sections) = (self.bytes(), &self.sections);
        let mut notes: HashMap<usize, Notes> = HashMap::new();
        let mut by_symbol = HashMap::new();
        let mut unread = bytes.len();
        for section in sections.iter() {
            let owner = section.sh_info(LE) as usize;
            match section.sh_type(LE) {
                SHT_CUDA_INFO => {
                    let data = section.data(LE, bytes).map_err(damaged)?;
                    let rest = unread.checked_sub(data.len());
                    unread = rest.ok_or_else(|| damaged("its sections overlap"))?;
                    if owner != 0 {
                        notes.entry(owner).or_default().attributes = data;
                    }
                    for (attribute, value) in attributes(data) {
                        if let (FRAME_SIZE | MIN_STACK_SIZE | REGCOUNT, [symbol, figure]) =
                            (attribute, &words(value).take(3).collect::<Vec<_>>()[..])
                        {
                            by_symbol.insert((attribute, *symbol as usize), *figure);
                        }
                    }
                }
                SHT_NOBITS | SHT_CUDA_SHARED if self.is_named(section, ".nv.shared.") => {
                    notes.entry(owner).or_default().shared = section.sh_size(LE);
                }
                _ => {}
            }
        }

        let symbols = sections.symbols(LE, bytes, SHT_SYMTAB).map_err(damaged)?;
        let mut entries = Vec::new();
        for (index, symbol) in symbols.enumerate().filter(|(_, it)| it.st_type() == STT_FUNC) {
            let Some(section) = symbols.symbol_section(LE, symbol, index).map_err(damaged)? else {
                continue;
            };
            if symbol.st_other() & STO_CUDA_ENTRY != 0 {
                entries.push((index.0, section));
            } else {
                let (start, notes) = (symbol.st_value(LE), notes.entry(section.0).or_default());
                notes.first_callee = Some(notes.first_callee.map_or(start, |it| it.min(start)));
            }
        }

        let has_reserve = self.arch().number >= 90 && !self.is_relocatable();
        let marks_spills = self.toolkit_release() >= Some(FIRST_TO_MARK_SPILLS);
        let read =
            |(kernel, (symbol_index, section)): (Kernel<'a>, (usize, object::SectionIndex))| {
                let notes = notes.remove(&section.0).unwrap_or_default();
                let figure = |attribute| by_symbol.get(&(attribute, symbol_index)).copied();
                let in_header = || Some(sections.section(section).ok()?.sh_info(LE) >> 24);
                let stack = figure(MIN_STACK_SIZE).or(figure(FRAME_SIZE)).unwrap_or(0);
                let reserved_shared = if has_reserve && notes.shared >= RESERVED_SHARED {
                    RESERVED_SHARED
                } else {
                    0
                };
                let body_end = notes.first_callee.unwrap_or(u64::MAX);
                let is_known = marks_spills
                    || figure(FRAME_SIZE).unwrap_or(0) == 0
                    || notes.spill_offsets().next().is_some();
                Resources {
                    kernel,
                    symbol_index,
                    registers: figure(REGCOUNT).or_else(in_header).unwrap_or(0).into(),
                    stack: (stack != u32::MAX).then_some(stack.into()),
                    shared: notes.shared - reserved_shared,
                    reserved_shared,
                    spills: notes.spills(kernel.code, 0..body_end).filter(|_| is_known),
                    callee_spills: notes
                        .spills(kernel.code, body_end..u64::MAX)
                        .unwrap_or_default(),
                    max_threads: notes.max_threads(),
                }
            };
        Ok(self.kernels()?.into_iter().zip(entries).map(read).collect())
    }
}

impl Notes<'_> {
    fn max_threads(&self) -> Option<u64> {
        let (_, sides) =
            attributes(self.attributes).find(|(name, _)| matches!(*name, MAX_THREADS | REQNTID))?;
        words(sides).map(u64::from).try_fold(1, u64::checked_mul).filter(|threads| *threads > 0)
    }

    fn spill_offsets(&self) -> impl Iterator<Item = u32> {
        let lists = attributes(self.attributes).filter(|(name, _)| *name == ANNOTATIONS);
        lists.flat_map(|(_, list)| list.chunks_exact(8)).filter_map(|pair| {
            let mut pair = words(pair);
            pair.next().filter(|kind| *kind == SPILL_ANNOTATION).and(pair.next())
        })
    }

    /// The marks give only places, so each instruction is asked for its direction and width.
    fn spills(&self, code: &[u8], within: Range<u64>) -> Option<Spills> {
        // In the 128-bit encoding, which came with sm_70.
        const STL: u128 = 0x387;
        const LDL: u128 = 0x983;
        const WIDTHS: [u64; 8] = [1, 1, 2, 2, 4, 8, 16, 32];
        let mut spills = Spills::default();
        for offset in self.spill_offsets().filter(|offset| within.contains(&u64::from(*offset))) {
            let instruction = u128::from_le_bytes(*code.get(offset as usize..)?.first_chunk()?);
            let width = WIDTHS[(instruction >> 73) as usize & 7];
            match instruction & 0xfff {
                STL => spills.stores += width,
                LDL => spills.loads += width,
                _ => return None,
            }
        }
        Some(spills)
    }
}

/// An info section's attributes. Only those of format 4 have a value longer than their header.
fn attributes(mut data: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[format, name, low, high], rest) = data.split_first_chunk()?;
        let length = if format == 4 { u16::from_le_bytes([low, high]) } else { 0 };
        let value;
        (value, data) = rest.split_at_checked(length.into())?;
        Some((name, value))
    })
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}
