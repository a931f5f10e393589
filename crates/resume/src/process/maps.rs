//! A process's memory and open files, as /proc describes it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};

use super::script::SCRATCH;
use crate::folder;
use crate::image::{Backing, Extent, OpenFile, Region, overlap};
use crate::task::{Refusal, Result};

pub const PAGE: u64 = crate::packing::PAGE as u64;
pub const HUGE_PAGE: u64 = 2 << 20;

/// Small enough to stay in the CPU's cache while it is copied, checked and copied again.
pub const BATCH: u64 = 256 << 10;

/// Of the files that stand for [fills](crate::image::Pages::fills), once they are mapped.
const FILL_ENDING: &[u8] = b".warpcc-fill (deleted)";

pub fn regions(pid: i32) -> Result<Vec<Region>> {
    let maps = fs::read(format!("/proc/{pid}/maps"))?;
    let lines = maps.split(|&byte| byte == b'\n');
    let mut regions: Vec<Region> = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.ends_with(b"[vsyscall]")) {
        match region(line) {
            Some(region) if region.start == SCRATCH => {}
            Some(region) => match regions.last_mut() {
                Some(last) if continues(last, &region) => last.end = region.end,
                _ => regions.push(region),
            },
            None => return Refusal::lasting(format!("it maps {}", String::from_utf8_lossy(line))),
        }
    }
    Ok(regions)
}

fn continues(last: &Region, next: &Region) -> bool {
    let is_blank = [last, next].iter().all(|region| region.backing == Backing::Anonymous);
    is_blank && last.end == next.start && last.protection == next.protection
}

/// `None` for memory that could not be put back.
fn region(line: &[u8]) -> Option<Region> {
    let hex = |text: &[u8]| u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok();
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut range = fields.next()?.split(|&byte| byte == b'-').map(hex);
    let (mode, offset) = (fields.next()?, hex(fields.next()?)?);
    let is_on = |(&letter, bit)| if letter == b'-' { 0 } else { bit };
    let protection = mode.iter().zip([1, 2, 4]).map(is_on).sum();
    let backing = match fields.nth(2).unwrap_or_default().trim_ascii_start() {
        _ if mode.ends_with(b"s") && protection != 1 => return None,
        b"" => Backing::Anonymous,
        b"[heap]" => Backing::Heap,
        b"[stack]" => Backing::Stack,
        name @ [b'[', b'v', ..] => Backing::Kernel(name.into()),
        path if path.ends_with(FILL_ENDING) => Backing::Anonymous,
        path @ [b'/', ..] if !path.ends_with(b" (deleted)") => {
            Backing::File { path: OsStr::from_bytes(path).into(), offset }
        }
        _ => return None,
    };
    Some(Region { start: range.next()??, end: range.next()??, protection, backing })
}

/// The pages of `region` that hold neither a file's bytes nor untouched zeroes.
pub fn written_pages(pagemap: &File, region: &Region, fills: &[Extent]) -> Result<Vec<Extent>> {
    const PRESENT_OR_SWAPPED: u8 = 0xc0;
    const OF_FILE: u8 = 0x20;
    let mut entries = vec![[0; 8]; (region.length() / PAGE) as usize];
    pagemap.read_exact_at(entries.as_flattened_mut(), region.start / PAGE * 8)?;
    let mut extents = Vec::new();
    for (address, [.., flags]) in (region.start..).step_by(PAGE as usize).zip(entries) {
        let is_fill = || fills.iter().any(|&fill| overlap(fill, (address, PAGE)));
        if (flags & PRESENT_OR_SWAPPED != 0 && flags & OF_FILE == 0) || is_fill() {
            add(&mut extents, (address, PAGE));
        }
    }
    Ok(extents)
}

pub fn add(extents: &mut Vec<Extent>, (start, length): Extent) {
    match extents.last_mut() {
        Some(last) if last.0 + last.1 == start => last.1 += length,
        _ => extents.push((start, length)),
    }
}

pub fn size(extents: &[Extent]) -> u64 {
    extents.iter().map(|(_, length)| length).sum()
}

/// The same pages, in groups of [`BATCH`] bytes at most.
pub fn batches(extents: &[Extent]) -> Vec<Vec<Extent>> {
    let (mut batches, mut room) = (Vec::<Vec<Extent>>::new(), 0);
    for &(mut start, mut length) in extents {
        while length > 0 {
            if room == 0 {
                batches.push(Vec::new());
                room = BATCH;
            }
            let part = length.min(room);
            batches.last_mut().expect("one was pushed").push((start, part));
            (start, length, room) = (start + part, length - part, room - part);
        }
    }
    batches
}

/// The bounds of code, data, heap, stack, arguments and environment, as `PR_SET_MM_MAP` takes them.
pub fn layout(pid: i32, regions: &[Region]) -> Result<[u64; 11]> {
    let stat = fs::read(format!("/proc/{pid}/stat"))?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> =
        stat.rsplit(") ").next().unwrap_or_default().split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3).and_then(|it| it.parse().ok()).unwrap_or(0);
    let mut layout = [26, 27, 45, 46, 47, 47, 28, 48, 49, 50, 51].map(field);
    if let Some(heap) = regions.iter().rfind(|region| region.backing == Backing::Heap) {
        layout[5] = heap.end;
    }
    Ok(layout)
}

/// Apart from its streams and its folder. Those that are not `known` are headers, which it only reads.
pub fn open_files(pid: i32, known: &[OpenFile]) -> Result<Vec<OpenFile>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fd"))? {
        let entry = entry?;
        let descriptor = entry.file_name().to_str().and_then(|it| it.parse().ok()).unwrap_or(0);
        if descriptor <= 2 || descriptor == folder::DESCRIPTOR {
            continue;
        }
        let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}"))?;
        let position = info.split_whitespace().nth(1).and_then(|it| it.parse().ok());
        let position = position.ok_or(io::Error::from(io::ErrorKind::InvalidData))?;
        files.push(match known.iter().find(|file| file.descriptor == descriptor) {
            Some(file) => OpenFile { position, ..file.clone() },
            None => {
                let (path, flags) = (fs::read_link(entry.path())?.into(), libc::O_RDONLY as u64);
                OpenFile { descriptor, path, flags, position, is_source: false }
            }
        });
    }
    Ok(files)
}

/// The address of each version of one of the C library's functions. There is at least one.
pub fn function(pid: i32, name: &str) -> Result<Vec<u64>> {
    let is_libc = |path: &OsStr| {
        let name = Path::new(path).file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"libc.so") || name.starts_with(b"libc-2.")
    };
    let find = |region: Region| match region.backing {
        Backing::File { path, offset: 0 } if is_libc(&path) => {
            let bytes = fs::read(path).ok()?;
            let library = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
            let symbols = library.dynamic_symbols().filter(|symbol| symbol.name() == Ok(name));
            let addresses: Vec<u64> = symbols.map(|it| region.start + it.address()).collect();
            (!addresses.is_empty()).then_some(addresses)
        }
        _ => None,
    };
    regions(pid)?.into_iter().find_map(find).map_or(Refusal::lasting("it does not load glibc"), Ok)
}
