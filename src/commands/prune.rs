//! `warpcc prune`: removes the images that a deployment does not need.

use std::path::PathBuf;
use std::process::ExitCode;

use warpcc_driver::{Error, Result};
use warpcc_fatbin::{Archive, Format, ImageName, Pruned};

use crate::console;
use crate::device_files::{self, Location};
use crate::output::{self, Report, counted, printable};

/// Remove all but the named images from a fatbin, an object or an archive
#[derive(clap::Args)]
pub struct Prune {
    file: PathBuf,
    /// The images to keep, such as sm_90,compute_90
    #[arg(long, required = true, value_delimiter = ',', value_name = "IMAGE", value_parser = image_name)]
    keep: Vec<ImageName>,
    /// Where to write the result; it may be FILE itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Accept modules that are left with no image, whose kernels then cannot be launched
    #[arg(long)]
    allow_empty: bool,
}

fn image_name(text: &str) -> std::result::Result<ImageName, &'static str> {
    ImageName::parse(text.trim())
        .ok_or("name machine code as sm_90, PTX and Tile IR as compute_90, and LTO IR as lto_90")
}

impl Prune {
    pub fn run(self) -> Result<ExitCode> {
        let (bytes, location) = (device_files::map(&self.file)?, Location::of(&self.file));
        check_format(&bytes, &location)?;
        if self.output.metadata().is_ok_and(|output| !output.is_file()) {
            return Err(Error::io("write", &self.output, "it is not a regular file"));
        }
        let pruned =
            warpcc_fatbin::prune(&bytes, &self.keep).map_err(|error| location.error(error))?;
        if !self.allow_empty {
            refuse_empty_modules(&pruned, &location)?;
        }
        output::write_file(&self.output, &pruned.bytes)?;
        self.warnings(&pruned, &location).iter().for_each(console::warning);
        let mut out = Report::new();
        let (before, after, removed) = (bytes.len(), pruned.bytes.len(), list(&pruned.removed));
        writeln!(
            out,
            "{}: {before} -> {after} bytes, removed {removed}",
            Location::of(&self.output)
        );
        out.finish().map(|()| ExitCode::SUCCESS)
    }

    fn warnings(&self, pruned: &Pruned, location: &Location<'_>) -> Vec<Error> {
        let absent = self.keep.iter().filter(|name| !pruned.kept.contains(name));
        let absent = absent.map(|name| location.error(format!("it has no {name} to keep")));
        let same_gpu = |name: &&ImageName| {
            self.keep
                .iter()
                .any(|kept| (kept.kind, kept.arch.number) == (name.kind, name.arch.number))
        };
        let siblings = pruned.removed.iter().filter(same_gpu).map(|name| {
            let warning =
                location.error(format!("{name} was removed, though it is for a GPU that you keep"));
            warning.hint(format!("add {name} to --keep"))
        });
        let skipped = pruned.skipped.iter().map(|member| {
            location.error(format!("{member} is for host LTO, and was left as it is"))
        });
        absent.chain(siblings).chain(skipped).collect()
    }
}

fn check_format(bytes: &[u8], location: &Location<'_>) -> Result<()> {
    let (cause, hint) = match Format::of(bytes) {
        Format::Archive if Archive::parse(bytes).is_ok_and(|archive| archive.is_thin) => {
            ("a thin archive only names its members", "prune the members themselves")
        }
        Format::Object | Format::Archive | Format::Fatbin | Format::Offload => return Ok(()),
        Format::Linked => {
            ("a linked file cannot be pruned", "prune its objects and archives, then link again")
        }
        Format::Bitcode => {
            ("IR for LTO cannot be pruned", "compile it for fewer archs, or without -flto")
        }
        Format::Cubin | Format::Ptx | Format::Other => {
            ("there is no container of images here", "give a fatbin, an ELF object or an archive")
        }
    };
    Err(location.error(cause).hint(hint))
}

fn refuse_empty_modules(pruned: &Pruned, location: &Location<'_>) -> Result<()> {
    let Some(first) = pruned.emptied.first() else { return Ok(()) };
    let place = first
        .member
        .as_deref()
        .map_or(String::new(), |member| format!("in {} ", printable(member)));
    let cause = format!(
        "{} would be left empty; the first, {place}at offset {:#x}, holds {}",
        counted(pruned.emptied.len(), "module"),
        first.offset,
        list(&first.had)
    );
    Err(location.error(cause).hint("add one of those to --keep, or pass --allow-empty"))
}

fn list(names: &std::collections::BTreeSet<ImageName>) -> String {
    let names: Vec<_> = names.iter().map(ImageName::to_string).collect();
    if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
}
