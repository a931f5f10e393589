//! `warpcc inspect`: lists the device code in files.

mod kernel;
mod listing;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use warpcc_driver::{Error, Result};
use warpcc_fatbin::{DeviceImage, Form};

use self::kernel::KernelRow;
use self::listing::{Listing, Row};
use crate::device_files::{self, Location, Unit};
use crate::{console, output};

const LONGEST_STEM: usize = 100;

/// List the device code in fatbins, cubins, objects, archives, programs, libraries and wheels
#[derive(clap::Args)]
pub struct Inspect {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Also list each image's kernels, demangled, with their sizes
    #[arg(long)]
    kernels: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Write each image, expanded, to a file in DIR
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

impl Inspect {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(folder) = &self.extract {
            fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
        }
        let mut listing = Listing::new(self.json);
        let mut status = ExitCode::SUCCESS;
        for file in &self.files {
            let before = listing.count();
            match device_files::walk(file, &mut |unit| self.list(&unit, &mut listing)) {
                Ok(()) if listing.count() == before => listing.nothing_in(&Location::of(file)),
                Ok(()) => {}
                Err(error) => {
                    listing.flush();
                    console::error(&error);
                    status = ExitCode::FAILURE;
                }
            }
        }
        listing.finish().map(|()| status)
    }

    fn list(&self, unit: &Unit<'_, '_>, listing: &mut Listing) -> Result<()> {
        if let Some(warning) = unit.unseen_code() {
            listing.flush();
            console::warning(&warning);
        }
        listing.start_unit();
        for (number, module) in (1..).zip(unit.code.modules()) {
            for image in module.images() {
                let mut row = Row::new(unit.location, number, module.container, &image);
                self.open(unit, &image, &mut row, listing.count() + 1)?;
                listing.add(unit.location, &image, &row);
            }
        }
        Ok(())
    }

    /// Adds what only the image's contents can give, if any of that is wanted.
    fn open(
        &self,
        unit: &Unit<'_, '_>,
        image: &DeviceImage<'_>,
        row: &mut Row<'_>,
        serial: usize,
    ) -> Result<()> {
        let has_kernels = self.kernels && matches!(image.form, Form::Cubin | Form::Ptx);
        if !has_kernels && self.extract.is_none() {
            return Ok(());
        }
        let is_opaque = image.is_opaque();
        let contents = if is_opaque { image.stored.into() } else { unit.expand(image)? };
        if has_kernels && !is_opaque {
            let kernels = image.kernels(&contents).map_err(|error| unit.location.damaged(error))?;
            row.kernels = Some(kernels.iter().map(KernelRow::from).collect());
        }
        if let Some(folder) = &self.extract {
            let name = file_name(unit.location, serial, image);
            output::write_file(&folder.join(&name), &contents)?;
            row.extracted = Some(name);
        }
        Ok(())
    }
}

/// `libfoo.7.sm_90.cubin`. The number keeps it unique, and no part can lead out of the folder.
fn file_name(location: &Location<'_>, serial: usize, image: &DeviceImage<'_>) -> String {
    let source = location.members.last().map_or(location.file, Path::new);
    let source = source.file_name().unwrap_or_default().to_string_lossy();
    let stem = source.split('.').find(|part| !part.is_empty()).unwrap_or("image");
    let extension = match image.form {
        _ if image.is_opaque() => "bin",
        Form::Cubin => "cubin",
        Form::Ptx => "ptx",
        Form::Nvvm => "ltoir",
        Form::Tile => "tilebc",
        Form::Bitcode => "bc",
        Form::Foreign | Form::Unknown(_) => "bin",
    };
    format!("{}.{serial}.{}.{extension}", plain(stem), plain(&image.arch_name()))
}

fn plain(text: &str) -> String {
    let text = text.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    text.char_indices().take_while(|(at, _)| *at < LONGEST_STEM).map(|(_, c)| c).collect()
}
