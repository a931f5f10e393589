//! Reads a stopped process's memory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;

use memchr::memmem;

use super::maps::{self, BATCH, PAGE};
use super::sys::Tracee;
use crate::image::{Backing, Batch, Extent, Pages, Region};
use crate::names::{FILLER, LONGEST_STAND_IN, Names, Place};
use crate::packing;
use crate::task::{Refusal, Result};

pub struct Memory {
    pub regions: Vec<Region>,
    /// Pages that would read as zeroes if they were not put back.
    anonymous: Vec<Extent>,
    of_files: Vec<Extent>,
}

impl Memory {
    pub fn of(tracee: &Tracee, fills: &[Extent]) -> Result<Self> {
        let regions = maps::regions(tracee.pid)?;
        let pagemap = File::open(format!("/proc/{}/pagemap", tracee.pid))?;
        let (mut anonymous, mut of_files) = (Vec::new(), Vec::new());
        for region in &regions {
            match region.backing {
                Backing::Kernel(_) => {}
                Backing::File { .. } => {
                    of_files.extend(maps::written_pages(&pagemap, region, &[])?)
                }
                _ => anonymous.extend(maps::written_pages(&pagemap, region, fills)?),
            }
        }
        Ok(Self { regions, anonymous, of_files })
    }

    /// Before packing.
    pub fn size(&self) -> u64 {
        maps::size(&self.anonymous) + maps::size(&self.of_files)
    }

    /// Finds the stand-ins, and writes the pages to `file`, which is taken away if that fails.
    pub fn read(&self, tracee: &Tracee, names: &Names, file: &mut Option<&File>) -> Result<Pages> {
        let (mut pages, mut with_filler) = (Pages::default(), BTreeSet::new());
        let (mut buffer, mut packed) = (vec![0; BATCH as usize], Vec::new());
        let filler = memmem::Finder::new(FILLER);
        for (part, is_anonymous) in [(&self.anonymous, true), (&self.of_files, false)] {
            for batch in maps::batches(part) {
                if tracee.read(&batch, &mut buffer)? as u64 != maps::size(&batch) {
                    return Refusal::lasting("some of its memory cannot be read");
                }
                if let [extent @ (_, BATCH)] = batch[..]
                    && is_anonymous
                    && let Some(byte @ 1..) = only_byte(&buffer)
                {
                    match pages.fills.last_mut() {
                        Some((last, same)) if *same == byte && last.0 + last.1 == extent.0 => {
                            last.1 += BATCH
                        }
                        _ => pages.fills.push((extent, byte)),
                    }
                    continue;
                }
                let addresses = batch
                    .iter()
                    .flat_map(|&(start, length)| (start..start + length).step_by(PAGE as usize));
                let mut extents = Vec::new();
                packed.clear();
                for (address, page) in addresses.zip(buffer.chunks(PAGE as usize)) {
                    if is_anonymous && only_byte(page) == Some(0) {
                        continue;
                    }
                    let start = packed.len();
                    packing::pack(page, &mut packed);
                    if filler.find(&packed[start..]).is_some() {
                        with_filler.insert(address);
                    }
                    maps::add(&mut extents, (address, PAGE));
                }
                let (packed_size, checksum) = (packed.len() as u32, crc32fast::hash(&packed));
                pages.batches.extend((packed_size > 0).then_some(Batch {
                    extents,
                    packed_size,
                    checksum,
                }));
                *file = file.filter(|&(mut file)| file.write_all(&packed).is_ok());
            }
        }
        pages.stand_ins = stand_ins(tracee, names, with_filler)?;
        Ok(pages)
    }
}

fn only_byte(bytes: &[u8]) -> Option<u8> {
    (bytes[1..] == bytes[..bytes.len() - 1]).then_some(bytes[0])
}

/// A copy may begin in the page before one that shows filler, and end in the page after.
fn stand_ins(tracee: &Tracee, names: &Names, pages: BTreeSet<u64>) -> Result<Vec<Place>> {
    const MARGIN: usize = LONGEST_STAND_IN;
    let mut places = BTreeSet::new();
    for page in pages {
        let mut memory = tracee.read_at(page - MARGIN as u64, MARGIN).unwrap_or_default();
        memory.resize(MARGIN, 0);
        memory.extend(tracee.read_at(page, PAGE as usize + MARGIN)?);
        let found = names.find(&memory, MARGIN + PAGE as usize).ok_or(Refusal::UsedName)?;
        places.extend(found.iter().map(|(offset, index)| (page - MARGIN as u64 + offset, *index)));
    }
    Ok(places.into_iter().collect())
}
