//! `compile_commands.json`, read and written.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpcc_driver::{Error, Result};

use crate::output::write_file;

pub const FILE_NAME: &str = "compile_commands.json";

#[derive(Clone, Deserialize, Serialize)]
pub struct Entry {
    pub directory: PathBuf,
    pub file: String,
    #[serde(default)]
    pub arguments: Vec<String>,
    #[serde(default, skip_serializing)]
    command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output: Option<String>,
}

impl Entry {
    pub fn is_source(&self, argument: &str) -> bool {
        let [named, source] = [argument, &self.file].map(|path| self.directory.join(path));
        let is_same = |real| source.canonicalize().is_ok_and(|source| source == real);
        named == source || (argument.contains("..") && named.canonicalize().is_ok_and(is_same))
    }
}

/// Each entry has its `arguments`, however it was written.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let text = std::fs::read(path).map_err(|error| {
        Error::io("read", path, error).hint(
            "CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON; for make, use `bear -- make`",
        )
    })?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let mut entries: Vec<Entry> =
        serde_json::from_slice(text).map_err(|error| Error::io("read", path, error))?;
    for entry in &mut entries {
        entry.directory = path.with_file_name("").join(&entry.directory);
        if entry.arguments.is_empty() {
            entry.arguments = shlex::split(&entry.command).unwrap_or_default();
        }
        if entry.arguments.is_empty() {
            let why = format!("the command for {} is missing or has an unclosed quote", entry.file);
            return Err(Error::io("read", path, why));
        }
    }
    Ok(entries)
}

pub fn write(folder: &Path, entries: &[Entry]) -> Result<()> {
    let path = folder.join(FILE_NAME);
    std::fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, error))?;
    let json = serde_json::to_vec_pretty(entries).map_err(|it| Error::io("write", &path, it))?;
    write_file(&path, &json)
}
