//! Cubins: the ELF files that ptxas and nvlink write.

use std::fmt;

use memchr::memmem;
use object::elf::{
    ET_REL, FileHeader64, SHT_SYMTAB, STT_FILE, STT_FUNC, STT_NOTYPE, STT_SECTION, SectionHeader64,
};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian, LittleEndian as LE};

use crate::span::until_nul;
use crate::{Arch, Error, Result, Suffix};

type Elf = FileHeader64<LittleEndian>;

const EM_CUDA: u16 = 190;
/// In `st_other`: the function is a kernel.
pub(crate) const STO_CUDA_ENTRY: u8 = 0x10;
/// This ABI moved the arch within `e_flags`, and the toolkit's release into a note.
const ABI_WITH_NOTES: u8 = 8;
const ABI_7_ARCH_SPECIFIC: u32 = 0x800;

/// A kernel's mangled name, and its machine code or its PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    pub name: &'a str,
    pub code: &'a [u8],
}

/// A release of CUDA, such as 12.9.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    pub major: u32,
    pub minor: u32,
}

impl Release {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.major, self.minor))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cubin<'a> {
    bytes: &'a [u8],
    header: &'a Elf,
    pub(crate) sections: SectionTable<'a, Elf>,
}

impl<'a> Cubin<'a> {
    /// Whether `bytes` start like an ELF file for an NVIDIA GPU.
    pub fn has_magic(bytes: &[u8]) -> bool {
        bytes.starts_with(b"\x7fELF") && bytes.get(18..20) == Some(&EM_CUDA.to_le_bytes())
    }

    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !Self::has_magic(bytes) {
            return Err(Error::at(0, "the image is not a cubin"));
        }
        let header = Elf::parse(bytes).map_err(damaged)?;
        // They come last, so they are the first thing that a cut file lacks.
        header.program_headers(LE, bytes).map_err(damaged)?;
        Ok(Self { bytes, header, sections: header.sections(LE, bytes).map_err(damaged)? })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// 7 up to CUDA 12 (before sm_100), then 8. nvlink refuses an ABI newer than its own.
    pub fn abi_version(&self) -> u8 {
        self.header.e_ident.abi_version
    }

    pub fn arch(&self) -> Arch {
        let flags = self.header.e_flags(LE);
        if self.abi_version() < ABI_WITH_NOTES {
            let specific = flags & ABI_7_ARCH_SPECIFIC != 0;
            let suffix = if specific { Suffix::Specific } else { Suffix::None };
            return Arch { number: flags & 0xff, suffix };
        }
        // Only the recorded command line tells sm_100f from sm_100.
        let number = (flags >> 8) & 0xff;
        let recorded = self.tool_note_after("-arch ", b' ').and_then(Arch::parse);
        recorded.filter(|arch| arch.number == number).unwrap_or(Arch::new(number))
    }

    /// Whether it still needs a device link.
    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == ET_REL
    }

    /// The release of the tool that wrote the cubin, if it is recorded.
    pub fn toolkit_release(&self) -> Option<Release> {
        if self.abi_version() < ABI_WITH_NOTES {
            let number = self.header.e_version(LE);
            return (number >= 10).then_some(Release::new(number / 10, number % 10));
        }
        let (major, minor) = self.tool_note_after("release ", b',')?.split_once('.')?;
        Some(Release::new(major.parse().ok()?, minor.parse().ok()?))
    }

    /// The kernels that it defines. Each one's code includes the functions placed in its section.
    pub fn kernels(&self) -> Result<Vec<Kernel<'a>>> {
        let symbols = self.sections.symbols(LE, self.bytes, SHT_SYMTAB).map_err(damaged)?;
        let mut kernels = Vec::new();
        let mut total = 0;
        for (index, symbol) in symbols.enumerate() {
            if symbol.st_type() != STT_FUNC || symbol.st_other() & STO_CUDA_ENTRY == 0 {
                continue;
            }
            let Some(section) = symbols.symbol_section(LE, symbol, index).map_err(damaged)? else {
                continue;
            };
            let code = self.sections.section(section).and_then(|text| text.data(LE, self.bytes));
            let name = symbols.symbol_name(LE, symbol).map_err(damaged)?;
            // Symbols that share one long name would make the answer far larger than the file.
            total += name.len();
            if total > self.bytes.len() {
                return Err(damaged("its kernels' names overlap"));
            }
            let name = str::from_utf8(name).map_err(damaged)?;
            kernels.push(Kernel { name, code: code.map_err(damaged)? });
        }
        Ok(kernels)
    }

    /// Whether it defines no function, variable or texture.
    pub(crate) fn is_blank(&self) -> bool {
        self.sections.symbols(LE, self.bytes, SHT_SYMTAB).is_ok_and(|symbols| {
            let mut defined = symbols.iter().filter(|symbol| !symbol.is_undefined(LE));
            defined.all(|symbol| matches!(symbol.st_type(), STT_NOTYPE | STT_SECTION | STT_FILE))
        })
    }

    /// The section that tells the driver which GPUs can run the code.
    pub(crate) fn compat(&self) -> Option<&'a [u8]> {
        self.section(".nv.compat\0")
    }

    fn tool_note_after(&self, label: &str, end: u8) -> Option<&'a str> {
        let note = self.section(".note.nv.tkinfo\0")?;
        let rest = until_nul(&note[memmem::find(note, label.as_bytes())? + label.len()..]);
        str::from_utf8(rest.split(|byte| *byte == end).next()?).ok()
    }

    fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.sections.iter().find(|it| self.is_named(it, name))?.data(LE, self.bytes).ok()
    }

    /// Comparing in place, unlike a lookup by name, never reads a long name to its end.
    pub(crate) fn is_named(&self, section: &SectionHeader64<LittleEndian>, start: &str) -> bool {
        let name = || {
            let names = self.header.section_strings_index(LE, self.bytes).ok()?;
            let names = self.sections.section(names).ok()?.data(LE, self.bytes).ok()?;
            names.get(section.sh_name(LE) as usize..)
        };
        name().is_some_and(|name| name.starts_with(start.as_bytes()))
    }
}

pub(crate) fn damaged(reason: impl fmt::Display) -> Error {
    Error::at(0, format!("the cubin is damaged: {reason}"))
}
