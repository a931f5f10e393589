//! The folder that holds one run's files, under names that are the same on every run.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::image::OwnFile;
use crate::names::FILLER;
use crate::task::{Arg, Refusal, Result, Task};

/// The process has the folder open as this descriptor, and knows it as [`ALIAS`].
pub const DESCRIPTOR: u64 = 63;
pub const ALIAS: &str = "/proc/self/fd/63";

pub struct Folder {
    folder: tempfile::TempDir,
    files: Vec<Declared>,
    /// What the process may write for a file's name, and the real one.
    stand_ins: Vec<[Vec<u8>; 2]>,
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
    /// `stand_ins` has those of the files that the process does not know by an alias, and their real names.
    pub fn create(
        task: &Task,
        write_source: impl Fn(&File) -> io::Result<()>,
        mut stand_ins: Vec<[Vec<u8>; 2]>,
    ) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("resume").tempdir_in(&task.temp_dir)?;
        let mut files = Vec::new();
        for (index, arg) in task.args.iter().enumerate() {
            let (kind, real) = match arg {
                Arg::Source(file) | Arg::Text(file) => (Kind::Source, file),
                Arg::Input(file) => (Kind::Input, file),
                Arg::Output(file) => (Kind::Own, file),
                Arg::Word(_) | Arg::Name(_) => continue,
            };
            let alias = alias(index, real);
            stand_ins.push([&alias, real].map(|path| path.as_os_str().as_bytes().to_vec()));
            let name = alias.file_name().unwrap_or_default().to_owned();
            let path = folder.path().join(&name);
            if kind == Kind::Source {
                write_source(&File::create_new(path)?)?;
            } else if kind == Kind::Input {
                symlink(real, path)?;
            }
            files.push(Declared { name, kind, real: real.clone() });
        }
        Ok(Self { folder, files, stand_ins })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn source(&self) -> PathBuf {
        let source = self.files.iter().filter(|file| file.kind == Kind::Source);
        source.fold(self.path().into(), |folder, file| folder.join(&file.name))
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
    pub fn own_files(&self) -> io::Result<Vec<OwnFile>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path())? {
            let name = entry?.file_name();
            if self.declared(&name).is_none_or(|file| file.kind == Kind::Own) {
                files.push(OwnFile { contents: fs::read(self.path().join(&name))?, name });
            }
        }
        Ok(files)
    }

    /// Puts the real paths into text that the process wrote. False if it names none of the files.
    pub fn reveal(&self, text: &mut Vec<u8>) -> Result<bool> {
        let (mut revealed, mut copied) = (Vec::new(), 0);
        for filler in memmem::find_iter(text, FILLER) {
            let around = |[stand_in, _]: &[Vec<u8>; 2]| {
                let start = filler.checked_sub(memmem::find(stand_in, FILLER.as_bytes())?)?;
                (start >= copied && text[start..].starts_with(stand_in)).then_some(start)
            };
            let found = self.stand_ins.iter().find_map(|pair| Some((around(pair)?, pair)));
            let (start, [stand_in, real]) = found.ok_or(Refusal::UsedName)?;
            revealed.reserve(text.len() - copied + real.len());
            revealed.extend_from_slice(&text[copied..start]);
            revealed.extend_from_slice(real);
            copied = start + stand_in.len();
        }
        if copied > 0 {
            revealed.extend_from_slice(&text[copied..]);
            *text = revealed;
        }
        Ok(copied > 0)
    }

    /// Moves the outputs to where they belong.
    pub fn deliver(&self) -> Result<()> {
        let mut moves = Vec::new();
        for OwnFile { name, mut contents } in self.own_files()? {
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
