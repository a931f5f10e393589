//! The modules of a file, whichever containers they came in.

use std::collections::HashSet;

use crate::{DeviceCode, DeviceImage, Fatbin, OffloadImage, OffloadKind};

/// Images that are alternatives to each other: one of them is chosen for a GPU.
#[derive(Clone, Debug)]
pub struct Module<'a> {
    pub container: Container,
    source: Source<'a>,
}

#[derive(Clone, Debug)]
enum Source<'a> {
    Fatbin(Fatbin<'a>),
    Loose(Vec<DeviceImage<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    Fatbin,
    /// A fatbin that is an input of a device link.
    Relocatable,
    /// The fatbin that a device link wrote.
    DeviceLinked,
    Offload(OffloadKind),
    /// A cubin or PTX file.
    Bare,
}

impl Container {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fatbin => "fatbin",
            Self::Relocatable => "relocatable",
            Self::DeviceLinked => "device-linked",
            Self::Offload(OffloadKind::Cuda) => "offload-cuda",
            Self::Offload(OffloadKind::OpenMp) => "offload-openmp",
            Self::Offload(OffloadKind::Other(_)) => "offload-other",
            Self::Bare => "bare",
        }
    }
}

impl<'a> Module<'a> {
    pub fn images(&self) -> Box<dyn Iterator<Item = DeviceImage<'a>> + '_> {
        match &self.source {
            Source::Fatbin(fatbin) => Box::new(fatbin.entries().map(DeviceImage::of_entry)),
            Source::Loose(images) => Box::new(images.iter().copied()),
        }
    }
}

impl<'a> DeviceCode<'a> {
    /// Everything that the file holds: loadable fatbins first, then relocatable ones, then the rest.
    pub fn modules(&self) -> impl Iterator<Item = Module<'a>> {
        let fatbin =
            |container, fatbin: &Fatbin<'a>| Module { container, source: Source::Fatbin(*fatbin) };
        let plain = self.plain.iter().map(move |plain| {
            let linked = self.device_linked.contains(&plain.offset());
            fatbin(if linked { Container::DeviceLinked } else { Container::Fatbin }, plain)
        });
        let relocatable =
            self.relocatable.iter().map(move |one| fatbin(Container::Relocatable, one));
        let bare = self.bare.map(|image| loose(Container::Bare, vec![image]));
        plain
            .chain(relocatable)
            .chain(offload_modules(&self.offload).map(offload_module))
            .chain(bare)
    }
}

fn loose(container: Container, images: Vec<DeviceImage<'_>>) -> Module<'_> {
    Module { container, source: Source::Loose(images) }
}

fn offload_module<'a>(images: &[OffloadImage<'a>]) -> Module<'a> {
    let container = Container::Offload(images[0].offload_kind);
    loose(container, images.iter().map(DeviceImage::of_offload).collect())
}

/// The format does not mark where one source's images end, but an arch that comes again does.
pub(crate) fn offload_modules<'i, 'a>(
    images: &'i [OffloadImage<'a>],
) -> impl Iterator<Item = &'i [OffloadImage<'a>]> {
    let mut seen = HashSet::new();
    images.chunk_by(move |last, next| {
        seen.insert((last.triple, last.arch_name));
        let continues = last.offload_kind == next.offload_kind
            && !seen.contains(&(next.triple, next.arch_name));
        if !continues {
            seen = HashSet::new();
        }
        continues
    })
}
