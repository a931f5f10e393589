//! Turns a process that has just started into the one in an image.
//!
//! Pages are copied, not mapped from the file. Copying into huge pages is quicker than the faults would
//! be, the bytes that run are the bytes that were checked, and the memory behaves as it did before.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::maps::{self, BATCH, HUGE_PAGE};
use super::numbers as nr;
use super::script::Script;
use super::sys::Tracee;
use crate::image::{Backing, Image, Region, overlap};
use crate::packing;
use crate::task::{Refusal, Result};

const WRITABLE: u64 = (libc::PROT_READ | libc::PROT_WRITE) as u64;

/// Adds to `script` the calls that replace the process's mappings.
pub fn map(script: &mut Script, tracee: &Tracee, image: &Image) -> Result<()> {
    let fresh = maps::regions(tracee.pid)?;
    let is_kernels = |region: &&Region| matches!(region.backing, Backing::Kernel(_));
    for region in fresh.iter().filter(|region| !is_kernels(region)) {
        script.call(nr::MUNMAP, &[region.start, region.length()]);
    }
    let saved: Vec<&Region> = image.regions.iter().filter(is_kernels).collect();
    for region in fresh.iter().filter(is_kernels) {
        let is_same =
            |it: &&&Region| it.backing == region.backing && it.length() == region.length();
        let overlaps = |it: &&Region| overlap(it.extent(), region.extent());
        match saved.iter().find(is_same) {
            Some(old) if old.start == region.start => {}
            Some(old) if !saved.iter().any(overlaps) => {
                let how = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64;
                script
                    .call(nr::MREMAP, &[region.start, old.length(), old.length(), how, old.start]);
            }
            _ => return Refusal::passing("its vdso cannot be moved"),
        }
    }
    for region in &image.regions {
        let (start, length) = (region.start, region.length());
        let protection = if is_filled(image, region) { WRITABLE } else { region.protection };
        let flags = (libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE | libc::MAP_NORESERVE) as u64;
        let blank = flags | libc::MAP_ANONYMOUS as u64;
        match &region.backing {
            Backing::Kernel(_) => {}
            Backing::File { path, offset } => {
                script.open(path, libc::O_RDONLY as u64, 3);
                script.call(nr::MMAP, &[start, length, protection, flags, 3, *offset]);
                script.call(nr::CLOSE, &[3]);
            }
            Backing::Stack => {
                let flags = blank | libc::MAP_GROWSDOWN as u64;
                script.call(nr::MMAP, &[start, length, protection, flags, u64::MAX]);
            }
            Backing::Anonymous | Backing::Heap => {
                script.call(nr::MMAP, &[start, length, protection, blank, u64::MAX]);
                if length >= HUGE_PAGE {
                    script.try_call(nr::MADVISE, &[start, length, libc::MADV_HUGEPAGE as u64]);
                }
            }
        }
    }
    Ok(())
}

fn is_filled(image: &Image, region: &Region) -> bool {
    let mut extents = image.pages.batches.iter().flat_map(|batch| &batch.extents);
    region.protection == WRITABLE || extents.any(|&extent| overlap(extent, region.extent()))
}

/// Maps each fill from a small file, so that only the pages that are used cost anything.
pub fn map_fills(tracee: &Tracee, image: &Image, folder: &Path) -> Result<()> {
    const PIECE: u64 = 1 << 20;
    for &((start, length), byte) in &image.pages.fills {
        let (path, mut script) = (folder.join("byte.warpcc-fill"), Script::default());
        fs::write(&path, vec![byte; length.min(PIECE) as usize])?;
        script.open(path.as_os_str(), libc::O_RDONLY as u64, 3);
        for at in (start..start + length).step_by(PIECE as usize) {
            let flags = (libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE) as u64;
            script.call(nr::MMAP, &[at, PIECE.min(start + length - at), WRITABLE, flags, 3]);
        }
        script.call(nr::CLOSE, &[3]);
        script.run(tracee)?;
        fs::remove_file(path)?;
    }
    Ok(())
}

pub fn load(tracee: &Tracee, image: &Image, mut file: &File) -> Result<()> {
    let (mut packed, mut buffer) = (Vec::new(), vec![0; BATCH as usize]);
    for batch in &image.pages.batches {
        packed.resize(batch.packed_size as usize, 0);
        let pages = &mut buffer[..maps::size(&batch.extents) as usize];
        let is_whole =
            file.read_exact(&mut packed).is_ok() && crc32fast::hash(&packed) == batch.checksum;
        is_whole.then(|| packing::unpack(&packed, pages)).flatten().ok_or(Refusal::Damaged)?;
        tracee.write(&batch.extents, pages)?;
    }
    Ok(tracee.write_at(image.past.thread_id, &tracee.pid.to_le_bytes())?)
}

/// Adds to `script` the calls that put back what the kernel keeps for a process.
pub fn settle(script: &mut Script, image: &Image) {
    for region in &image.regions {
        if region.protection != WRITABLE && is_filled(image, region) {
            script.call(nr::MPROTECT, &[region.start, region.length(), region.protection]);
        }
    }
    // No auxiliary vector, and the same program file.
    let layout = script.words(&[&image.layout[..], &[0, u64::from(u32::MAX) << 32]].concat());
    script.call(nr::PRCTL, &[libc::PR_SET_MM as u64, libc::PR_SET_MM_MAP as u64, layout, 13 * 8]);
    for setting in &image.past.settings {
        let mut args = setting.args;
        if let Some((index, structure)) = &setting.structure {
            args[*index] = script.data(structure);
        }
        script.call(setting.number, &args);
    }
    let mut files: Vec<_> = image.past.open_files.iter().collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.descriptor));
    for file in files {
        let flags = file.flags & !(libc::O_CREAT | libc::O_EXCL | libc::O_TRUNC) as u64;
        script.open(&file.path, flags, file.descriptor);
        script.call(nr::LSEEK, &[file.descriptor, file.position, libc::SEEK_SET as u64]);
    }
}
