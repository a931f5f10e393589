//! Whether a toolkit's parts belong together, and what is known against its ptxas.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use warpcc_base::{Environment, Error};

use super::{Layout, Toolkit, Version};
use crate::folders::{entries, name_of};

/// A program and the version that it says it is.
#[derive(Clone, Debug)]
pub struct Program {
    pub path: PathBuf,
    pub version: Option<Version>,
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    pub tools: Vec<Program>,
    /// What makes compiles fail.
    pub problems: Vec<Error>,
    /// What only some compiles will meet.
    pub limits: Vec<Error>,
    pub ptxas_faults: Vec<PtxasFault>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PtxasFault {
    first: String,
    last: String,
    pub what: String,
    pub source: String,
}

/// Runs the toolkit's programs to ask their versions.
pub fn examine(toolkit: &Toolkit, environment: &Environment) -> Health {
    let mut health = Health::default();
    for name in ["nvcc", "cudafe++", "cicc", "ptxas", "fatbinary", "nvlink"] {
        match toolkit.tool(name) {
            Ok(path) => health.tools.push(cuda_program(path, environment)),
            Err(error) if toolkit.layout != Layout::SplitWheels => health.problems.push(error),
            Err(error) if name == "nvcc" => health.limits.push(error),
            Err(_) => {}
        }
    }
    health.check_versions(toolkit);
    health.check_files(toolkit);
    health.limits.extend(gcc_too_new(toolkit, environment));
    health.ptxas_faults = health.version_of("ptxas").map(faults_of).unwrap_or_default();
    health
}

impl Health {
    fn version_of(&self, name: &str) -> Option<&Version> {
        self.tools.iter().find(|tool| name_of(&tool.path) == name)?.version.as_ref()
    }

    fn check_versions(&mut self, toolkit: &Toolkit) {
        let fix = "install all parts from one release; `warpcc toolkit install VERSION` does";
        if let (Some(cicc), Some(ptxas)) = (self.version_of("cicc"), self.version_of("ptxas"))
            && cicc.release() > ptxas.release()
        {
            let message =
                format!("cicc {cicc} is newer than ptxas {ptxas}, which will refuse its PTX");
            self.problems.push(Error::new(message).hint(fix));
        }
        let mut skewed = Vec::new();
        for Program { path, version } in &self.tools {
            match version {
                Some(version) if version.release() == toolkit.release => {}
                Some(version) => skewed.push(format!("{} is {version}", name_of(path))),
                None => self.problems.push(
                    Error::new(format!("{} does not run, or names no version", path.display()))
                        .hint("reinstall it, for this machine's processor"),
                ),
            }
        }
        if !skewed.is_empty() {
            let message =
                format!("the headers are from CUDA {}, but {}", toolkit.release, skewed.join(", "));
            self.problems.push(Error::new(message).hint(fix));
        }
        let runtimes: BTreeSet<_> = entries(&toolkit.library_dir)
            .iter()
            .filter_map(|path| {
                Some(Version::parse(name_of(path).strip_prefix("libcudart.so.")?)?.major())
            })
            .collect();
        if let Some(other) = runtimes.last().filter(|_| !runtimes.contains(&toolkit.release.major))
        {
            let message = format!(
                "the headers are from CUDA {}, but libcudart is from {other}",
                toolkit.release
            );
            self.problems.push(Error::new(message).hint(fix));
        }
    }

    fn check_files(&mut self, toolkit: &Toolkit) {
        let lacks = |part: &str, effect: &str| {
            Error::new(format!("there is no {part}, so {effect}"))
                .hint(toolkit.layout.source_of(part))
        };
        if !toolkit.has_header("crt/host_config.h") {
            self.problems.push(lacks("crt/host_config.h", "no CUDA source compiles"));
        }
        if toolkit.cccl_dir.is_none() && !toolkit.has_header("thrust") {
            self.limits
                .push(lacks("thrust", "sources that use Thrust, CUB or libcu++ do not compile"));
        }
        if !toolkit.library_dir.join("libcudart_static.a").exists() {
            self.limits
                .push(lacks("libcudart_static.a", "the runtime cannot be linked statically"));
        }
    }
}

fn gcc_too_new(toolkit: &Toolkit, environment: &Environment) -> Option<Error> {
    toolkit.find_tool("nvcc").filter(|_| environment.var("NVCC_CCBIN").is_none())?;
    let config = fs::read(toolkit.include_dir.join("crt/host_config.h")).ok()?;
    let newest = Version::after(&config, "#if __GNUC__ > ")?;
    // nvcc looks in its own folder first, where Debian keeps a gcc that fits.
    let gcc = toolkit.find_tool("gcc").or_else(|| environment.programs("gcc").next())?;
    let version = host_program(gcc, environment).version?;
    (version.major() > newest.major()).then(|| {
        Error::new(format!(
            "nvcc {} refuses gcc {version}; it takes up to {newest}",
            toolkit.release
        ))
        .hint(format!(
            "install g++-{newest} and set NVCC_CCBIN=g++-{newest}, or use a newer toolkit"
        ))
    })
}

/// Every nvcc on `PATH`, and the first `clang++`, `clang++-N` and `g++` of each name.
pub fn compilers(environment: &Environment) -> Vec<Program> {
    let dirs = std::env::split_paths(environment.var("PATH").unwrap_or_default());
    let mut names = BTreeSet::from(["clang++".to_owned(), "g++".to_owned()]);
    for path in dirs.flat_map(|dir| entries(&environment.cwd.join(dir))) {
        if name_of(&path).strip_prefix("clang++-").and_then(Version::parse).is_some() {
            names.insert(name_of(&path).to_owned());
        }
    }
    let mut seen = BTreeSet::new();
    let nvccs = environment.programs("nvcc").filter(|path| seen.insert(path.canonicalize().ok()));
    let others = names.iter().filter_map(|name| environment.programs(name).next());
    nvccs
        .map(|path| cuda_program(path, environment))
        .chain(others.map(|path| host_program(path, environment)))
        .collect()
}

fn cuda_program(path: PathBuf, environment: &Environment) -> Program {
    // cicc has no version option, but holds the line that the others print.
    let banner = match name_of(&path) {
        "cicc" => fs::read(&path).unwrap_or_default(),
        _ => output(&path, &["--version"], environment),
    };
    Program { path, version: Version::of_banner(&banner) }
}

fn host_program(path: PathBuf, environment: &Environment) -> Program {
    let version =
        Version::after(&output(&path, &["-dumpfullversion", "-dumpversion"], environment), "");
    Program { path, version }
}

fn output(program: &Path, args: &[&str], environment: &Environment) -> Vec<u8> {
    let output = Command::new(program).args(args).env_clear().envs(&environment.vars).output();
    output.map(|output| [output.stdout, output.stderr].concat()).unwrap_or_default()
}

fn all_faults() -> Vec<PtxasFault> {
    #[derive(Deserialize)]
    struct File {
        fault: Vec<PtxasFault>,
    }
    toml::from_str::<File>(include_str!("ptxas_faults.toml"))
        .expect("a test parses this file")
        .fault
}

fn faults_of(ptxas: &Version) -> Vec<PtxasFault> {
    let applies = |fault: &PtxasFault| {
        Version::parse(&fault.first).is_some_and(|first| first <= *ptxas)
            && Version::parse(&fault.last).is_some_and(|last| *ptxas <= last || last.covers(ptxas))
    };
    all_faults().into_iter().filter(applies).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fault_has_a_range_and_a_source() {
        for fault in all_faults() {
            assert!(Version::parse(&fault.first).unwrap() <= Version::parse(&fault.last).unwrap());
            assert!(fault.source.starts_with("https://"), "{fault:?}");
        }
    }

    #[test]
    fn faults_are_matched_by_build() {
        let count = |version| faults_of(&Version::parse(version).unwrap()).len();
        assert_eq!(
            ["12.6.77", "12.6.85", "12.3.103", "12.9.86", "13.0.48", "13.2.78", "13.2.86"]
                .map(count),
            [2, 1, 2, 4, 2, 1, 0]
        );
    }
}
