//! The files and libraries that a link line names outright.
//!
//! These are what the device linkers look at, and a first guess at what the host linker takes.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use warpcc_base::Environment;
use warpcc_base::words::{Word, word};

use crate::flags::response::split_gnu;
use crate::request::{Dialect, Request};

/// Compiler flags whose value is meant for some other tool than the linker.
const FOR_OTHER_TOOLS: &[&str] = &["-Xclang", "-Xcuda-", "-Xoffload-", "-Xptxas", "-Xarch_"];

/// How deep a linker's response files may nest.
const MAX_NESTING: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Line {
    pub items: Vec<Name>,
    /// From `-L`.
    pub folders: Vec<PathBuf>,
    /// Searched when no other folder has a library.
    pub last_folder: Option<PathBuf>,
    static_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    File(PathBuf),
    Library { name: OsString, static_only: bool },
}

impl Line {
    pub fn of_request(request: &Request, cwd: &Path) -> Self {
        let mut inputs = request.inputs.iter().peekable();
        let mut words: Vec<OsString> = Vec::new();
        let mut args = request.args.iter();
        let is_nvcc = request.dialect == Dialect::Nvcc;
        while let Some(arg) = args.next() {
            let forwarded = ["-Xlinker=", "--linker-options=", "-Wl,"];
            if let Some(list) = forwarded.iter().find_map(|flag| arg.after(flag)) {
                words.extend(split_commas(list));
            } else if arg == "-Xlinker" || arg == "--linker-options" {
                match args.next() {
                    Some(list) if is_nvcc => words.extend(split_commas(list)),
                    value => words.extend(value.cloned()),
                }
            } else if FOR_OTHER_TOOLS.iter().any(|flag| arg.begins(flag)) && !arg.has("=") {
                args.next();
            } else if let Some((flag, list)) = search_flag(arg, &mut args) {
                let values = if is_nvcc { split_commas(list) } else { vec![list.to_owned()] };
                words.extend(values.into_iter().flat_map(|value| [flag.into(), value]));
            } else if arg == "-static" || arg == "-static-pie" {
                words.insert(0, "-static".into());
            } else if let Some(input) = inputs.next_if(|input| input.path.as_os_str() == arg) {
                words.extend((!input.is_cuda).then(|| arg.clone()));
            }
        }
        Self::of_linker(&words, cwd)
    }

    pub fn of_linker(words: &[OsString], cwd: &Path) -> Self {
        let mut line = Self::default();
        line.read(words, cwd, 0);
        line
    }

    fn read(&mut self, words: &[OsString], cwd: &Path, depth: usize) {
        let mut words = words.iter();
        while let Some(arg) = words.next() {
            match search_flag(arg, &mut words) {
                Some(("-L", folder)) => self.folders.push(cwd.join(folder)),
                Some((_, name)) => self
                    .items
                    .push(Name::Library { name: name.into(), static_only: self.static_only }),
                None => match arg.to_str().unwrap_or_default() {
                    "-static" | "-Bstatic" | "-dn" => self.static_only = true,
                    "-Bdynamic" | "-dy" => self.static_only = false,
                    _ if arg.begins("-") => {}
                    _ => match arg.after("@").filter(|_| depth < MAX_NESTING) {
                        Some(file) => self.read(&response_file(&cwd.join(file)), cwd, depth + 1),
                        None => self.items.push(Name::File(arg.into())),
                    },
                },
            }
        }
    }

    /// The names after `-l`, each with whether only an archive will do.
    pub fn libraries(&self) -> impl Iterator<Item = (&OsStr, bool)> {
        self.items.iter().filter_map(|item| match item {
            Name::Library { name, static_only } => Some((name.as_os_str(), *static_only)),
            Name::File(_) => None,
        })
    }

    /// The files that the names stand for, where they can be found.
    pub fn files(&self, folders: &[PathBuf], heeds_static: bool) -> Vec<(PathBuf, &Name)> {
        let find = |item: &Name| match item {
            Name::File(path) => Some(path.clone()),
            Name::Library { name, static_only } => {
                find_library(name, *static_only && heeds_static, folders)
            }
        };
        self.items.iter().filter_map(|item| Some((find(item)?, item))).collect()
    }

    /// `-L`, and then where linkers look by themselves.
    pub fn search_path(&self, environment: &Environment) -> Vec<PathBuf> {
        let variable = environment.var("LIBRARY_PATH").map(std::env::split_paths);
        let variable = variable.into_iter().flatten().map(|folder| environment.cwd.join(folder));
        let folders = self.folders.iter().cloned().chain(system_folders()).chain(variable);
        folders.chain(self.last_folder.clone()).collect()
    }
}

/// Where both the linker and the loader look without being told.
pub fn system_folders() -> impl Iterator<Item = PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from).into_iter()
}

/// The file that `-l` means.
pub fn find_library(name: &OsStr, static_only: bool, folders: &[PathBuf]) -> Option<PathBuf> {
    let with = |ending: &str| [OsStr::new("lib"), name, OsStr::new(ending)].join(OsStr::new(""));
    let files = match name.after(":") {
        Some(file) => vec![file.to_owned()],
        None if static_only => vec![with(".a")],
        None => vec![with(".so"), with(".a")],
    };
    let mut paths = folders.iter().flat_map(|folder| files.iter().map(|file| folder.join(file)));
    paths.find(|path| path.is_file())
}

/// `-L` or `-l` in any spelling, and its value.
fn search_flag<'a>(
    arg: &'a OsStr,
    rest: &mut impl Iterator<Item = &'a OsString>,
) -> Option<(&'static str, &'a OsStr)> {
    let spellings = [
        ("-L", "--library-path"),
        ("-L", "--library-directory"),
        ("-l", "--library"),
        ("-L", "-L"),
        ("-l", "-l"),
    ];
    let (flag, value) =
        spellings.iter().find_map(|(flag, name)| Some((*flag, arg.after(name)?)))?;
    let value = if value.is_empty() { rest.next()? } else { value.after("=").unwrap_or(value) };
    Some((flag, value))
}

fn split_commas(list: &OsStr) -> Vec<OsString> {
    list.as_encoded_bytes().split(|byte| *byte == b',').map(|part| word(part).into()).collect()
}

/// The linker reports one that cannot be read.
fn response_file(path: &Path) -> Vec<OsString> {
    split_gnu(&path.is_file().then(|| std::fs::read(path).ok()).flatten().unwrap_or_default())
}
