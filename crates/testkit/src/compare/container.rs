//! Reads the images out of fatbins and of clang's offload binaries.

use object::{Object, ObjectSection};

use super::facts::Outcome;

const FATBIN: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const OFFLOAD_BINARY: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// `ptx sm_80`, `sass sm_90a`, `lto sm_80` or `offload sm_80`.
    pub name: String,
    /// What the container says about it: version, flags and options.
    pub header: String,
    /// Uncompressed, and for PTX without its final NUL.
    pub bytes: Vec<u8>,
}

/// The images of a fatbin or a host object, in order.
#[track_caller]
pub fn read_images(bytes: &[u8]) -> Vec<Image> {
    if is_container(bytes) {
        return parse(bytes).expect("a well-formed fatbin");
    }
    let file = object::File::parse(bytes).expect("a fatbin or an ELF file");
    let sections = file.sections().filter(|section| section.name().is_ok_and(holds_images));
    sections
        .flat_map(|section| parse(section.data().unwrap()).expect("well-formed images"))
        .collect()
}

pub(super) fn holds_images(section: &str) -> bool {
    matches!(section, ".nv_fatbin" | "__nv_relfatbin" | ".llvm.offloading")
}

pub(super) fn is_container(bytes: &[u8]) -> bool {
    bytes.starts_with(&FATBIN) || bytes.starts_with(&OFFLOAD_BINARY)
}

pub(super) fn parse(mut bytes: &[u8]) -> Outcome<Vec<Image>> {
    let mut images = Vec::new();
    while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
        bytes = &bytes[start..];
        let size = if bytes.starts_with(&FATBIN) {
            let mut entries = slice(bytes, 16, number(bytes, 8, 8)?)?;
            let size = 16 + entries.len();
            while !entries.is_empty() {
                images.push(fatbin_entry(&mut entries)?);
            }
            size
        } else if bytes.starts_with(&OFFLOAD_BINARY) {
            let binary = slice(bytes, 0, number(bytes, 8, 8)?)?;
            images.push(offload_entry(binary)?);
            binary.len()
        } else {
            return Err("bytes that are no fatbin among the images".into());
        };
        bytes = &bytes[size..];
    }
    Ok(images)
}

fn fatbin_entry(entries: &mut &[u8]) -> Outcome<Image> {
    let header = slice(entries, 0, number(entries, 4, 4)?)?;
    let stored = slice(entries, header.len(), number(header, 8, 8)?)?;
    *entries = &entries[header.len() + stored.len()..];
    let flags = number(header, 40, 8)?;
    let kind = match number(header, 0, 2)? {
        1 => "ptx",
        2 => "sass",
        _ => "lto",
    };
    let packed = slice(stored, 0, number(header, 16, 4)?)?;
    let mut bytes = match kind {
        // Its compression is NVIDIA's own.
        "lto" => stored.to_vec(),
        _ if flags & 0x8000 != 0 => zstd::decode_all(packed)?,
        _ if flags & 0x2000 != 0 => lz4_flex::decompress(packed, number(header, 56, 8)?)?,
        _ => stored.to_vec(),
    };
    while kind == "ptx" && bytes.pop_if(|byte| *byte == 0).is_some() {}
    let suffix = match flags & 0x30_0000 {
        0x10_0000 => "a",
        0x20_0000 => "f",
        _ => "",
    };
    let (major, minor) = (number(header, 26, 2)?, number(header, 24, 2)?);
    let options = header.get(64..).unwrap_or_default().escape_ascii();
    Ok(Image {
        name: format!("{kind} sm_{}{suffix}", number(header, 28, 4)?),
        header: format!("version {major}.{minor}, flags {flags:#x}, options {options}"),
        bytes,
    })
}

fn offload_entry(binary: &[u8]) -> Outcome<Image> {
    let entry = number(binary, 16, 8)?;
    let text = |at| -> Outcome<String> {
        let rest = binary.get(number(binary, at, 8)?..).ok_or("a string is out of range")?;
        Ok(std::ffi::CStr::from_bytes_until_nul(rest)?.to_string_lossy().into_owned())
    };
    let table = number(binary, entry + 8, 8)?;
    let strings = (0..number(binary, entry + 16, 8)?)
        .map(|index| Ok((text(table + 16 * index)?, text(table + 16 * index + 8)?)))
        .collect::<Outcome<std::collections::BTreeMap<_, _>>>()?;
    Ok(Image {
        name: format!("offload {}", strings.get("arch").map_or("", String::as_str)),
        header: format!("kinds and flags {:#x}, {strings:?}", number(binary, entry, 8)?),
        bytes: slice(binary, number(binary, entry + 24, 8)?, number(binary, entry + 32, 8)?)?
            .to_vec(),
    })
}

fn slice(bytes: &[u8], at: usize, size: usize) -> Outcome<&[u8]> {
    Ok(bytes.get(at..).and_then(|rest| rest.get(..size)).ok_or("a container is cut short")?)
}

fn number(bytes: &[u8], at: usize, size: usize) -> Outcome<usize> {
    Ok(slice(bytes, at, size)?.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}
