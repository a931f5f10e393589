//! Every kernel that a file holds machine code for, with its figures.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use serde::Serialize;
use warpcc_driver::{Error, Result};
use warpcc_fatbin::{Arch, Container, DeviceImage, Form, Resources};

use crate::device_files::{self, Unit};
use crate::{console, demangle};

#[derive(Clone, Debug, Serialize)]
pub struct Kernel {
    pub name: String,
    pub signature: String,
    pub symbol: String,
    #[serde(serialize_with = "as_text")]
    pub arch: Arch,
    /// The file, with the member if it is an archive.
    pub location: String,
    pub registers: u64,
    pub spill_stores: Option<u64>,
    pub spill_loads: Option<u64>,
    pub callee_spill_stores: u64,
    pub callee_spill_loads: u64,
    pub stack: Option<u64>,
    pub shared: u64,
    pub reserved_shared: u64,
    pub size: u64,
    pub max_threads: Option<u64>,
    #[serde(skip)]
    pub code_hash: u64,
}

fn as_text<S: serde::Serializer>(arch: &Arch, out: S) -> std::result::Result<S::Ok, S::Error> {
    out.collect_str(arch)
}

/// Calls `visit` on each image of one form that can be read, with its arch and its contents.
pub fn images(
    file: &Path,
    form: Form,
    visit: &mut impl FnMut(&Unit<'_, '_>, &DeviceImage<'_>, Arch, &[u8]) -> Result<()>,
) -> Result<()> {
    device_files::walk(file, &mut |unit| {
        unit.unseen_code().inspect(console::warning);
        // A device link's inputs stay in the program beside its output, which is what runs.
        let is_superseded = |container| {
            form == Form::Cubin
                && container == Container::Relocatable
                && unit.code.is_device_linked()
        };
        for module in unit.code.modules().filter(|module| !is_superseded(module.container)) {
            for image in module.images().filter(|image| image.form == form && !image.is_opaque()) {
                if let Some(arch) = image.arch {
                    visit(&unit, &image, arch, &unit.expand(&image)?)?;
                }
            }
        }
        Ok(())
    })
}

/// Sorted by arch and name.
pub fn read(file: &Path) -> Result<Vec<Kernel>> {
    let (mut kernels, mut cubins) = (Vec::new(), 0);
    images(file, Form::Cubin, &mut |unit, image, arch, contents| {
        let found = image.cubin(contents).and_then(|cubin| cubin.resources());
        let found = found.map_err(|error| unit.location.damaged(error))?;
        kernels.extend(found.iter().map(|it| Kernel::new(it, arch, unit.location.to_string())));
        cubins += 1;
        Ok(())
    })?;
    if cubins == 0 {
        return Err(Error::new(format!("{} holds no machine code for a GPU", file.display()))
            .hint("PTX and IR have no registers yet; `warpcc inspect` lists what a file holds"));
    }
    kernels.sort_by(|a, b| (a.arch, &a.name, &a.signature).cmp(&(b.arch, &b.name, &b.signature)));
    Ok(kernels)
}

impl Kernel {
    fn new(resources: &Resources<'_>, arch: Arch, location: String) -> Self {
        let &Resources { kernel, registers, stack, shared, reserved_shared, max_threads, .. } =
            resources;
        let mut hasher = DefaultHasher::new();
        kernel.code.hash(&mut hasher);
        Self {
            name: demangle::name(kernel.name),
            signature: demangle::signature(kernel.name),
            symbol: kernel.name.to_owned(),
            arch,
            location,
            registers,
            spill_stores: resources.spills.map(|spills| spills.stores),
            spill_loads: resources.spills.map(|spills| spills.loads),
            callee_spill_stores: resources.callee_spills.stores,
            callee_spill_loads: resources.callee_spills.loads,
            stack,
            shared,
            reserved_shared,
            size: kernel.code.len() as u64,
            max_threads,
            code_hash: hasher.finish(),
        }
    }
}
