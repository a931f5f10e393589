//! Reads containers in place. Only `Entry::contents` touches a payload.

use std::borrow::Cow;

use super::{
    Compression, ENTRY_HEADER_SIZE, HEADER_SIZE, Kind, MAGIC, VERSION, concat, field, flag,
};
use crate::span::{Span, until_nul};
use crate::{Arch, MAX_MODULES, PtxVersion, Release, Result, Suffix};

/// One container, whose headers have all been checked. The driver loads it as one module.
#[derive(Clone, Copy, Debug)]
pub struct Fatbin<'a> {
    span: Span<'a>,
}

impl<'a> Fatbin<'a> {
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC)
    }

    /// Reads the container at the start of `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::read(Span::new(bytes))
    }

    /// Reads the containers that fill a file or a section, back to back or with zeros between.
    pub(crate) fn read_all(mut rest: Span<'a>, fatbins: &mut Vec<Self>) -> Result<()> {
        loop {
            rest = rest.skip_padding();
            if rest.bytes.is_empty() {
                return Ok(());
            }
            if fatbins.len() == MAX_MODULES {
                return Err(rest.error(format!("there are more than {MAX_MODULES} fatbins")));
            }
            let fatbin = Self::read(rest)?;
            rest = rest.skip(fatbin.bytes().len());
            fatbins.push(fatbin);
        }
    }

    pub(crate) fn read(rest: Span<'a>) -> Result<Self> {
        let header = rest.part(0, HEADER_SIZE as u64, "a fatbin's header")?;
        if !Self::has_magic(header.bytes) {
            return Err(rest.error("a fatbin should start here, but its magic number is missing"));
        }
        let (version, header_size) = (header.u16(4), header.u16(6));
        if version != VERSION || usize::from(header_size) != HEADER_SIZE {
            return Err(rest.error(format!(
                "unknown fatbin format: version {version} with a header of {header_size} bytes"
            )));
        }
        let span = rest.part(0, header.u64(8).saturating_add(HEADER_SIZE as u64), "a fatbin")?;
        let mut entries = span.skip(HEADER_SIZE);
        while !entries.bytes.is_empty() {
            let entry = Entry::read(entries)?;
            if entry.is_pack() {
                concat::check(entry.header(), entry.full_size())?;
            }
            entries = entries.skip(entry.span.bytes.len());
        }
        Ok(Self { span })
    }

    /// Where the container starts in the file.
    pub fn offset(&self) -> usize {
        self.span.offset
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.span.bytes
    }

    /// One for each image, also where `--concat` has packed several together.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.stored_entries().flat_map(Entry::images)
    }

    pub(super) fn stored_entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let mut rest = self.span.skip(HEADER_SIZE);
        std::iter::from_fn(move || {
            if rest.bytes.is_empty() {
                return None;
            }
            let entry = Entry::read(rest).ok()?;
            rest = rest.skip(entry.span.bytes.len());
            Some(entry)
        })
    }
}

/// One image and its header.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The entry as it is stored, which may be a pack of images.
    pub(super) span: Span<'a>,
    /// In a pack, this image's own header.
    packed: Option<Span<'a>>,
}

impl<'a> Entry<'a> {
    fn read(rest: Span<'a>) -> Result<Self> {
        let header = rest.part(0, ENTRY_HEADER_SIZE as u64, "a fatbin entry's header")?;
        let header_size = u64::from(header.u32(field::HEADER_SIZE));
        if header_size < ENTRY_HEADER_SIZE as u64 {
            return Err(rest.error(format!(
                "a fatbin entry's header claims {header_size} bytes, less than its fixed fields"
            )));
        }
        let padded = header.u64(field::PADDED_SIZE);
        let span = rest.part(0, header_size.saturating_add(padded), "a fatbin entry")?;
        let entry = Self { span, packed: None };
        let compressed = u64::from(header.u32(field::COMPRESSED_SIZE));
        if entry.compression() != Compression::None && compressed > padded {
            return Err(rest.error(format!(
                "a fatbin entry claims {compressed} compressed bytes and holds {padded}"
            )));
        }
        Ok(entry)
    }

    fn is_pack(&self) -> bool {
        self.header().u16(field::KIND) == concat::KIND
    }

    pub(super) fn images(self) -> impl Iterator<Item = Self> {
        let headers = self.is_pack().then(|| concat::headers(self.header()).map_while(Result::ok));
        let alone = headers.is_none().then_some(self);
        headers
            .into_iter()
            .flatten()
            .map(move |own| Self { packed: Some(own), ..self })
            .chain(alone)
    }

    /// The entry that holds this image among others. Expanding it once serves them all: see
    /// [`Self::contents_in`].
    pub fn pack(&self) -> Option<Self> {
        self.packed.map(|_| Self { packed: None, ..*self })
    }

    /// Where the entry's header starts in the file.
    pub fn offset(&self) -> usize {
        self.header().offset
    }

    pub fn kind(&self) -> Kind {
        Kind::from_code(self.header().u16(field::KIND))
    }

    pub fn arch(&self) -> Arch {
        let suffix = if self.has(flag::ARCH_SPECIFIC) {
            Suffix::Specific
        } else if self.has(flag::FAMILY_SPECIFIC) {
            Suffix::Family
        } else {
            Suffix::None
        };
        Arch { number: self.header().u32(field::ARCH), suffix }
    }

    /// Major and minor. For a cubin the minor is its ABI version.
    pub fn code_version(&self) -> (u16, u16) {
        (self.header().u16(field::CODE_MAJOR), self.header().u16(field::CODE_MINOR))
    }

    pub fn ptx_version(&self) -> Option<PtxVersion> {
        let (major, minor) = self.code_version();
        (self.kind() == Kind::Ptx).then_some(PtxVersion::new(major, minor))
    }

    /// For Tile IR, the release that defines its bytecode.
    pub fn tile_version(&self) -> Option<Release> {
        let [major, minor] = self.code_version().0.to_be_bytes();
        (self.kind() == Kind::Tile).then_some(Release::new(major.into(), minor.into()))
    }

    pub fn compression(&self) -> Compression {
        let flags = self.span.u64(field::FLAGS);
        if flags & flag::ZSTD != 0 {
            Compression::Zstd
        } else if flags & flag::LZ4 != 0 {
            Compression::Lz4
        } else {
            Compression::None
        }
    }

    pub fn is_debug(&self) -> bool {
        self.has(flag::DEBUG)
    }

    /// Whether the payload is in an encoding of NVIDIA's own, which `contents` cannot undo.
    pub fn is_opaque(&self) -> bool {
        self.has(flag::OPAQUE) || self.pack().is_some_and(|pack| pack.is_opaque())
    }

    /// The source's name, which nvcc records for `-G` and `-lineinfo`.
    pub fn identifier(&self) -> Option<&'a [u8]> {
        self.header_text(field::IDENTIFIER_OFFSET, field::IDENTIFIER_SIZE)
    }

    /// The options with which the driver or the linker is to compile PTX or NVVM.
    pub fn options(&self) -> Option<&'a [u8]> {
        let descriptor = self.header().u32(field::OPTIONS_OFFSET) as usize;
        let inside = (ENTRY_HEADER_SIZE..=self.header().bytes.len() - 8).contains(&descriptor);
        let compiled_later = matches!(self.kind(), Kind::Ptx | Kind::Nvvm | Kind::Tile);
        (inside && compiled_later).then(|| self.header_text(descriptor, descriptor + 4))?
    }

    /// The payload as the container holds it. Images in a pack have the same one.
    pub fn stored(&self) -> &'a [u8] {
        self.payload().bytes
    }

    /// The bytes that it takes. Images in a pack share those by their expanded sizes.
    pub fn stored_size(&self) -> u64 {
        let stored = self.stored().len() as u64;
        let (Some(own), Some(pack)) = (self.packed, self.pack()) else { return stored };
        let share = |at: u64| {
            (u128::from(at) * u128::from(stored) / u128::from(pack.full_size().max(1))) as u64
        };
        let start = u64::from(own.u32(concat::IMAGE_OFFSET));
        share(start + self.full_size()) - share(start)
    }

    /// The size that the header gives for the expanded image.
    pub fn full_size(&self) -> u64 {
        match (self.packed, self.compression()) {
            (Some(own), _) => own.u64(field::PADDED_SIZE),
            (None, Compression::None) => self.stored().len() as u64,
            (None, _) => self.span.u64(field::FULL_SIZE),
        }
    }

    /// The image as a file: expanded, and PTX without its closing NUL.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        if self.is_opaque() {
            return Err(self
                .span
                .error("the image is in an encoding that only NVIDIA's tools read"));
        }
        if let Some(pack) = self.pack() {
            return Ok(self.contents_in(&pack.contents()?)?.to_vec().into());
        }
        let mut contents = self.compression().expand(self.payload(), self.full_size())?;
        if self.kind() == Kind::Ptx {
            match &mut contents {
                Cow::Borrowed(text) => *text = until_nul(text),
                Cow::Owned(text) => text.truncate(until_nul(text).len()),
            }
        }
        Ok(contents)
    }

    /// As [`Self::contents`], from those of its [pack](Self::pack).
    pub fn contents_in<'p>(&self, pack: &'p [u8]) -> Result<&'p [u8]> {
        let part = self.part_of(pack)?;
        Ok(if self.kind() == Kind::Ptx { until_nul(part) } else { part })
    }

    pub(super) fn part_of<'p>(&self, pack: &'p [u8]) -> Result<&'p [u8]> {
        let start = self.packed.map_or(0, |own| own.u32(concat::IMAGE_OFFSET));
        let part = Span::new(pack).part(start.into(), self.full_size(), "a concatenated image");
        part.map(|part| part.bytes).map_err(|error| self.header().error(error.message))
    }

    fn has(&self, flag: u64) -> bool {
        self.header().u64(field::FLAGS) & flag != 0
    }

    fn header_size(&self) -> usize {
        self.span.u32(field::HEADER_SIZE) as usize
    }

    pub(super) fn header(&self) -> Span<'a> {
        self.packed.unwrap_or(Span { bytes: &self.span.bytes[..self.header_size()], ..self.span })
    }

    fn header_text(&self, offset_field: usize, size_field: usize) -> Option<&'a [u8]> {
        let header = self.header().bytes;
        let text = header.get(self.header().u32(offset_field) as usize..)?;
        text.get(..self.header().u32(size_field) as usize).filter(|text| !text.is_empty())
    }

    fn payload(&self) -> Span<'a> {
        let mut payload = self.span.skip(self.header_size());
        if self.compression() != Compression::None {
            payload.bytes = &payload.bytes[..self.span.u32(field::COMPRESSED_SIZE) as usize];
        }
        payload
    }
}
