//! What one file on a link line holds.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;

use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSymbol};
use warpcc_base::words::{contains, word};
use warpcc_fatbin::{Archive, DeviceCode, Format, OffloadImage, OffloadKind};

use super::{bitcode, module_id};

/// The device code of one object.
#[derive(Default)]
pub struct Contents<'a> {
    /// It calls the CUDA runtime to register its code.
    pub registers: bool,
    /// The id and fatbin of each module that awaits NVIDIA's device link.
    pub relocatable: Vec<(String, Cow<'a, [u8]>)>,
    /// The ids of the modules that `nvcc -r` has merged into the one in `relocatable`.
    pub merged: Vec<String>,
    /// The ids of the modules that this object is the device link of.
    pub linked: Vec<String>,
    /// NVPTX images in LLVM's format, with the names of their archs.
    pub offload: Vec<(OffloadKind, String)>,
    /// It has images in that format, for whatever GPU.
    pub packs_images: bool,
    /// The ids of the modules that this shared library holds the device link of.
    pub serves: Vec<String>,
    /// nvlink would see only a part of `relocatable`, or none of it.
    pub hidden_from_nvlink: bool,
}

/// None for whatever is not a readable file, which the linker reports better.
pub fn map(path: &Path) -> Option<Mmap> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    // SAFETY: as for the linker itself, inputs must not be rewritten during the link.
    unsafe { Mmap::map(&file) }.ok()
}

pub fn is_thin(archive: &Path) -> bool {
    map(archive).is_some_and(|bytes| bytes.starts_with(&object::archive::THIN_MAGIC))
}

/// Visits a file, or each member of an archive with its name.
pub fn for_each_object(path: &Path, visit: &mut impl FnMut(Option<&[u8]>, &[u8])) {
    let Some(bytes) = map(path) else { return };
    if !Archive::has_magic(&bytes) {
        return visit(None, &bytes);
    }
    for member in Archive::parse(&bytes).map(|archive| archive.members).unwrap_or_default() {
        match member.bytes {
            Some(bytes) => visit(Some(member.name), bytes),
            None => visit(Some(member.name), map(&member.path(path)).as_deref().unwrap_or(&[])),
        }
    }
}

/// `a.o`, or `libx.a(a.o)`
pub fn label(path: &Path, member: Option<&[u8]>) -> String {
    let member = member.map(|name| format!("({})", word(name).display()));
    format!("{}{}", path.display(), member.unwrap_or_default())
}

impl<'a> Contents<'a> {
    /// A file that cannot be understood holds nothing, and is the linker's to judge.
    pub fn of(bytes: &'a [u8]) -> Self {
        match Format::of(bytes) {
            Format::Object => DeviceCode::scan(bytes).map(Self::of_object).unwrap_or_default(),
            Format::Bitcode => Self::of_bitcode(bytes),
            Format::Linked => Self::of_library(bytes).unwrap_or_default(),
            _ => Self::default(),
        }
    }

    fn of_object(code: DeviceCode<'a>) -> Self {
        let owned = |ids: &[&str]| ids.iter().map(|id| (*id).to_owned()).collect::<Vec<_>>();
        let mut ids = owned(&code.module_ids);
        let is_merged = ids.len() > 1 && !is_compilers_id(&ids[0]);
        let merged = if is_merged { ids.split_off(1) } else { Vec::new() };
        let fatbins = code.relocatable.iter().map(|fatbin| fatbin.bytes().into());
        let relocatable: Vec<_> = ids.into_iter().zip(fatbins).collect();
        Self {
            registers: !code.plain.is_empty() || !relocatable.is_empty(),
            hidden_from_nvlink: relocatable.len() > 1,
            relocatable,
            merged,
            linked: owned(&code.linked_module_ids),
            offload: nvptx_images(&code.offload),
            packs_images: !code.offload.is_empty(),
            serves: Vec::new(),
        }
    }

    fn of_library(bytes: &[u8]) -> Option<Self> {
        const REGISTRATION: &str = "__cudaRegisterLinkedBinary";
        let file = object::File::parse(bytes).ok()?;
        let names = file.section_by_name(".dynstr")?.data().ok()?;
        // It leaves it to the program to bring the runtime.
        let registers =
            contains(names, "__cudaRegisterFatBinary\0") && !contains(names, "libcudart.so");
        let symbols = contains(names, REGISTRATION).then(|| file.dynamic_symbols());
        let defined = symbols.into_iter().flatten().filter(|symbol| !symbol.is_undefined());
        let ids = defined.filter_map(|symbol| symbol.name().ok()?.strip_prefix(REGISTRATION));
        Some(Self { registers, serves: ids.map(String::from).collect(), ..Self::default() })
    }

    fn of_bitcode(bytes: &[u8]) -> Self {
        let mut contents = Self::default();
        if contains(bytes, ".nvFatBinSegment") {
            let module = module_id::find(bytes).and_then(|id| {
                Some((id.to_owned(), bitcode::fatbins(bytes).into_iter().next()?.into()))
            });
            contents.relocatable.extend(module);
            (contents.registers, contents.hidden_from_nvlink) = (true, true);
        }
        if contains(bytes, "llvm.embedded.object") {
            contents.packs_images = true;
            for binary in bitcode::offload_binaries(bytes) {
                let images = DeviceCode::scan(&binary).map(|code| nvptx_images(&code.offload));
                contents.offload.extend(images.unwrap_or_default());
            }
        }
        contents
    }
}

/// clang's ids start with `__nv_`, and nvcc's with a checksum. `nvcc -r` names its own after a path.
fn is_compilers_id(id: &str) -> bool {
    let is_checksum = |part: &str| part.len() == 8 && u32::from_str_radix(part, 16).is_ok();
    id.starts_with("__nv_") || id.split('_').nth(1).is_some_and(is_checksum)
}

fn nvptx_images(images: &[OffloadImage]) -> Vec<(OffloadKind, String)> {
    let images = images.iter().filter(|image| image.is_nvptx());
    images.map(|image| (image.offload_kind, image.arch_name.to_owned())).collect()
}
