//! Prints images as they are found, as a table or as JSON, and keeps only the totals.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use warpcc_driver::Result;
use warpcc_fatbin::{Arch, Container, DeviceImage, Form};

use super::kernel::KernelRow;
use crate::device_files::Location;
use crate::output::{Report, printable};

#[derive(Serialize)]
pub struct Row<'a> {
    file: Cow<'a, str>,
    members: &'a [String],
    module: usize,
    container: &'static str,
    kind: String,
    arch: String,
    ptx_version: Option<String>,
    compression: &'static str,
    stored_size: u64,
    full_size: u64,
    offset: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    identifier: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Vec<KernelRow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extracted: Option<String>,
}

impl<'a> Row<'a> {
    pub fn new(
        location: &'a Location<'_>,
        module: usize,
        container: Container,
        image: &DeviceImage<'_>,
    ) -> Self {
        let identifier = image.entry.and_then(|entry| entry.identifier());
        Self {
            file: location.file.to_string_lossy(),
            members: &location.members,
            module,
            container: container.name(),
            kind: image.form.to_string(),
            arch: image.arch_name(),
            ptx_version: image.ptx_version.map(|version| version.to_string()),
            compression: image.compression.name(),
            stored_size: image.stored_size,
            full_size: image.full_size,
            offset: image.offset,
            identifier: identifier.map(|name| String::from_utf8_lossy(name).into_owned()),
            kernels: None,
            extracted: None,
        }
    }
}

#[derive(Default, Serialize)]
struct Total {
    kind: String,
    arch: String,
    images: usize,
    stored_size: u64,
    full_size: u64,
}

impl Total {
    fn add(&mut self, row: &Row<'_>) {
        self.images += 1;
        self.stored_size += row.stored_size;
        self.full_size = self.full_size.saturating_add(row.full_size);
    }
}

/// Far more than there are archs. Images past it count only towards the sum of all.
const MOST_TOTALS: usize = 10_000;

pub struct Listing {
    out: Report,
    json: bool,
    needs_heading: bool,
    totals: BTreeMap<(Option<Arch>, Form, String), Total>,
    sum: Total,
}

impl Listing {
    pub fn new(json: bool) -> Self {
        let mut out = Report::new();
        if json {
            write!(out, "{{\"images\":[");
        }
        let sum = Total { kind: "all".to_owned(), ..Total::default() };
        Self { out, json, needs_heading: true, totals: BTreeMap::new(), sum }
    }

    pub fn count(&self) -> usize {
        self.sum.images
    }

    pub fn flush(&mut self) {
        self.out.flush();
    }

    pub fn start_unit(&mut self) {
        self.needs_heading = true;
    }

    pub fn nothing_in(&mut self, location: &Location<'_>) {
        if !self.json {
            writeln!(self.out, "{location}: no device code");
        }
    }

    pub fn add(&mut self, location: &Location<'_>, image: &DeviceImage<'_>, row: &Row<'_>) {
        if self.json {
            writeln!(self.out, "{}", if self.count() == 0 { "" } else { "," });
            self.out.json(row);
        } else {
            self.print_row(location, row);
        }
        self.sum.add(row);
        let key = (image.arch, image.form, row.arch.clone());
        if self.totals.len() < MOST_TOTALS || self.totals.contains_key(&key) {
            let new =
                || Total { kind: row.kind.clone(), arch: row.arch.clone(), ..Total::default() };
            self.totals.entry(key).or_insert_with(new).add(row);
        }
    }

    pub fn finish(mut self) -> Result<()> {
        if self.json {
            write!(self.out, "\n],\"totals\":");
            self.out.json(&self.totals.values().collect::<Vec<_>>());
            writeln!(self.out, "}}");
        } else if self.count() > 0 {
            writeln!(
                self.out,
                "\nTotals\n  kind        arch          images       stored         full"
            );
            for total in self.totals.values().chain([&self.sum]) {
                let Total { kind, arch, images, stored_size: stored, full_size: full } = total;
                let arch = printable(arch);
                writeln!(
                    self.out,
                    "  {kind:<10}  {arch:<12}  {images:>6}  {stored:>11}  {full:>11}"
                );
            }
        }
        self.out.finish()
    }

    fn print_row(&mut self, location: &Location<'_>, row: &Row<'_>) {
        if std::mem::take(&mut self.needs_heading) {
            writeln!(self.out, "{}{location}", if self.count() == 0 { "" } else { "\n" });
            let columns = "kind        arch          PTX  compression      stored        full";
            writeln!(self.out, "  module  container       {columns}");
        }
        let Row {
            module, container, kind, compression, stored_size: stored, full_size: full, ..
        } = row;
        let (arch, ptx) = (printable(&row.arch), row.ptx_version.as_deref().unwrap_or("-"));
        write!(self.out, "  {module:>6}  {container:<14}  {kind:<10}  {arch:<12}  {ptx:<3}  ");
        writeln!(self.out, "{compression:<11}  {stored:>10}  {full:>10}");
        for kernel in row.kernels.iter().flatten() {
            writeln!(self.out, "{:>18}  {}", kernel.size, printable(&kernel.name()));
        }
    }
}
