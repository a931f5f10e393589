//! Names for files in the work folder.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use warpcc_action::{WORK, is_plain};
use warpcc_base::words::file_name;

pub fn plain_name(name: &[u8]) -> String {
    // Leaves room for what tools and later steps append, and keeps the extension.
    let name = &name[name.len().saturating_sub(160)..];
    name.iter().map(|&byte| if is_plain(byte) { char::from(byte) } else { '_' }).collect()
}

/// Hands out each name once.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn avoiding<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        Self(files.map(|path| file_name(path).to_string_lossy().into_owned()).collect())
    }

    pub fn fresh_name(&mut self, wanted: &[u8]) -> String {
        let wanted = plain_name(wanted);
        let mut name = wanted.clone();
        for number in 2.. {
            if self.0.insert(name.clone()) {
                break;
            }
            name = format!("{number}-{wanted}");
        }
        name
    }

    /// A new file named after `like`, with `ending` appended.
    pub fn fresh(&mut self, like: &Path, ending: &str) -> PathBuf {
        let wanted = [file_name(like).as_encoded_bytes(), ending.as_bytes()].concat();
        Path::new(WORK).join(self.fresh_name(&wanted))
    }
}
