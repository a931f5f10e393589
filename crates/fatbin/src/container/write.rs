//! Writes containers. Uncompressed, the bytes are those of CUDA 13.0's `fatbinary`.

use std::borrow::Cow;

use super::{Compression, ENTRY_HEADER_SIZE, ENTRY_VERSION, Kind, field, flag, with_header};
use crate::span::Span;
use crate::{Arch, Cubin, Error, Result, Suffix, ptx};

const NVVM_MAGIC: [u8; 4] = [0xED, 0x43, 0x4E, 0x7F];
/// From this arch on, an entry repeats its cubin's compatibility section for the driver.
const FIRST_ARCH_WITH_COMPAT: u32 = 100;

/// An image as the assembler or the front end wrote it.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub kind: Kind,
    pub arch: Arch,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostOs {
    #[default]
    Linux,
    Mac,
    Windows,
}

/// Which images are compressed. NVVM never is, since NVIDIA's tools expect their own encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compress {
    /// PTX, and cubins that are for debugging or relocatable, as `fatbinary` does by default.
    #[default]
    Usual,
    /// PTX and all cubins, as with `--compress-all`.
    All,
}

/// The settings of one `fatbinary` command. The default is 64-bit Linux, uncompressed.
#[derive(Clone, Debug)]
pub struct Writer {
    /// `--ident`
    pub identifier: Option<Vec<u8>>,
    /// `--cmdline`: what the driver compiles the PTX with.
    pub ptxas_options: String,
    /// `--cicc-cmdline`
    pub cicc_options: String,
    /// `-g`
    pub debug: bool,
    pub host: HostOs,
    pub is_64_bit: bool,
    pub compression: Compression,
    pub compress: Compress,
    pub zstd_level: i32,
}

impl Default for Writer {
    fn default() -> Self {
        Self {
            identifier: None,
            ptxas_options: String::new(),
            cicc_options: String::new(),
            debug: false,
            host: HostOs::default(),
            is_64_bit: true,
            compression: Compression::default(),
            compress: Compress::default(),
            zstd_level: zstd::DEFAULT_COMPRESSION_LEVEL,
        }
    }
}

/// What an entry's header says of its image, which differs by kind.
#[derive(Default)]
struct Payload<'a> {
    bytes: Cow<'a, [u8]>,
    version: (u16, u16),
    /// The options descriptor's data, and the length that it declares.
    options: Option<(Vec<u8>, usize)>,
    flags: u64,
    compressible: bool,
}

impl Writer {
    /// A container of `images`, in that order. Without any it is the 16-byte header alone.
    pub fn write(&self, images: &[Image<'_>]) -> Result<Vec<u8>> {
        let entries: Vec<_> =
            images.iter().map(|image| self.entry(image)).collect::<Result<_>>()?;
        Ok(with_header(&entries))
    }

    fn entry(&self, image: &Image<'_>) -> Result<Vec<u8>> {
        let payload = match image.kind {
            Kind::Ptx => self.ptx(image)?,
            Kind::Cubin => self.cubin(image)?,
            Kind::Nvvm => self.nvvm(image)?,
            Kind::Tile | Kind::Unknown(_) => {
                Payload { bytes: image.bytes.into(), ..Payload::default() }
            }
        };
        let mut header = self.header(image, &payload)?;
        put(&mut header, field::FLAGS, (self.flags(image.arch) | payload.flags).to_le_bytes());
        let compression = if payload.compressible { self.compression } else { Compression::None };
        let stored = compression.compress(&payload.bytes, self.zstd_level)?;
        if stored.len() < payload.bytes.len() {
            with_payload(header, compression, &stored, payload.bytes.len())
        } else {
            with_payload(header, Compression::None, &payload.bytes, 0)
        }
    }

    fn header(&self, image: &Image<'_>, payload: &Payload<'_>) -> Result<Vec<u8>> {
        let mut header = vec![0; ENTRY_HEADER_SIZE];
        put(&mut header, field::KIND, image.kind.code().to_le_bytes());
        put(&mut header, field::VERSION, ENTRY_VERSION.to_le_bytes());
        put(&mut header, field::CODE_MAJOR, payload.version.0.to_le_bytes());
        put(&mut header, field::CODE_MINOR, payload.version.1.to_le_bytes());
        put(&mut header, field::ARCH, image.arch.number.to_le_bytes());
        if let Some(identifier) = &self.identifier {
            put(&mut header, field::IDENTIFIER_OFFSET, size_field(ENTRY_HEADER_SIZE)?);
            put(&mut header, field::IDENTIFIER_SIZE, size_field(identifier.len())?);
            push_padded(&mut header, &[identifier.as_slice(), &[0]].concat());
        }
        if let Some((data, length)) = &payload.options {
            let descriptor = header.len();
            put(&mut header, field::OPTIONS_OFFSET, size_field(descriptor)?);
            header.extend(size_field(descriptor + 8)?);
            header.extend(size_field(*length)?);
            push_padded(&mut header, data);
        }
        Ok(header)
    }

    fn flags(&self, arch: Arch) -> u64 {
        let host = match self.host {
            HostOs::Linux => flag::LINUX,
            HostOs::Mac => flag::MAC,
            HostOs::Windows => flag::WINDOWS,
        };
        let suffix = match arch.suffix {
            Suffix::None => 0,
            Suffix::Specific => flag::ARCH_SPECIFIC,
            Suffix::Family => flag::FAMILY_SPECIFIC,
        };
        let width = if self.is_64_bit { flag::BITS_64 } else { 0 };
        host | suffix | width | if self.debug { flag::DEBUG } else { 0 }
    }

    fn ptx(&self, image: &Image<'_>) -> Result<Payload<'static>> {
        let version = ptx::Header::parse(image.bytes)?.version;
        let mut text = ptx::minify(image.bytes);
        text.push(0);
        Ok(Payload {
            bytes: text.into(),
            version: (version.major, version.minor),
            options: Some(text_options(&self.ptxas_options)),
            flags: 0,
            compressible: true,
        })
    }

    fn cubin<'a>(&self, image: &Image<'a>) -> Result<Payload<'a>> {
        let cubin = Cubin::parse(image.bytes)?;
        if cubin.arch().number != image.arch.number {
            let (actual, wanted) = (cubin.arch(), image.arch);
            return Err(Error::new(format!("the cubin given for {wanted} is for {actual}")));
        }
        let compat = cubin.compat().filter(|_| image.arch.number >= FIRST_ARCH_WITH_COMPAT);
        Ok(Payload {
            bytes: image.bytes.into(),
            version: (1, cubin.abi_version().into()),
            options: compat.map(|compat| ([&[0], compat].concat(), compat.len())),
            flags: compat.map_or(0, |_| flag::HAS_COMPAT),
            compressible: self.compress == Compress::All || self.debug || cubin.is_relocatable(),
        })
    }

    fn nvvm<'a>(&self, image: &Image<'a>) -> Result<Payload<'a>> {
        let Some(&[major, minor, ..]) = image.bytes.strip_prefix(&NVVM_MAGIC) else {
            return Err(Error::new(format!("the image given for {} is not NVVM IR", image.arch)));
        };
        Ok(Payload {
            bytes: image.bytes.into(),
            version: (major.into(), minor.into()),
            options: Some(text_options(&self.cicc_options)),
            ..Payload::default()
        })
    }
}

/// Makes a header into an entry, by filling in its sizes and adding the stored bytes.
pub(super) fn with_payload(
    mut entry: Vec<u8>,
    compression: Compression,
    stored: &[u8],
    full_size: usize,
) -> Result<Vec<u8>> {
    let header_size = size_field(entry.len())?;
    put(&mut entry, field::HEADER_SIZE, header_size);
    put(&mut entry, field::PADDED_SIZE, (stored.len() as u64).next_multiple_of(8).to_le_bytes());
    if compression != Compression::None {
        let own = if compression == Compression::Lz4 { flag::LZ4 } else { flag::ZSTD };
        let flags = Span::new(&entry).u64(field::FLAGS) | own;
        put(&mut entry, field::FLAGS, flags.to_le_bytes());
        put(&mut entry, field::COMPRESSED_SIZE, size_field(stored.len())?);
        put(&mut entry, field::FULL_SIZE, (full_size as u64).to_le_bytes());
    }
    push_padded(&mut entry, stored);
    Ok(entry)
}

fn text_options(options: &str) -> (Vec<u8>, usize) {
    ([options.as_bytes(), &[0]].concat(), options.len())
}

pub(super) fn size_field(size: usize) -> Result<[u8; 4]> {
    let size = u32::try_from(size).map_err(|_| Error::new("a fatbin's field cannot hold 4 GiB"))?;
    Ok(size.to_le_bytes())
}

pub(super) fn put<const N: usize>(header: &mut [u8], at: usize, value: [u8; N]) {
    header[at..at + N].copy_from_slice(&value);
}

fn push_padded(entry: &mut Vec<u8>, bytes: &[u8]) {
    entry.extend_from_slice(bytes);
    entry.resize(entry.len().next_multiple_of(8), 0);
}
