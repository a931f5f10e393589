//! What an nvcc command means. nvcc is asked, so options files, variables and every spelling of
//! every flag are read as it reads them.

use std::path::{Path, PathBuf};
use std::process::Command;

use warpcc_driver::{Error, Result};
use warpcc_fatbin::Arch;

/// Stands for the source, so that files with the same flags share one answer.
const SOURCE: &str = "warpcc-source";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub nvcc: PathBuf,
    directory: PathBuf,
    arguments: Vec<String>,
}

#[derive(Clone)]
pub struct Meaning {
    pub host_compiler: String,
    /// As the host's preprocessor gets them, with nvcc's own macros.
    pub host_flags: Vec<String>,
    /// Empty for a source that is not CUDA.
    pub archs: Vec<Arch>,
    /// The nvcc that answered, which a script may have stood in front of.
    pub real_nvcc: Option<PathBuf>,
}

impl Question {
    pub fn new(
        nvcc: PathBuf,
        directory: &Path,
        given: &[String],
        is_source: impl Fn(&str) -> bool,
    ) -> Self {
        const OUTPUTS: [&str; 6] = [
            "-o",
            "--output-file",
            "-MF",
            "--dependency-output",
            "-MT",
            "--dependency-target-name",
        ];
        let (mut arguments, mut given) = (Vec::new(), given.iter());
        while let Some(argument) = given.next() {
            if OUTPUTS.contains(&argument.as_str()) {
                given.next();
            } else if is_source(argument) {
                let ending = Path::new(argument).extension().unwrap_or_default().display();
                arguments.push(format!("{SOURCE}.{ending}"));
            } else {
                arguments.push(argument.clone());
            }
        }
        Self { nvcc, directory: directory.to_owned(), arguments }
    }

    pub fn ask(&self) -> Result<Meaning> {
        let ran = Command::new(&self.nvcc)
            .arg("--dryrun")
            .args(&self.arguments)
            .current_dir(&self.directory)
            .output()
            .map_err(|error| {
                Error::new(format!(
                    "cannot run {} in {}: {error}",
                    self.nvcc.display(),
                    self.directory.display()
                ))
            })?;
        let text = String::from_utf8_lossy(&ran.stderr);
        let steps = text.lines().filter_map(|line| line.strip_prefix("#$ "));
        let commands: Vec<_> = steps.clone().filter_map(shlex::split).collect();
        let reads_source = |words: &&Vec<String>| {
            words.iter().any(|word| word == "-x")
                && words.iter().any(|word| word.starts_with(SOURCE))
        };
        let Some(first) = commands.iter().find(reads_source).filter(|_| ran.status.success())
        else {
            let said = text.lines().rfind(|line| !line.starts_with("#$ "));
            return Err(Error::new(said.unwrap_or("nvcc lists no step that reads the source")));
        };
        let device_passes =
            commands.iter().filter(|words| words.first().is_some_and(|it| it.ends_with("cicc")));
        let pairs = device_passes.flat_map(|words| words.windows(2));
        let archs =
            pairs.filter(|pair| pair[0] == "-arch").filter_map(|pair| Arch::parse(&pair[1]));
        let here = steps.filter_map(|line| line.strip_prefix("_HERE_=")).next_back();
        Ok(Meaning {
            host_compiler: first[0].clone(),
            host_flags: first[1..].to_vec(),
            archs: archs.collect(),
            real_nvcc: here.map(|folder| self.directory.join(folder).join("nvcc")),
        })
    }
}
