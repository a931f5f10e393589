//! Tells which device code one file or archive member holds.

use std::collections::BTreeSet;

use super::elf::{self, Elf};
use super::wrappers::{self, PLAIN_SECTION};
use crate::span::Span;
use crate::{
    Archive, Cubin, DeviceImage, Fatbin, Form, MAX_MODULES, Member, OffloadImage, Result, ptx,
};

const RELOCATABLE_SECTION: &str = "__nv_relfatbin\0";
const MODULE_ID_SECTION: &str = "__nv_module_id\0";
const OFFLOAD_SECTION: &str = ".llvm.offloading";
/// The sections in which gcc and clang keep IR beside, or instead of, machine code.
const IR_SECTIONS: [&str; 3] = [".gnu.lto_", ".llvm.lto\0", ".llvmbc\0"];

/// What a file is, by its first bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// A relocatable host object.
    Object,
    /// An executable or a shared library.
    Linked,
    /// Open it with [`Archive::parse`] and scan each member.
    Archive,
    Bitcode,
    Fatbin,
    Cubin,
    Ptx,
    Offload,
    #[default]
    Other,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            _ if Cubin::has_magic(bytes) => Self::Cubin,
            _ if bytes.starts_with(elf::MAGIC) => match bytes.get(16..18) {
                Some([1, 0]) => Self::Object,
                _ => Self::Linked,
            },
            [b'B', b'C', 0xC0, 0xDE, ..] | [0xDE, 0xC0, 0x17, 0x0B, ..] => Self::Bitcode,
            _ if Archive::has_magic(bytes) => Self::Archive,
            _ if Fatbin::has_magic(bytes) => Self::Fatbin,
            _ if OffloadImage::has_magic(bytes) => Self::Offload,
            _ if ptx::Header::parse(bytes).is_ok() => Self::Ptx,
            _ => Self::Other,
        }
    }
}

/// One file can hold several forms at once, as after `ld -r`. A bare cubin or PTX file holds none
/// of them, and is told by its `format`.
#[derive(Clone, Debug, Default)]
pub struct DeviceCode<'a> {
    pub format: Format,
    /// Fatbins that are ready to load: from `.nv_fatbin`, or a fatbin file.
    pub plain: Vec<Fatbin<'a>>,
    /// Fatbins that await NVIDIA's device link, from `__nv_relfatbin`.
    pub relocatable: Vec<Fatbin<'a>>,
    /// The ids of the `relocatable` modules.
    pub module_ids: Vec<&'a str>,
    /// The modules that a device link has already put into this file's `plain` fatbin.
    pub linked_module_ids: Vec<&'a str>,
    /// Images in LLVM's offload format.
    pub offload: Vec<OffloadImage<'a>>,
    /// The file is, or carries, IR for the host's link-time optimizer. Device code in it is unseen.
    pub host_lto: bool,
    /// The offsets of the `plain` fatbins that a device link wrote.
    pub(crate) device_linked: BTreeSet<usize>,
    pub(crate) bare: Option<DeviceImage<'a>>,
}

impl<'a> DeviceCode<'a> {
    /// Reads headers only. A file of an unknown format holds nothing, and is no error.
    pub fn scan(bytes: &'a [u8]) -> Result<Self> {
        Self::read(Span::new(bytes))
    }

    /// Whether no fatbin and no offload image was found.
    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.relocatable.is_empty() && self.offload.is_empty()
    }

    /// Whether this is the output of a device link.
    pub fn is_device_linked(&self) -> bool {
        !self.linked_module_ids.is_empty()
    }

    pub(crate) fn read(file: Span<'a>) -> Result<Self> {
        let mut code = Self { format: Format::of(file.bytes), ..Self::default() };
        match code.format {
            Format::Object | Format::Linked => code.read_sections(&Elf::read(file)?)?,
            Format::Fatbin => Fatbin::read_all(file, &mut code.plain)?,
            Format::Offload => OffloadImage::read_all(file, &mut code.offload)?,
            Format::Bitcode => code.host_lto = true,
            Format::Cubin => code.bare = Some(DeviceImage::of_cubin(file)?),
            Format::Ptx => code.bare = Some(DeviceImage::loose(Form::Ptx, None, file)),
            Format::Archive | Format::Other => {}
        }
        Ok(code)
    }

    fn read_sections(&mut self, elf: &Elf<'a>) -> Result<()> {
        // Sections that overlap could have the same bytes read over and over.
        let mut unread = elf.file.bytes.len();
        let mut data = |section| {
            let data = elf.data(section)?;
            let rest = unread.checked_sub(data.bytes.len());
            unread = rest.ok_or_else(|| data.error("the ELF file's sections overlap"))?;
            Ok(data)
        };
        for section in 0..elf.count() {
            let named = |name: &str| elf.is_named(section, name);
            if named(PLAIN_SECTION) {
                Fatbin::read_all(data(section)?, &mut self.plain)?;
            } else if named(RELOCATABLE_SECTION) {
                Fatbin::read_all(data(section)?, &mut self.relocatable)?;
            } else if named(OFFLOAD_SECTION) {
                OffloadImage::read_all(data(section)?, &mut self.offload)?;
            } else if named(MODULE_ID_SECTION) {
                self.read_module_ids(data(section)?)?;
            } else if IR_SECTIONS.into_iter().any(named) {
                self.host_lto = self.format == Format::Object;
            }
        }
        if self.is_device_linked() {
            self.device_linked = match (self.format, self.plain.as_slice()) {
                (Format::Linked, _) => wrappers::device_linked(elf)?,
                (_, [only]) => [only.offset()].into(),
                _ => BTreeSet::new(),
            };
        }
        Ok(())
    }

    fn read_module_ids(&mut self, section: Span<'a>) -> Result<()> {
        let lines = section.bytes.split(|byte| matches!(byte, 0 | b'\n'));
        // nvcc leaves the name of an unexpanded macro in objects that are not relocatable.
        for line in lines.filter(|line| !matches!(*line, b"" | b"__NV_MODULE_ID")) {
            let line =
                str::from_utf8(line).map_err(|_| section.error("a module id is not UTF-8"))?;
            if self.module_ids.len() + self.linked_module_ids.len() == MAX_MODULES {
                return Err(section.error(format!("there are more than {MAX_MODULES} module ids")));
            }
            match line.strip_prefix("def ") {
                Some(id) => self.linked_module_ids.push(id),
                None => self.module_ids.push(line),
            }
        }
        Ok(())
    }
}

impl<'a> Member<'a> {
    /// Scans the member, with offsets counted from the archive's start. `None` in a thin archive.
    pub fn scan(&self) -> Option<Result<DeviceCode<'a>>> {
        self.bytes.map(|bytes| DeviceCode::read(Span { bytes, offset: self.offset }))
    }
}
