//! Which archs a device link is for, and whether every module has code for them.

use std::collections::BTreeSet;

use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, Kind as ImageKind};

use super::inputs::{Image, Inputs, Module};
use crate::passes::own_gpu::choose_archs;
use crate::request::{Dialect, Request};

impl Image {
    /// Whether nvlink can make code for `arch` from it. For Tegra it takes no other arch's cubin.
    pub fn serves(&self, arch: Arch) -> bool {
        let is_cubin = self.kind == ImageKind::Cubin;
        let is_foreign = is_cubin && arch.is_tegra() && self.arch.number != arch.number;
        self.arch.runs_on(arch, is_cubin) && !is_foreign
    }

    fn name(&self) -> String {
        match self.kind {
            ImageKind::Ptx => format!("compute_{}", self.arch.id()),
            ImageKind::Nvvm => format!("lto_{}", self.arch.id()),
            _ => self.arch.to_string(),
        }
    }
}

impl Module {
    pub fn has(&self, kind: ImageKind, arch: Arch) -> bool {
        self.images.iter().any(|image| image.kind == kind && image.serves(arch))
    }

    pub fn serves(&self, arch: Arch) -> bool {
        self.images.iter().any(|image| image.serves(arch))
    }

    /// As `nvcc -dlto` compiles it, for link-time optimization.
    pub fn is_only_ir(&self, arch: Arch) -> bool {
        self.has(ImageKind::Nvvm, arch) && !self.has(ImageKind::Cubin, arch)
    }

    /// `it holds sm_80, compute_80`
    pub fn holdings(&self) -> String {
        let names: Vec<String> = self.images.iter().map(Image::name).collect();
        if names.is_empty() {
            "it holds no image".into()
        } else {
            format!("it holds {}", names.join(", "))
        }
    }
}

/// The archs that clang's flags name outright.
pub fn named(request: &Request) -> BTreeSet<Arch> {
    let mut archs = BTreeSet::new();
    for flag in &request.archs {
        match Arch::parse(&flag.name) {
            Some(arch) if flag.add => drop(archs.insert(arch)),
            Some(arch) => drop(archs.remove(&arch)),
            None if flag.add => return BTreeSet::new(),
            None => archs.clear(),
        }
    }
    choose_archs(archs, &request.gpus)
}

/// The archs that the modules were built for. A library may serve many more than the program's own
/// objects, so the members that the program uses count only where there are none.
pub fn of_modules(inputs: &Inputs, request: &Request) -> BTreeSet<Arch> {
    let modules = inputs.modules.iter().filter(|module| inputs.takes(&module.name));
    let has_objects = modules.clone().any(|module| !module.in_archive);
    let built_for = |module: &Module| {
        let has_cubin = module.images.iter().any(|image| image.kind == ImageKind::Cubin);
        let images =
            module.images.iter().filter(|image| image.kind == ImageKind::Cubin || !has_cubin);
        images.map(|image| image.arch).collect::<Vec<_>>()
    };
    let archs = modules.filter(|module| !(module.in_archive && has_objects)).flat_map(built_for);
    let all: BTreeSet<Arch> = archs.collect();
    let whole: BTreeSet<_> = all.iter().copied().filter(|it| check(inputs, *it).is_ok()).collect();
    // nvcc's own link may work for one of them. Otherwise, the link says which module lacks what.
    let is_lenient = request.dialect == Dialect::Nvcc && !whole.is_empty();
    choose_archs(if is_lenient { whole } else { all }, &request.gpus)
}

/// nvlink only warns of an object that lacks its arch, and says nothing of an archive's member.
pub fn check(inputs: &Inputs, arch: Arch) -> Result<()> {
    let lacks = |module: &&Module| !module.serves(arch);
    match inputs.modules.iter().filter(lacks).find(|it| inputs.requires(&it.name, it.in_archive)) {
        Some(module) => Err(lacking(&module.name, &module.holdings(), arch)),
        None => Ok(()),
    }
}

pub fn lacking(name: &str, holdings: &str, arch: Arch) -> Error {
    Error::new(format!("{name} has no device code for {arch}: {holdings}")).hint(format!(
        "compile it for {arch} too, or name on the link line only the archs that every input has"
    ))
}
