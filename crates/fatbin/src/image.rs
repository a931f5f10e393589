//! One view of an image, whichever container it came in.

use std::borrow::Cow;
use std::fmt;

use crate::span::{Span, until_nul};
use crate::{
    Arch, Compression, Cubin, Entry, Error, Kernel, Kind, OffloadImage, OffloadImageKind,
    PtxVersion, Result, ptx,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Form {
    Cubin,
    Ptx,
    Nvvm,
    Tile,
    Bitcode,
    /// Code for another maker's GPU.
    Foreign,
    /// With the container's number for it.
    Unknown(u16),
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin => f.pad("cubin"),
            Self::Ptx => f.pad("ptx"),
            Self::Nvvm => f.pad("nvvm"),
            Self::Tile => f.pad("tile"),
            Self::Bitcode => f.pad("bitcode"),
            Self::Foreign => f.pad("foreign"),
            Self::Unknown(code) => f.pad(&format!("unknown-{code}")),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct DeviceImage<'a> {
    pub form: Form,
    /// `None` for generic bitcode and for other makers' GPUs.
    pub arch: Option<Arch>,
    pub ptx_version: Option<PtxVersion>,
    pub compression: Compression,
    /// The bytes as the file holds them.
    pub stored: &'a [u8],
    /// Their number, or in a pack of images, this one's share of it.
    pub stored_size: u64,
    pub full_size: u64,
    pub offset: usize,
    /// The fatbin entry, if the image is in one.
    pub entry: Option<Entry<'a>>,
    offload_arch: &'a str,
}

impl<'a> DeviceImage<'a> {
    /// `sm_90a`, `compute_90`, `lto_90`, or whatever an offload image calls its arch.
    pub fn arch_name(&self) -> String {
        match (self.arch, self.form) {
            (Some(arch), Form::Ptx | Form::Tile) => format!("compute_{}", arch.id()),
            (Some(arch), Form::Nvvm) => format!("lto_{}", arch.id()),
            (Some(arch), _) => arch.to_string(),
            (None, _) if self.offload_arch.is_empty() => "generic".to_owned(),
            (None, _) => self.offload_arch.to_owned(),
        }
    }

    /// Whether only NVIDIA's tools can expand it.
    pub fn is_opaque(&self) -> bool {
        self.entry.is_some_and(|entry| entry.is_opaque())
    }

    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        self.entry.map_or(Ok(self.stored.into()), |entry| entry.contents())
    }

    /// The kernels in `contents`, which are this image's. Only cubins and PTX show any.
    pub fn kernels<'c>(&self, contents: &'c [u8]) -> Result<Vec<Kernel<'c>>> {
        match self.form {
            Form::Cubin => self.cubin(contents)?.kernels().map_err(|error| self.located(error)),
            Form::Ptx => Ok(ptx::kernels(contents)),
            _ => Ok(Vec::new()),
        }
    }

    /// Fails if `contents`, which are this image's, are a cubin or PTX that has lost its end.
    pub fn verify(&self, contents: &[u8]) -> Result<()> {
        // A NUL, and padding to 8 bytes, with room to spare.
        const MOST_PADDING: u64 = 32;
        let text = until_nul(contents);
        match self.form {
            Form::Ptx
                if text.len() as u64 + MOST_PADDING < self.full_size || !ptx::is_whole(text) =>
            {
                Err(Error::at(
                    self.offset,
                    format!("the PTX for {} is cut short", self.arch_name()),
                ))
            }
            Form::Cubin => self.cubin(contents).map(drop),
            _ => Ok(()),
        }
    }

    /// Whether `contents`, which are this image's, are known to define no code and no data.
    pub fn is_blank(&self, contents: &[u8]) -> bool {
        match self.form {
            Form::Ptx => ptx::is_blank(contents),
            Form::Cubin => self.cubin(contents).is_ok_and(|cubin| cubin.is_blank()),
            _ => false,
        }
    }

    /// Reads `contents`, which are this image's, as a cubin.
    pub fn cubin<'c>(&self, contents: &'c [u8]) -> Result<Cubin<'c>> {
        Cubin::parse(contents).map_err(|error| self.located(error))
    }

    fn located(&self, error: Error) -> Error {
        Error::at(self.offset, error.message)
    }

    pub(crate) fn of_entry(entry: Entry<'a>) -> Self {
        let form = match entry.kind() {
            Kind::Cubin => Form::Cubin,
            Kind::Ptx => Form::Ptx,
            Kind::Nvvm => Form::Nvvm,
            Kind::Tile => Form::Tile,
            Kind::Unknown(code) => Form::Unknown(code),
        };
        Self {
            form,
            arch: Some(entry.arch()),
            ptx_version: entry.ptx_version(),
            compression: entry.compression(),
            stored: entry.stored(),
            stored_size: entry.stored_size(),
            full_size: entry.full_size(),
            offset: entry.offset(),
            entry: Some(entry),
            offload_arch: "",
        }
    }

    pub(crate) fn loose(form: Form, arch: Option<Arch>, span: Span<'a>) -> Self {
        let header = (form == Form::Ptx).then(|| ptx::Header::parse(span.bytes).ok()).flatten();
        Self {
            form,
            arch: arch.or(header.map(|header| header.target)),
            ptx_version: header.map(|header| header.version),
            compression: Compression::None,
            stored: span.bytes,
            stored_size: span.bytes.len() as u64,
            full_size: span.bytes.len() as u64,
            offset: span.offset,
            entry: None,
            offload_arch: "",
        }
    }

    pub(crate) fn of_offload(image: &OffloadImage<'a>) -> Self {
        let form = match image.image_kind {
            _ if !image.is_nvptx() => Form::Foreign,
            OffloadImageKind::Object | OffloadImageKind::Cubin => Form::Cubin,
            OffloadImageKind::Bitcode => Form::Bitcode,
            OffloadImageKind::Ptx => Form::Ptx,
            OffloadImageKind::Fatbin => Form::Unknown(4),
            OffloadImageKind::Other(code) => Form::Unknown(code),
        };
        let span = Span { bytes: image.bytes, offset: image.offset };
        Self { offload_arch: image.arch_name, ..Self::loose(form, image.arch(), span) }
    }

    pub(crate) fn of_cubin(file: Span<'a>) -> Result<Self> {
        let image = Self::loose(Form::Cubin, None, file);
        Ok(Self { arch: Some(image.cubin(file.bytes)?.arch()), ..image })
    }
}
