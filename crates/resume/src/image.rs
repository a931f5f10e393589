//! A saved process: its pages, then all else that is known of it, then that part's length and checksum.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::facts::Facts;
use crate::names::Place;
use crate::task::{Access, Environment, Refusal, Result, Task};

pub type Name = [u8; 32];

/// An address and a length.
pub type Extent = (u64, u64);

const TRAILER: usize = 8;

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub name: Name,
    pub past: Past,
    /// With which it asks again for what it was stopped at.
    pub registers: [u64; 27],
    pub vector_registers: Vec<u8>,
    /// The first fields of `prctl_mm_map`.
    pub layout: [u64; 11],
    pub regions: Vec<Region>,
    pub pages: Pages,
    pub files: Vec<OwnFile>,
}

/// A file that the process has made in its folder.
#[derive(Serialize, Deserialize)]
pub struct OwnFile {
    pub name: OsString,
    #[serde(serialize_with = "put_at_once", deserialize_with = "take_at_once")]
    pub contents: Vec<u8>,
}

fn put_at_once<S: Serializer>(bytes: &[u8], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_bytes(bytes)
}

fn take_at_once<'a, D: Deserializer<'a>>(from: D) -> std::result::Result<Vec<u8>, D::Error> {
    <&[u8]>::deserialize(from).map(Vec::from)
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
    /// As it was when the process started.
    pub env: Environment,
    pub has_seen_inputs: bool,
    pub settings: Vec<Setting>,
    pub open_files: Vec<OpenFile>,
    /// Standard output and standard error.
    pub printed: [Vec<u8>; 2],
    /// Where the C library keeps the thread's id.
    pub thread_id: u64,
    /// The address of `getenv`, and the code that a breakpoint there has replaced.
    pub getenv: (u64, [u8; 8]),
    /// The address of `errno`, once it is known.
    pub errno: Option<u64>,
    /// The memory that awaits the rest of each file that was read whole.
    pub rests: Vec<Extent>,
}

impl Past {
    /// Refuses unless a process that started now would have learned the same.
    pub fn check(
        &self,
        task: &Task,
        env: &Environment,
        observer: &mut dyn FnMut(&Access),
    ) -> Result<()> {
        self.facts.variables().try_for_each(|name| self.check_variable(name, task, env))?;
        self.facts.check(task, observer)
    }

    pub fn check_variable(&self, name: &OsStr, task: &Task, env: &Environment) -> Result<()> {
        if task.withheld.iter().any(|it| it == name) {
            return Refusal::lasting(format!("it reads the variable {}", name.display()));
        }
        let [then, now] = [&self.env, env].map(|env| env.iter().find(|(known, _)| known == name));
        if then == now { Ok(()) } else { Err(Refusal::Stale(name.into())) }
    }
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
