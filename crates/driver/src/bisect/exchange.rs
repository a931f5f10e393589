//! What passes between a bisection and the compiles of the build that it runs, through a folder:
//! rules go in, and a record of each ptxas run comes out.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpcc_base::words::fingerprint;
use warpcc_base::{Environment, Error, Result};
use warpcc_plan::model::{Delivery, Kind, Plan, Step};

pub const VARIABLE: &str = "WARPCC_BISECT";
const RULES: &str = "rules.toml";
const RECORDS: &str = "records";
/// Holds a folder for each pair whose PTX and cubin are wanted.
const CAPTURES: &str = "captures";
pub const PTX: &str = "input.ptx";
pub const CUBIN: &str = "output.cubin";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pair {
    pub source: PathBuf,
    pub arch: String,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub pair: Pair,
    /// With [`PTX`] and [`CUBIN`] for its files.
    pub command: Vec<String>,
}

impl Pair {
    fn key(&self) -> String {
        fingerprint([self.source.as_os_str(), OsStr::new(&self.arch)])
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.source.display(), self.arch)
    }
}

pub struct Exchange(PathBuf);

impl Exchange {
    /// The bisection that this compile is part of, if any.
    pub fn of(environment: &Environment) -> Option<Self> {
        environment.var(VARIABLE).map(|folder| Self(folder.into()))
    }

    /// Empties the folder for a new build.
    pub fn begin(folder: &Path, rules: &str, wanted: &[&Pair]) -> Result<Self> {
        let exchange = Self(folder.to_owned());
        let prepare = || {
            let _ = std::fs::remove_dir_all(folder);
            std::fs::create_dir_all(folder.join(RECORDS))?;
            wanted.iter().try_for_each(|pair| std::fs::create_dir_all(exchange.capture(pair)))?;
            std::fs::write(exchange.rules_file(), rules)
        };
        prepare().map_err(|error| Error::io("write", folder, error))?;
        Ok(exchange)
    }

    pub fn rules_file(&self) -> PathBuf {
        self.0.join(RULES)
    }

    pub fn capture(&self, pair: &Pair) -> PathBuf {
        self.0.join(CAPTURES).join(pair.key())
    }

    /// Records a staged plan's ptxas runs, and has it deliver the files that are wanted.
    pub fn record(&self, plan: &mut Plan, environment: &Environment) -> Result<()> {
        for step in plan.steps.iter().filter(|step| step.kind == Kind::Assemble) {
            let files = step.inputs().next().zip(step.output());
            let Some((source, (ptx, cubin))) = step.source.as_ref().zip(files) else { continue };
            let source = environment.cwd.join(source);
            let pair =
                Pair { source: source.canonicalize().unwrap_or(source), arch: step.variant() };
            let folder = self.capture(&pair);
            if folder.is_dir() {
                plan.deliveries.extend([(ptx, PTX), (cubin, CUBIN)].map(|(artifact, name)| {
                    Delivery {
                        artifact: artifact.into(),
                        destination: folder.join(name),
                        kept: true,
                    }
                }));
            }
            let file = self.0.join(RECORDS).join(pair.key());
            let record = serde_json::to_vec(&Record { pair, command: command(step, ptx, cubin) });
            let written =
                record.map_err(Into::into).and_then(|record| std::fs::write(&file, record));
            written.map_err(|error| Error::io("write", &file, error))?;
        }
        Ok(())
    }

    pub fn records(&self) -> Vec<Record> {
        let files = self.0.join(RECORDS).read_dir().into_iter().flatten().flatten();
        files
            .filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok())
            .collect()
    }
}

fn command(step: &Step, ptx: &Path, cubin: &Path) -> Vec<String> {
    let program = step.tool_path().map(|tool| tool.display().to_string());
    let args = step.words().into_iter().map(|arg| match &arg {
        _ if ptx.ends_with(&arg) => PTX.to_owned(),
        _ if cubin.ends_with(&arg) => CUBIN.to_owned(),
        _ => arg.to_string_lossy().into_owned(),
    });
    program.into_iter().chain(args).collect()
}
