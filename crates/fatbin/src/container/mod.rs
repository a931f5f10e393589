//! NVIDIA's fatbin container: a 16-byte header, then one entry per image. All little-endian.

mod compression;
mod concat;
mod read;
mod retain;
mod write;

pub use compression::{Compression, MAX_IMAGE_SIZE};
pub use read::{Entry, Fatbin};
pub use write::{Compress, HostOs, Image, Writer};

const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const VERSION: u16 = 1;
const HEADER_SIZE: usize = 16;
const ENTRY_VERSION: u16 = 0x0101;
/// The fixed part of an entry's header. The identifier and the options follow it.
const ENTRY_HEADER_SIZE: usize = 64;

/// Where each field lies in an entry's header.
mod field {
    pub const KIND: usize = 0;
    pub const VERSION: usize = 2;
    pub const HEADER_SIZE: usize = 4;
    pub const PADDED_SIZE: usize = 8;
    pub const COMPRESSED_SIZE: usize = 16;
    pub const OPTIONS_OFFSET: usize = 20;
    pub const CODE_MINOR: usize = 24;
    pub const CODE_MAJOR: usize = 26;
    pub const ARCH: usize = 28;
    pub const IDENTIFIER_OFFSET: usize = 32;
    pub const IDENTIFIER_SIZE: usize = 36;
    pub const FLAGS: usize = 40;
    pub const FULL_SIZE: usize = 56;
}

mod flag {
    pub const BITS_64: u64 = 0x1;
    pub const DEBUG: u64 = 0x2;
    pub const LINUX: u64 = 0x10;
    pub const MAC: u64 = 0x20;
    pub const WINDOWS: u64 = 0x40;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    /// Set on compressed NVVM, whose payload only NVIDIA's tools can read.
    pub const OPAQUE: u64 = 0x1_0000;
    pub const ARCH_SPECIFIC: u64 = 0x10_0000;
    pub const FAMILY_SPECIFIC: u64 = 0x20_0000;
    pub const HAS_COMPAT: u64 = 0x100_0000;
}

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Machine code, as an ELF file.
    Cubin,
    Ptx,
    /// The IR of NVIDIA's link-time optimizer.
    Nvvm,
    /// The bytecode of tile kernels, which `tileiras` or the driver compiles.
    Tile,
    Unknown(u16),
}

impl Kind {
    fn from_code(code: u16) -> Self {
        match code {
            1 => Self::Ptx,
            2 => Self::Cubin,
            8 => Self::Nvvm,
            128 => Self::Tile,
            other => Self::Unknown(other),
        }
    }

    fn code(self) -> u16 {
        match self {
            Self::Ptx => 1,
            Self::Cubin => 2,
            Self::Nvvm => 8,
            Self::Tile => 128,
            Self::Unknown(code) => code,
        }
    }
}

/// Puts the container's header before entries that are already encoded.
fn with_header(entries: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let size: usize = entries.iter().map(|entry| entry.as_ref().len()).sum();
    let mut bytes = Vec::with_capacity(HEADER_SIZE + size);
    bytes.extend(MAGIC);
    bytes.extend(VERSION.to_le_bytes());
    bytes.extend((HEADER_SIZE as u16).to_le_bytes());
    bytes.extend((size as u64).to_le_bytes());
    entries.iter().for_each(|entry| bytes.extend_from_slice(entry.as_ref()));
    bytes
}
