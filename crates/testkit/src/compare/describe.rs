//! Takes a file apart into facts, down to the cubins in its images.

use std::ffi::CStr;
use std::fmt::Write;
use std::path::Path;

use object::read::archive::ArchiveFile;
use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64, FileHeader, SectionHeader};
use object::{LittleEndian as Le, elf};
use object::{Object, ObjectComdat, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};

use super::container::{self, holds_images};
use super::facts::{Facts, Outcome};

type File<'a> = ElfFile64<'a, Le>;
type Section<'a> = ElfSection64<'a, 'a, Le>;
type Symbol<'a> = ElfSymbol64<'a, 'a, Le>;

impl Facts {
    pub(super) fn describe(&mut self, within: &str, bytes: &[u8]) -> Outcome {
        if bytes.starts_with(&elf::ELFMAG) {
            describe_elf(self, within, bytes)
        } else if container::is_container(bytes) {
            self.describe_images(within, bytes)
        } else if bytes.starts_with(&object::archive::MAGIC) {
            ArchiveFile::parse(bytes)?.members().enumerate().try_for_each(|(index, member)| {
                self.describe(&format!("{within}member {index}: "), member?.data(bytes)?)
            })
        } else {
            self.add(format!("{within}contents"), bytes);
            Ok(())
        }
    }

    fn describe_images(&mut self, within: &str, bytes: &[u8]) -> Outcome {
        let images = container::parse(bytes)?;
        let names: Vec<_> = images.iter().map(|image| image.name.as_str()).collect();
        self.add(format!("{within}images"), names.join(", "));
        for image in &images {
            let name = self.unique(format!("{within}{}", image.name));
            self.add(format!("{name}: header"), image.header.as_str());
            self.describe(&format!("{name}: "), &image.bytes)?;
        }
        Ok(())
    }
}

fn describe_elf(facts: &mut Facts, within: &str, bytes: &[u8]) -> Outcome {
    const EM_CUDA: u16 = 190;
    // A cubin's tables are not all of the standard kinds, so only its section list is parsed.
    let header = elf::FileHeader64::<Le>::parse(bytes)?;
    let (kind, machine, flags) = (header.e_type(Le), header.e_machine(Le), header.e_flags(Le));
    let abi = (header.e_ident.os_abi, header.e_ident.abi_version);
    let summary = format!("type {kind}, machine {machine}, flags {flags:#x}, ABI {abi:?}");
    facts.add(format!("{within}ELF header"), summary);
    if machine == EM_CUDA {
        describe_cubin(facts, within, header, bytes)
    } else {
        describe_host(facts, within, &File::parse(bytes)?)
    }
}

fn describe_cubin(
    facts: &mut Facts,
    within: &str,
    header: &elf::FileHeader64<Le>,
    bytes: &[u8],
) -> Outcome {
    let sections = header.sections(Le, bytes)?;
    for section in sections.iter() {
        let name = String::from_utf8_lossy(sections.section_name(Le, section)?);
        if name == ".note.nv.tkinfo" {
            continue;
        }
        let (link, info, size) = (section.sh_link(Le), section.sh_info(Le), section.sh_size(Le));
        let shape = format!("{}, link {link}, info {info:#x}, size {size}", shape(section));
        facts.add(format!("{within}section {name}: shape"), shape);
        // These reserve memory and have no bytes in the file, whatever their type says.
        let reserves =
            [".nv.shared", ".nv_debug.shared", ".nv.local"].iter().any(|kind| name.contains(kind));
        if !reserves && !name.ends_with(".nv.global") {
            facts.add(format!("{within}section {name}"), section.data(Le, bytes)?);
        }
    }
    Ok(())
}

fn shape(section: &elf::SectionHeader64<Le>) -> String {
    let (kind, flags, align) =
        (section.sh_type(Le), section.sh_flags(Le), section.sh_addralign(Le));
    format!("type {kind:#x}, flags {flags:#x}, alignment {align}")
}

fn describe_host(facts: &mut Facts, within: &str, file: &File) -> Outcome {
    for section in file.sections() {
        describe_section(facts, within, file, &section)?;
    }
    for symbol in file.symbols() {
        if !matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section) {
            let name = stable_name(symbol.name()?);
            facts.add(format!("{within}symbol {name}"), definition(file, &symbol)?);
        }
    }
    for group in file.comdats() {
        let members = group.sections().map(|index| Ok(file.section_by_index(index)?.name()?));
        let members = members.collect::<Outcome<Vec<_>>>()?.join(" ");
        facts.add(format!("{within}group {}", group.name()?), members);
    }
    Ok(())
}

fn describe_section(facts: &mut Facts, within: &str, file: &File, section: &Section) -> Outcome {
    const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;
    let (header, name) = (section.elf_section_header(), section.name()?);
    // These hold indices and offsets; what they refer to is described by name instead.
    let tables =
        [elf::SHT_SYMTAB, elf::SHT_STRTAB, elf::SHT_RELA, elf::SHT_GROUP, SHT_LLVM_ADDRSIG];
    if tables.contains(&header.sh_type(Le)) || is_debug_text(name) || name == ".note.gnu.build-id" {
        return Ok(());
    }
    let label = facts.unique(format!("{within}section {}", stable_name(name)));
    facts.add(format!("{label}: shape"), shape(header));
    if holds_images(name) {
        return facts.describe_images(&format!("{label}: "), section.data()?);
    }
    facts.add(format!("{label}: size"), section.size().to_string());
    facts.add(format!("{label}: contents"), section.data()?);
    let mut relocations = String::new();
    for (offset, relocation) in section.relocations() {
        let target = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                target(file, &file.symbol_by_index(index)?, relocation.addend())?
            }
            other => format!("{other:?}{:+}", relocation.addend()),
        };
        writeln!(relocations, "{offset:#x} {:?} {target}", relocation.flags())?;
    }
    facts.add(format!("{label}: relocations"), relocations);
    Ok(())
}

fn definition(file: &File, symbol: &Symbol) -> Outcome<String> {
    let (info, other) = (symbol.elf_symbol().st_info, symbol.elf_symbol().st_other);
    let place = match symbol.section_index() {
        Some(index) => stable_name(file.section_by_index(index)?.name()?),
        None => format!("{:?}", symbol.section()),
    };
    // A fatbin's size follows the length of ptxas's note.
    let size = if holds_images(&place) { 0 } else { symbol.size() };
    Ok(format!("{place}+{:#x}, size {size}, info {info:#x}, other {other:#x}", symbol.address()))
}

fn target(file: &File, symbol: &Symbol, addend: i64) -> Outcome<String> {
    let section = symbol.section_index().map(|index| file.section_by_index(index)).transpose()?;
    let name = match &section {
        Some(section) if is_debug_text(section.name()?) => {
            let strings = section.uncompressed_data()?;
            let rest = strings.get(symbol.address().wrapping_add_signed(addend) as usize..);
            let text = CStr::from_bytes_until_nul(rest.unwrap_or_default())?.to_string_lossy();
            return Ok(if is_temporary(&text) { "a temporary".into() } else { stable_name(&text) });
        }
        Some(section) if symbol.kind() == SymbolKind::Section => section.name()?,
        _ => symbol.name()?,
    };
    Ok(format!("{}{addend:+}", stable_name(name)))
}

fn is_debug_text(section: &str) -> bool {
    matches!(section, ".debug_str" | ".debug_line_str")
}

/// A file that nvcc generates, or a folder that such files were in.
fn is_temporary(text: &str) -> bool {
    let path = Path::new(text);
    let generated = [".cudafe1.cpp", ".cudafe1.stub.c", ".fatbin.c", ".reg.c"];
    let is_work_folder = text == "." || text.ends_with("/warpcc-work");
    let is_temp_folder =
        path.is_absolute() && (path.ends_with("tmp") || path == std::env::temp_dir());
    is_work_folder || is_temp_folder || generated.iter().any(|end| text.ends_with(end))
}

/// gcc names the initialiser of a file with no external definition after that (temporary) file.
fn stable_name(name: &str) -> String {
    match name.split_once("_GLOBAL__sub_I_") {
        Some((before, file)) if file.ends_with(".cudafe1.cpp") => {
            format!("{before}_GLOBAL__sub_I_")
        }
        _ => name.to_owned(),
    }
}
