//! From a build's commands to clang's.

use std::collections::HashMap;
use std::path::Path;

use warpcc_driver::toolkit::{Toolkit, Wish};
use warpcc_driver::{Dialect, Environment, Error, OWN_FLAGS, Result};
use warpcc_fatbin::{Arch, Suffix};

use super::database::Entry;
use super::nvcc::{Meaning, Question};
use super::{gcc, host_flags};

/// A header for nvcc's sources: its name and its text.
pub const PRELUDE: (&str, &str) = ("like_nvcc.h", include_str!("like_nvcc.h"));

const LAUNCHERS: [&str; 5] = ["warpcc", "ccache", "sccache", "distcc", "icecc"];
/// clangd refuses an arch that it does not know, and every clangd from 16 on knows this one.
const WIDELY_KNOWN: u32 = 90;

/// Macros that say nvcc is compiling, or which pass this is. clang sets its own.
const NVCC_MACROS: [&str; 6] = [
    "-D__NVCC_",
    "-D__CUDACC__",
    "-D__CUDA_ARCH_",
    "-D__CUDACC_RDC__",
    "-D__CUDACC_DEVICE_ATOMIC_BUILTINS__",
    "-DCUDA_DOUBLE_MATH_FUNCTIONS",
];

/// What nvcc accepts, and clang by default calls an error.
const LENIENCE: [&str; 4] = [
    "-Wno-unknown-cuda-version",
    "-Wno-c++11-narrowing",
    "-Wno-register",
    "-Wno-missing-template-arg-list-after-template-kw",
];

pub struct Translator<'a> {
    environment: &'a Environment,
    /// Where the translation goes.
    folder: &'a Path,
    arch: Option<Arch>,
    host_side: bool,
    meanings: HashMap<Question, Result<Meaning>>,
    standard_libraries: HashMap<String, Vec<String>>,
}

impl<'a> Translator<'a> {
    pub fn new(
        environment: &'a Environment,
        folder: &'a Path,
        arch: Option<Arch>,
        host_side: bool,
    ) -> Self {
        let (meanings, standard_libraries) = (HashMap::new(), HashMap::new());
        Self { environment, folder, arch, host_side, meanings, standard_libraries }
    }

    /// The new command, and whether it is for a CUDA source.
    pub fn translate(&mut self, entry: &Entry) -> Result<(Vec<String>, bool)> {
        let is_launcher = |word: &&String| LAUNCHERS.contains(&file_name(word));
        let mut words = &entry.arguments[entry.arguments.iter().take_while(is_launcher).count()..];
        let mut compiler = "clang++";
        if let Some((first, rest)) = words.split_first()
            && !first.starts_with('-')
            && !entry.is_source(first)
        {
            (compiler, words) = (first, rest);
        }
        let (flags, toolkit) = without_own_flags(words);
        match warpcc_driver::dialect_of(compiler.as_ref()) {
            Some(Dialect::Nvcc) => self.of_nvcc(entry, compiler, &flags, toolkit),
            Some(Dialect::Clang) => self.of_clang(entry, compiler, flags, toolkit),
            None if is_like_gcc(compiler) => {
                let mut command = vec![compiler.to_owned()];
                command.extend(host_flags::for_clang(&flags));
                command.extend(self.standard_library(compiler));
                command.extend(["-c".into(), entry.file.clone()]);
                Ok((command, false))
            }
            None => Ok((entry.arguments.clone(), false)),
        }
    }

    fn of_nvcc(
        &mut self,
        entry: &Entry,
        compiler: &str,
        flags: &[String],
        toolkit: Option<&str>,
    ) -> Result<(Vec<String>, bool)> {
        let environment = self.environment;
        let chosen = || {
            let wish =
                Wish { toolkit: toolkit.map(AsRef::as_ref), needs_nvcc: true, ..Wish::default() };
            Toolkit::select_present(wish, environment)
        };
        let named = match toolkit {
            Some(_) => None,
            None if compiler.contains('/') => Some(entry.directory.join(compiler)),
            None => environment.programs(compiler).next(),
        };
        let nvcc = named.map_or_else(|| chosen()?.tool("nvcc"), Ok)?;
        let question =
            Question::new(nvcc.clone(), &entry.directory, flags, |it| entry.is_source(it));
        let meaning = self.meanings.entry(question).or_insert_with_key(Question::ask).clone()?;

        let is_cuda = !meaning.archs.is_empty();
        let mut flags = host_flags::for_clang(&meaning.host_flags);
        let mut command = vec!["clang++".to_owned()];
        if is_cuda {
            let mut places = meaning.real_nvcc.iter().chain([&nvcc]);
            let toolkit = places.find_map(|nvcc| Toolkit::of_nvcc(nvcc, environment));
            command.extend(self.cuda_flags(&toolkit.map_or_else(chosen, Ok)?)?);
            command.push(format!("--cuda-gpu-arch={}", self.choose_arch(&meaning.archs)));
            command.extend(LENIENCE.map(String::from));
            command.extend(["-include".into(), text(&self.folder.join(PRELUDE.0))?.to_owned()]);
            if flags.iter().any(|flag| flag == "-D__CUDACC_RDC__") {
                command.push("-fgpu-rdc".into());
            }
            if let Some(at) = flags.windows(2).position(|it| it == ["-include", "cuda_runtime.h"]) {
                flags.drain(at..at + 2);
            }
            flags.retain(|flag| !flag.starts_with("-x"));
            flags.push("-xcuda".into());
        }
        flags.retain(|flag| !NVCC_MACROS.iter().any(|start| flag.starts_with(start)));
        command.extend(flags);
        command.extend(self.standard_library(&meaning.host_compiler));
        command.extend(["-c".into(), entry.file.clone()]);
        Ok((command, is_cuda))
    }

    /// The command is clang's already, but may rely on warpcc for its toolkit.
    fn of_clang(
        &self,
        entry: &Entry,
        compiler: &str,
        flags: Vec<String>,
        toolkit: Option<&str>,
    ) -> Result<(Vec<String>, bool)> {
        let is_cuda = entry.file.ends_with(".cu")
            || flags.iter().any(|flag| flag == "-xcuda")
            || flags.windows(2).any(|pair| pair == ["-x", "cuda"]);
        let mut command = vec![compiler.to_owned()];
        if !is_cuda {
            return Ok(([command, flags].concat(), false));
        }
        let given = flags.iter().rev().find_map(|flag| flag.strip_prefix("--cuda-path="));
        let given = given.map(|path| entry.directory.join(path));
        let wish = Wish {
            toolkit: toolkit.map(AsRef::as_ref),
            cuda_path: given.as_deref(),
            needs_nvcc: false,
        };
        command.extend(self.cuda_flags(&Toolkit::select_present(wish, self.environment)?)?);
        let mut archs = Vec::new();
        for flag in flags {
            match flag.split_once('=') {
                Some(("--offload-arch" | "--cuda-gpu-arch", names)) => {
                    archs.extend(names.split(',').filter_map(Arch::parse));
                }
                Some(("--cuda-path", _)) => {}
                _ => command.push(flag),
            }
        }
        command.insert(1, format!("--cuda-gpu-arch={}", self.choose_arch(&archs)));
        command.insert(1, LENIENCE[0].into());
        Ok((command, true))
    }

    fn cuda_flags(&self, toolkit: &Toolkit) -> Result<Vec<String>> {
        let stand_ins = warpcc_driver::toolkit::stand_ins::folder(toolkit, self.environment)?;
        let mut flags = vec![
            if self.host_side { "--cuda-host-only" } else { "--cuda-device-only" }.to_owned(),
            format!("--cuda-path={}", text(&toolkit.clang_root(self.environment)?)?),
            "--no-cuda-version-check".into(),
        ];
        for folder in toolkit.cccl_dir.iter().chain(&stand_ins) {
            flags.push(format!("-idirafter{}", text(folder)?));
        }
        Ok(flags)
    }

    /// The newest has the most code switched on.
    fn choose_arch(&self, archs: &[Arch]) -> Arch {
        let archs = archs.iter().copied();
        let own =
            |gpu: Arch| archs.clone().filter(|it| it.number == gpu.number).max().unwrap_or(gpu);
        let known = archs.clone().filter(|arch| arch.number <= WIDELY_KNOWN).max();
        let arch = self.arch.map(own).or(known).or(archs.clone().min()).unwrap_or(Arch::new(75));
        if arch.suffix == Suffix::Family { Arch::new(arch.number) } else { arch }
    }

    fn standard_library(&mut self, compiler: &str) -> Vec<String> {
        let known = self.standard_libraries.entry(compiler.to_owned());
        known.or_insert_with(|| gcc::flags(compiler, self.folder).unwrap_or_default()).clone()
    }
}

/// The flags that the compiler knows, and the value of `--toolkit`.
fn without_own_flags(words: &[String]) -> (Vec<String>, Option<&str>) {
    let (mut flags, mut toolkit, mut words) = (Vec::new(), None, words.iter());
    while let Some(word) = words.next() {
        let (name, joined) =
            word.split_once('=').map_or((word.as_str(), None), |(a, b)| (a, Some(b)));
        match OWN_FLAGS.iter().find(|own| own.name == name) {
            Some(own) if own.value.is_empty() => {}
            Some(_) => {
                let value = joined.or_else(|| words.next().map(String::as_str));
                toolkit = value.filter(|_| name == "--toolkit").or(toolkit);
            }
            None => flags.push(word.clone()),
        }
    }
    (flags, toolkit)
}

fn is_like_gcc(compiler: &str) -> bool {
    file_name(compiler).split('-').any(|part| ["cc", "c++", "gcc", "g++"].contains(&part))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn text(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| Error::new(format!("clangd cannot be given {path:?}: it is not UTF-8")))
}
