//! The folder that holds one run's files, under names that are the same on every run.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::names::{FILLER, has_stand_in};
use crate::task::{Arg, Refusal, Result, Task};

/// The process has the folder open as this descriptor, and knows it as [`ALIAS`].
pub const DESCRIPTOR: u64 = 63;
pub const ALIAS: &str = "/proc/self/fd/63";

pub struct Folder {
    folder: tempfile::TempDir,
    files: Vec<Declared>,
}

struct Declared {
    name: OsString,
    kind: Kind,
    real: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Source,
    Input,
    /// Made by the process.
    Own,
}

/// The file that the argument with this index names, as the process knows it.
pub fn alias(index: usize, file: &Path) -> PathBuf {
    Path::new(ALIAS)
        .join(format!("{index}{FILLER}"))
        .with_extension(file.extension().unwrap_or_default())
}

impl Folder {
    pub fn create(task: &Task, text: [&[u8]; 2]) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("resume").tempdir_in(&task.temp_dir)?;
        let mut files = Vec::new();
        for (index, arg) in task.args.iter().enumerate() {
            let (kind, real) = match arg {
                Arg::Source(file) => (Kind::Source, file),
                Arg::Input(file) => (Kind::Input, file),
                Arg::Output(file) => (Kind::Own, file),
                Arg::Text(_) | Arg::Name(_) => continue,
            };
            let name = alias(index, real).file_name().unwrap_or_default().to_owned();
            let path = folder.path().join(&name);
            if kind == Kind::Source {
                let mut file = File::create_new(path)?;
                text.iter().try_for_each(|part| file.write_all(part))?;
            } else if kind == Kind::Input {
                symlink(real, path)?;
            }
            files.push(Declared { name, kind, real: real.clone() });
        }
        Ok(Self { folder, files })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    fn declared(&self, name: &OsStr) -> Option<&Declared> {
        self.files.iter().find(|file| file.name == name)
    }

    /// `None` for a path, as the process spells it, that is not of a file in this folder.
    pub fn kind(&self, path: &OsStr) -> Option<Kind> {
        let name = Path::new(path).strip_prefix(ALIAS).ok()?;
        let kind = self.declared(name.as_os_str()).map_or(Kind::Own, |file| file.kind);
        (name.file_name().unwrap_or_default() == name).then_some(kind)
    }

    /// The files that the process has made, and what they hold.
    pub fn own_files(&self) -> io::Result<Vec<(OsString, Vec<u8>)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path())? {
            let name = entry?.file_name();
            if self.declared(&name).is_none_or(|file| file.kind == Kind::Own) {
                files.push((name.clone(), fs::read(self.path().join(name))?));
            }
        }
        Ok(files)
    }

    /// Puts the real paths into text that the process wrote. False if it names none of the files.
    pub fn reveal(&self, text: &mut Vec<u8>) -> Result<bool> {
        if !has_stand_in(text) {
            return Ok(false);
        }
        for file in &self.files {
            let alias = Path::new(ALIAS).join(&file.name);
            let alias = alias.as_os_str().as_bytes();
            let places: Vec<usize> = memmem::find_iter(text, alias).collect();
            for at in places.into_iter().rev() {
                text.splice(at..at + alias.len(), file.real.as_os_str().as_bytes().iter().copied());
            }
        }
        if has_stand_in(text) { Err(Refusal::UsedName) } else { Ok(true) }
    }

    /// Moves the outputs to where they belong.
    pub fn deliver(&self) -> Result<()> {
        let mut moves = Vec::new();
        for (name, mut contents) in self.own_files()? {
            let path = self.path().join(&name);
            match self.declared(&name) {
                Some(output) => {
                    if self.reveal(&mut contents)? {
                        fs::remove_file(&path).and_then(|()| fs::write(&path, contents))?;
                    }
                    moves.push((path, &output.real));
                }
                None if contents.is_empty() => {}
                None => return Refusal::lasting("it writes a file that its arguments do not name"),
            }
        }
        Ok(moves.iter().try_for_each(|(from, to)| fs::rename(from, to))?)
    }
}
