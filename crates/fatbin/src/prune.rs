//! Removes images from a fatbin, an object or an archive. The images that stay are unchanged.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;

use crate::host::{Splice, check_replaceable, splice};
use crate::module::offload_modules;
use crate::span::Span;
use crate::{Arch, Archive, DeviceCode, Error, Fatbin, Format, Kind, OffloadImage, Result};

/// An image's name in nvcc's `code=`: `sm_90`, `compute_90` or `lto_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageName {
    pub kind: Kind,
    pub arch: Arch,
}

impl ImageName {
    pub fn parse(name: &str) -> Option<Self> {
        let kind = match name.split_once('_')?.0 {
            "sm" => Kind::Cubin,
            "compute" => Kind::Ptx,
            "lto" => Kind::Nvvm,
            _ => return None,
        };
        Some(Self { kind, arch: Arch::parse(name)? })
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.kind {
            Kind::Ptx | Kind::Tile => "compute",
            Kind::Nvvm => "lto",
            Kind::Cubin | Kind::Unknown(_) => "sm",
        };
        f.pad(&format!("{prefix}_{}", self.arch.id()))
    }
}

/// A module that had images of a known kind and is left with none.
#[derive(Clone, Debug)]
pub struct Emptied {
    pub member: Option<String>,
    pub offset: usize,
    pub had: BTreeSet<ImageName>,
}

#[derive(Clone, Debug, Default)]
pub struct Pruned {
    pub bytes: Vec<u8>,
    pub kept: BTreeSet<ImageName>,
    pub removed: BTreeSet<ImageName>,
    pub emptied: Vec<Emptied>,
    /// Archive members that were left as they are because they are for host LTO.
    pub skipped: Vec<String>,
}

/// Keeps the images named in `keep`, and those of a kind or for a GPU that has no such name.
pub fn prune(bytes: &[u8], keep: &[ImageName]) -> Result<Pruned> {
    let mut pruner = Pruner { keep, member: None, report: Pruned::default() };
    let file = Span::new(bytes);
    let bytes = match Format::of(bytes) {
        Format::Archive => Archive::parse_whole(bytes)?.rewrite(bytes, |name, member| {
            pruner.member(String::from_utf8_lossy(name).into_owned(), member)
        })?,
        Format::Fatbin | Format::Offload => {
            let splices = pruner.splices(&DeviceCode::read(file)?)?;
            splices.iter().map(|splice| &*splice.new).collect::<Vec<_>>().concat()
        }
        _ => pruner.object(file, &DeviceCode::read(file)?)?.into_owned(),
    };
    Ok(Pruned { bytes, ..pruner.report })
}

struct Pruner<'k> {
    keep: &'k [ImageName],
    member: Option<String>,
    report: Pruned,
}

impl Pruner<'_> {
    fn member<'a>(&mut self, name: String, member: Span<'a>) -> Result<Cow<'a, [u8]>> {
        let named = |error: Error| Error { message: format!("{name}: {}", error.message), ..error };
        let code = DeviceCode::read(member).map_err(named)?;
        if code.host_lto {
            self.report.skipped.push(name.clone());
        }
        if code.host_lto || code.format != Format::Object {
            return Ok(member.bytes.into());
        }
        self.member = Some(name.clone());
        self.object(member, &code).map_err(named)
    }

    fn object<'a>(&mut self, object: Span<'a>, code: &DeviceCode<'a>) -> Result<Cow<'a, [u8]>> {
        check_replaceable(code)?;
        let splices = self.splices(code)?;
        if splices.iter().all(|splice| {
            *splice.new == object.bytes[splice.old.start - object.offset..][..splice.old.len()]
        }) {
            return Ok(object.bytes.into());
        }
        Ok(splice(object, splices)?.into())
    }

    fn splices<'a>(&mut self, code: &DeviceCode<'a>) -> Result<Vec<Splice<'a>>> {
        let fatbins = code.plain.iter().chain(&code.relocatable);
        let mut splices: Vec<_> =
            fatbins.map(|fatbin| self.fatbin(fatbin)).collect::<Result<_>>()?;
        for images in code.offload.chunk_by(|a, b| a.wrapper.offset == b.wrapper.offset) {
            splices.push(self.offload_binary(images)?);
        }
        for images in offload_modules(&code.offload) {
            self.record(images[0].wrapper.offset, images.iter().filter_map(offload_name).collect());
        }
        Ok(splices)
    }

    fn fatbin(&mut self, fatbin: &Fatbin<'_>) -> Result<Splice<'static>> {
        let name = |entry: &crate::Entry<'_>| match entry.kind() {
            Kind::Unknown(_) => None,
            // nvcc makes it for `code=compute_90`, as it does PTX.
            Kind::Tile => Some(ImageName { kind: Kind::Ptx, arch: entry.arch() }),
            kind => Some(ImageName { kind, arch: entry.arch() }),
        };
        self.record(fatbin.offset(), fatbin.entries().filter_map(|entry| name(&entry)).collect());
        let new = fatbin.retain(|entry| self.keeps(name(entry)))?.into();
        Ok(Splice { old: fatbin.offset()..fatbin.offset() + fatbin.bytes().len(), new })
    }

    fn offload_binary<'a>(&self, images: &[OffloadImage<'a>]) -> Result<Splice<'a>> {
        let wrapper = images[0].wrapper;
        let new = match images.iter().filter(|image| self.keeps(offload_name(image))).count() {
            0 => &[],
            kept if kept == images.len() => wrapper.bytes,
            _ => return Err(wrapper.error("cannot split an offload binary of several images")),
        };
        Ok(Splice { old: wrapper.offset..wrapper.end(), new: new.into() })
    }

    fn keeps(&self, name: Option<ImageName>) -> bool {
        name.is_none_or(|name| self.keep.contains(&name))
    }

    fn record(&mut self, offset: usize, had: BTreeSet<ImageName>) {
        let (kept, removed): (Vec<_>, Vec<_>) =
            had.iter().partition(|name| self.keep.contains(name));
        if kept.is_empty() && !had.is_empty() {
            self.report.emptied.push(Emptied { member: self.member.clone(), offset, had });
        }
        self.report.kept.extend::<Vec<ImageName>>(kept);
        self.report.removed.extend(removed);
    }
}

/// Whatever its form, the link makes an offload image into machine code for its arch.
fn offload_name(image: &OffloadImage<'_>) -> Option<ImageName> {
    image.arch().map(|arch| ImageName { kind: Kind::Cubin, arch })
}
