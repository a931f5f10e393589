//! The images that a step packs.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use warpcc_base::words::Word;
use warpcc_fatbin::{Arch, Kind, OffloadKind};

use super::{Arg, Meaning, Piece, Step};

const KINDS: [(&str, Kind); 4] =
    [("elf", Kind::Cubin), ("ptx", Kind::Ptx), ("nvvm", Kind::Nvvm), ("tileir", Kind::Tile)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub kind: Kind,
    pub arch: Arch,
    pub file: PathBuf,
}

impl Image {
    /// Reads `--image3=kind=elf,sm=80,file=F`, or the older `--image=profile=sm_80,file=F`.
    pub fn parse(word: &OsStr) -> Option<Self> {
        let text = word.to_string_lossy();
        let (head, _) = text.split_once(",file=")?;
        let file = word.after(head)?.after(",file=")?.into();
        let (kind, arch) = match head.strip_prefix("--image3=kind=") {
            Some(fields) => fields.split_once(",sm=")?,
            None => {
                let old_spellings = ["--image=profile=", "-im=profile="];
                let profile = old_spellings.iter().find_map(|flag| head.strip_prefix(flag))?;
                (if profile.starts_with("sm_") { "elf" } else { "ptx" }, profile)
            }
        };
        let &(_, kind) = KINDS.iter().find(|(name, _)| *name == kind)?;
        Some(Self { kind, arch: Arch::parse(arch)?, file })
    }

    /// A word of fatbinary's, in the spelling that every release since CUDA 9 takes.
    pub fn respelled(word: &OsStr) -> OsString {
        Self::parse(word).map_or(word.into(), |image| image.to_arg().text().into_owned())
    }

    fn of(arg: &Arg) -> Option<Self> {
        Self::parse(&arg.words().next().filter(|_| arg.meaning == Meaning::Image)?)
    }

    fn to_arg(&self) -> Arg {
        let kind = KINDS.iter().find(|(_, kind)| *kind == self.kind).map_or("", |(name, _)| name);
        let head = format!("--image3=kind={kind},sm={},file=", self.arch.id());
        Arg::word(Meaning::Image, [Piece::text(head), Piece::input(&self.file)])
    }
}

impl Step {
    pub fn images(&self) -> Vec<Image> {
        self.args.iter().filter_map(Image::of).collect()
    }

    /// The kind and the archs of the NVPTX code that it packs in LLVM's format, if it does.
    pub fn packaged(&self) -> Option<(OffloadKind, Vec<Arch>)> {
        let images = self.all(Meaning::Image).filter(|_| self.kind == super::Kind::Package);
        let images: Vec<String> = images.map(|arg| arg.text().display().to_string()).collect();
        let fields = || images.iter().flat_map(|image| image.split(','));
        let archs = fields().filter_map(|field| Arch::parse(field.strip_prefix("arch=")?));
        let is_openmp = fields().any(|field| field == "kind=openmp");
        let kind = if is_openmp { OffloadKind::OpenMp } else { OffloadKind::Cuda };
        fields().any(|field| field.starts_with("triple=nvptx")).then(|| (kind, archs.collect()))
    }

    pub fn set_images(&mut self, images: &[Image]) {
        let first = self.args.iter().position(|arg| Image::of(arg).is_some());
        let first = first.unwrap_or(self.args.len());
        self.args.retain(|arg| Image::of(arg).is_none());
        self.args.splice(first..first, images.iter().map(Image::to_arg));
    }
}
