//! What a bisection leaves behind: a rules file, and a folder to send to NVIDIA.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use warpcc_base::words::file_name;
use warpcc_base::{Error, Result};
use warpcc_fatbin::Cubin;
use warpcc_plan::request::PtxasChoice;

use super::exchange::{CUBIN, Exchange, PTX, Pair};

/// A JSON string is a TOML string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub fn rule(source: &str, archs: Option<&[&str]>, ptxas: &PtxasChoice) -> String {
    let archs = archs.map(|archs| format!("arch = {archs:?}\n")).unwrap_or_default();
    let ptxas = match ptxas {
        PtxasChoice::Path(path) => format!("ptxas = {}", quoted(&path.to_string_lossy())),
        PtxasChoice::Release(release) => format!("ptxas-version = {}", quoted(release)),
    };
    format!("\n[[rule]]\nsource = {}\n{archs}{ptxas}\n", quoted(source))
}

/// `project` is the folder above the rules file's. Sources in it are named from there, so that the
/// file can be committed.
pub fn rules(pairs: &BTreeSet<Pair>, project: Option<&Path>, ptxas: &PtxasChoice) -> String {
    let mut archs: BTreeMap<&Path, Vec<&str>> = BTreeMap::new();
    pairs.iter().for_each(|pair| archs.entry(&pair.source).or_default().push(&pair.arch));
    let rules = archs.iter().map(|(source, archs)| {
        let inside = project.and_then(|project| source.strip_prefix(project).ok());
        let source = inside.map_or(source.to_path_buf(), |path| Path::new("..").join(path));
        rule(&globset::escape(&source.to_string_lossy()), Some(archs), ptxas)
    });
    rules.collect()
}

/// One culprit's folder in the report.
pub struct Evidence<'a> {
    pub pair: &'a Pair,
    pub folder: PathBuf,
    commands: String,
}

impl<'a> Evidence<'a> {
    pub fn new(report: &Path, number: usize, pair: &'a Pair) -> Self {
        let name = format!("{number}-{}-{}", file_name(&pair.source).display(), pair.arch);
        Self { pair, folder: report.join(name), commands: String::new() }
    }

    /// Takes the PTX, cubin and command of a round as those of the `good` or `bad` side.
    pub fn take(&mut self, side: &str, exchange: &Exchange) -> Result<()> {
        let renamed = [(PTX, format!("{side}.ptx")), (CUBIN, format!("{side}.cubin"))];
        if let Some(record) =
            exchange.records().into_iter().find(|record| record.pair == *self.pair)
        {
            let words = record.command.iter().map(|word| {
                renamed.iter().find(|(old, _)| old == word).map_or(word, |(_, new)| new)
            });
            self.commands +=
                &(shlex::try_join(words.map(String::as_str)).unwrap_or_default() + "\n");
        }
        for (old, new) in &renamed {
            // A ptxas that crashed left no cubin.
            if let Ok(bytes) = std::fs::read(exchange.capture(self.pair).join(old)) {
                write(&self.folder.join(new), &bytes)?;
            }
        }
        write(&self.folder.join("commands.sh"), self.commands.as_bytes())
    }

    /// Lists the kernels whose code differs between the two cubins, and returns their names.
    pub fn compare(&self) -> Result<Vec<String>> {
        let [good, bad] = ["good.cubin", "bad.cubin"]
            .map(|name| std::fs::read(self.folder.join(name)).unwrap_or_default());
        let [good, bad] = [&good, &bad].map(|bytes| {
            let kernels = Cubin::parse(bytes).and_then(|cubin| cubin.kernels()).unwrap_or_default();
            kernels
                .into_iter()
                .map(|kernel| (kernel.name.to_string(), kernel.code))
                .collect::<BTreeMap<_, _>>()
        });
        let names: BTreeSet<&String> = good.keys().chain(bad.keys()).collect();
        let differing: Vec<String> =
            names.into_iter().filter(|name| good.get(*name) != bad.get(*name)).cloned().collect();
        let lines: String = differing.iter().map(|name| format!("{name}\n")).collect();
        write(&self.folder.join("kernels.txt"), lines.as_bytes())?;
        Ok(differing)
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| std::fs::write(path, bytes));
    written.map_err(|error| Error::io("write", path, error))
}
