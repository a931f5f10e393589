//! What is compiled, and how it is edited between builds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpcc_testkit::tools;

use crate::entry::{Dialect, Entry};
use crate::project::{Result, run};

/// The copy of a real project, in the folder that it is built for.
pub const TREE: &str = "tree";

const ARCHS: [u32; 4] = [80, 86, 89, 90];
const TYPICAL: &str = include_str!("sources/typical.cu");

/// What tells the project's files apart.
#[rustfmt::skip]
const FORMULAS: [&str; 12] = [
    "x / (1 + expf(-x))", "fmaxf(x, 0)", "tanhf(x)", "0.5f * x * (1 + erff(x * 0.7071f))", "logf(1 + expf(x))",
    "x * x * x", "rsqrtf(x * x + 1)", "sinf(x)", "x > 0 ? x : expm1f(x)", "fminf(fmaxf(x, -1), 1)", "cbrtf(x)",
    "floorf(x * 127) / 127",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    Small,
    Typical,
    Thrust,
    Heavy,
    Project,
}

/// In the order in which they are run: each edit stays for those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Scenario {
    Cold,
    KernelEdit,
    HostEdit,
    HeaderEdit,
    Unchanged,
    SecondCheckout,
    /// It has a command of its own.
    #[value(skip)]
    RealCommit,
}

impl Scenario {
    pub fn name(self) -> &'static str {
        [
            "cold",
            "kernel edit",
            "host-only edit",
            "header edit",
            "nothing changed",
            "second checkout",
            "a real commit",
        ][self as usize]
    }
}

pub struct Workload {
    pub name: String,
    pub dialect: Dialect,
    /// None for the entries of a `compile_commands.json`.
    sources: Vec<String>,
    entries: Vec<Entry>,
    /// The top of their source tree. A copy of it is what is edited and built.
    tree: PathBuf,
}

/// One compile: where it runs, and its words from the compiler's name on.
pub struct Compile {
    pub folder: PathBuf,
    pub words: Vec<String>,
    pub source: PathBuf,
    pub object: PathBuf,
}

impl Workload {
    pub fn built_in(kind: Kind, dialect: Dialect) -> Self {
        let typical = |index: usize| {
            TYPICAL.replace("NAME", &index.to_string()).replace("FORMULA", FORMULAS[index])
        };
        let (name, sources) = match kind {
            Kind::Small => ("small kernel", vec![include_str!("sources/small.cu").into()]),
            Kind::Typical => ("typical file", vec![typical(0)]),
            Kind::Thrust => ("Thrust sort", vec![include_str!("sources/thrust.cu").into()]),
            Kind::Heavy => ("100 heavy kernels", vec![include_str!("sources/heavy.cu").into()]),
            Kind::Project => ("12-file project", (0..FORMULAS.len()).map(typical).collect()),
        };
        Self { name: name.into(), dialect, sources, entries: Vec::new(), tree: PathBuf::new() }
    }

    pub fn of_entries(name: &str, entries: Vec<Entry>) -> Result<Self> {
        let Entry { dialect, file, .. } = entries.first().ok_or("no CUDA entry to build")?.clone();
        let is_top =
            |folder: &&Path| ["CMakeLists.txt", ".git"].iter().any(|it| folder.join(it).exists());
        let tree = file
            .ancestors()
            .skip(1)
            .filter(is_top)
            .last()
            .ok_or("its source is in no project")?
            .into();
        Ok(Self {
            name: format!("{name}, {} files", entries.len()),
            dialect,
            sources: Vec::new(),
            entries,
            tree,
        })
    }

    pub fn has(&self, scenario: Scenario) -> bool {
        !self.sources.is_empty() || scenario != Scenario::HeaderEdit
    }

    /// Writes the sources as they are after `edits`. The first two kinds change the first file only.
    pub fn write(&self, folder: &Path, edits: &[Scenario]) -> Result {
        let constant =
            |edit, applies| if applies && edits.contains(&edit) { "1013" } else { "1009" };
        if let Some(first) = self.entries.first() {
            if !folder.join(TREE).exists() {
                run(Command::new("cp").arg("-a").arg(&self.tree).arg(folder.join(TREE)))?;
            }
            let [kernel, host] =
                [Scenario::KernelEdit, Scenario::HostEdit].map(|it| constant(it, true));
            let text = fs::read_to_string(&first.file)?;
            return write_if_changed(
                &first.moved(&self.tree, &folder.join(TREE)).file,
                &format!(
                    "{text}\nstatic __global__ void edited(int *p) {{ *p = {kernel}; }}
                    void run_edited();\nvoid run_edited() {{ edited<<<1, {host}>>>(nullptr); }}\n"
                ),
            );
        }
        let header = format!(
            "#pragma once\nconstexpr int kOffset = {};\n",
            constant(Scenario::HeaderEdit, true)
        );
        write_if_changed(&folder.join("params.h"), &header)?;
        self.sources.iter().enumerate().try_for_each(|(index, source)| {
            let source =
                source.replace("KERNEL_CONSTANT", constant(Scenario::KernelEdit, index == 0));
            let source = source.replace("HOST_CONSTANT", constant(Scenario::HostEdit, index == 0));
            write_if_changed(&folder.join(format!("k{index}.cu")), &source)
        })
    }

    pub fn compiles(&self, folder: &Path) -> Vec<Compile> {
        let own = (0..self.sources.len()).map(|index| {
            // CMake names its sources by absolute paths.
            let source = format!("{}/k{index}.cu", folder.display());
            let object = format!("k{index}.o");
            let words = compiler(self.dialect)
                .into_iter()
                .chain(["-O3", "-c", &source, "-o", &object].map(String::from));
            Compile {
                folder: folder.into(),
                words: words.collect(),
                source: folder.join(&source),
                object: folder.join(&object),
            }
        });
        let real = self.entries.iter().enumerate().map(|(index, entry)| {
            let entry = entry.moved(&self.tree, &folder.join(TREE));
            let out = folder.join(index.to_string());
            let outputs = entry.outputs_in(&out).into_iter().map(|word| word.display().to_string());
            let words = [entry.compiler.clone()]
                .into_iter()
                .chain(entry.with_pinned_id().args)
                .chain(outputs)
                .collect();
            Compile {
                folder: entry.directory.clone(),
                words,
                source: entry.file.clone(),
                object: out.join("object"),
            }
        });
        own.chain(real).collect()
    }
}

/// The same command for every contender, with what bare clang needs to use CUDA 13.
fn compiler(dialect: Dialect) -> Vec<String> {
    let cuda = tools::cuda_13_0().display().to_string();
    match dialect {
        Dialect::Nvcc => {
            let targets = ARCHS.map(|arch| format!("-gencode=arch=compute_{arch},code=sm_{arch}"));
            [format!("{cuda}/bin/nvcc")].into_iter().chain(targets).collect()
        }
        Dialect::Clang => {
            let clang = tools::program("clang++-22").display().to_string();
            let toolkit = [
                format!("--cuda-path={cuda}"),
                format!("-isystem{cuda}/include/cccl"),
                "-Wno-unknown-cuda-version".into(),
            ];
            [clang]
                .into_iter()
                .chain(toolkit)
                .chain(ARCHS.map(|arch| format!("--cuda-gpu-arch=sm_{arch}")))
                .collect()
        }
    }
}

fn write_if_changed(path: &Path, text: &str) -> Result {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    Ok(fs::write(path, text)?)
}
