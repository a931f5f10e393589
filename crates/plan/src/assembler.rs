//! What a ptxas can do, found by asking it.

use std::path::{Path, PathBuf};

use warpcc_action::Command;
use warpcc_base::{Error, Result};
use warpcc_fatbin::{Arch, PtxVersion};
use warpcc_toolkit::Version;

use crate::context::Machine;

/// How ptxas refuses a PTX version that is too new.
const NEWEST: &str = "current version is '";

/// Where a ptxas gives no answer that we can read, nothing is assumed.
#[derive(Clone, Debug, Default)]
pub struct Assembler {
    pub path: PathBuf,
    pub newest_ptx: Option<PtxVersion>,
    /// In ascending order.
    pub archs: Vec<Arch>,
}

impl Assembler {
    pub fn probe(path: &Path, machine: &dyn Machine) -> Result<Self> {
        let help = ask(path, &["--help"], machine)?;
        let names = help.split('\'').filter(|name| name.starts_with("sm_"));
        let mut archs: Vec<Arch> = names.filter_map(Arch::parse).collect();
        archs.sort();
        archs.dedup();

        let refusal = ask(path, &["--input-as-string", ".version 99.0"], machine)?;
        let newest = refusal.split_once(NEWEST).and_then(|(_, rest)| rest.split('\'').next());
        Ok(Self { path: path.to_owned(), newest_ptx: newest.and_then(PtxVersion::parse), archs })
    }

    pub fn lacks(&self, arch: Arch) -> bool {
        !self.archs.is_empty() && !self.archs.contains(&arch)
    }

    /// `ptxas 12.2.140 (PATH)`
    pub fn name(&self, machine: &dyn Machine) -> Result<String> {
        let banner = ask(&self.path, &["--version"], machine)?;
        let version = Version::of_banner(banner.as_bytes());
        let version = version.map(|version| format!("{version} ")).unwrap_or_default();
        Ok(format!("ptxas {version}({})", self.path.display()))
    }
}

fn ask(path: &Path, args: &[&str], machine: &dyn Machine) -> Result<String> {
    match machine.ask_expecting(Command::new(path, args), &[NEWEST]) {
        Ok(answer) => {
            Ok(String::from_utf8_lossy(&[answer.printed.stdout, answer.printed.stderr].concat())
                .into())
        }
        Err(error @ Error { signal: Some(_), .. }) => Err(error),
        // A ptxas that cannot run is reported when a job needs it.
        Err(_) => Ok(String::new()),
    }
}

/// The lowest `.version` that can target an arch, from the PTX manual's release history.
/// It is a table because it is needed where there is no ptxas to ask.
pub fn oldest_ptx(arch: Arch) -> Option<PtxVersion> {
    let (major, minor) = match arch.id().as_str() {
        "35" => (3, 1),
        "32" | "50" => (4, 0),
        "37" | "52" => (4, 1),
        "53" => (4, 2),
        "60" | "61" | "62" => (5, 0),
        "70" => (6, 0),
        "72" => (6, 1),
        "75" => (6, 3),
        "80" => (7, 0),
        "86" => (7, 1),
        "87" => (7, 4),
        "89" | "90" => (7, 8),
        "90a" => (8, 0),
        "100" | "100a" | "101" | "101a" => (8, 6),
        "120" | "120a" => (8, 7),
        "100f" | "101f" | "120f" | "103" | "103a" | "103f" | "121" | "121a" | "121f" => (8, 8),
        "88" | "110" | "110a" | "110f" => (9, 0),
        _ => return None,
    };
    Some(PtxVersion::new(major, minor))
}
