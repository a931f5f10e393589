//! A saved process: its pages, then all else that is known of it, then that part's length and checksum.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::facts::Facts;
use crate::names::Place;
use crate::task::{Refusal, Result};

pub type Name = [u8; 32];

/// An address and a length.
pub type Extent = (u64, u64);

const TRAILER: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub name: Name,
    pub past: Past,
    pub registers: [u64; 27],
    pub vector_registers: Vec<u8>,
    /// The first fields of `prctl_mm_map`.
    pub layout: [u64; 11],
    pub regions: Vec<Region>,
    pub pages: Pages,
    /// The files that it has made in its folder.
    pub files: Vec<(OsString, Vec<u8>)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pages {
    /// In the order in which they are stored.
    pub batches: Vec<Batch>,
    /// Stretches of anonymous memory that hold one byte over and over.
    pub fills: Vec<(Extent, u8)>,
    pub stand_ins: Vec<Place>,
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    pub extents: Vec<Extent>,
    pub packed_size: u32,
    pub checksum: u32,
}

/// What a process's system calls have told it and changed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Past {
    pub facts: Facts,
    pub has_seen_inputs: bool,
    pub settings: Vec<Setting>,
    pub open_files: Vec<OpenFile>,
    /// Standard output and standard error.
    pub printed: [Vec<u8>; 2],
    /// Where the C library keeps the thread's id.
    pub thread_id: u64,
    /// The address of `getenv`.
    pub getenv: u64,
}

/// A call that changed what the kernel keeps for the process, and has to be made again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setting {
    pub number: u64,
    pub args: [u64; 6],
    /// The argument that points to a structure, and what that held.
    pub structure: Option<(usize, Vec<u8>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OpenFile {
    pub descriptor: u64,
    pub path: OsString,
    pub flags: u64,
    pub position: u64,
    pub is_source: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub protection: u64,
    pub backing: Backing,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backing {
    Anonymous,
    Heap,
    Stack,
    File {
        path: OsString,
        offset: u64,
    },
    /// The vdso and its data, by name.
    Kernel(Vec<u8>),
}

impl Region {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    pub fn extent(&self) -> Extent {
        (self.start, self.length())
    }
}

pub fn overlap(one: Extent, other: Extent) -> bool {
    one.0 < other.0.saturating_add(other.1) && other.0 < one.0.saturating_add(one.1)
}

impl Image {
    /// To follow the pages.
    pub fn write(&self, mut file: &File) -> Result<()> {
        let mut bytes = postcard::to_stdvec(self).map_err(std::io::Error::other)?;
        let trailer = [bytes.len() as u32, crc32fast::hash(&bytes)];
        bytes.extend(trailer.iter().flat_map(|word| word.to_le_bytes()));
        Ok(file.write_all(&bytes)?)
    }

    /// The pages are checked as they are loaded.
    pub fn read(file: &File, name: Name) -> Result<Self> {
        let read = || {
            let end = file.metadata().ok()?.len().checked_sub(TRAILER as u64)?;
            let mut trailer = [0; TRAILER];
            file.read_exact_at(&mut trailer, end).ok()?;
            let (&[length, checksum], _) = trailer.as_chunks() else { return None };
            let [length, checksum] = [length, checksum].map(u32::from_le_bytes);
            let start = end.checked_sub(length.into())?;
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, start).ok()?;
            (crc32fast::hash(&bytes) == checksum).then_some(())?;
            let image: Self = postcard::from_bytes(&bytes).ok()?;
            let pages: u64 = image.pages.batches.iter().map(|it| u64::from(it.packed_size)).sum();
            (image.name == name && pages == start).then_some(image)
        };
        read().ok_or(Refusal::Damaged)
    }
}
