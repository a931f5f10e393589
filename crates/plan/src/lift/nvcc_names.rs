//! Makes the file names in nvcc's dry run safe and repeatable.
//!
//! nvcc names its intermediates after its process id and the source, and writes users' paths into
//! shell commands unescaped.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use memchr::memmem;
use warpcc_action::WORK;
use warpcc_base::words::{replace, word};

use crate::model::Names;
use crate::shell::PLACEHOLDER;

const TEMP_PREFIX: &str = "tmpxft_";
const HOST_SOURCE: &[u8] = b".cudafe1.cpp";

/// nvcc adds the arch to these names only when there are several.
const PER_ARCH_ENDINGS: [&str; 4] = [".cpp1.ii", ".cudafe1.", ".ptx", ".ltoir"];

/// Parts of the user's paths that a shell would not read as text.
pub struct Literals(Vec<Vec<u8>>);

impl Literals {
    pub fn of<'a>(
        files: impl Iterator<Item = &'a PathBuf>,
        folders: impl Iterator<Item = &'a PathBuf>,
    ) -> Self {
        let parts =
            files.flat_map(|file| file.parent().into_iter().flatten().chain(file.file_stem()));
        let parts = parts.chain(folders.flatten());
        let special =
            |part: &&[u8]| part.len() > 1 && part.iter().any(|byte| b"$`\"\\\n".contains(byte));
        let mut parts: Vec<Vec<u8>> =
            parts.map(|part| part.as_encoded_bytes()).filter(special).map(Vec::from).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        Self(parts)
    }

    fn placeholder(index: usize) -> Vec<u8> {
        [&[PLACEHOLDER], index.to_string().as_bytes(), &[PLACEHOLDER]].concat()
    }

    pub fn hide(&self, text: &[u8]) -> Vec<u8> {
        let parts = self.0.iter().enumerate();
        parts.fold(text.to_vec(), |text, (index, part)| {
            replace(&text, part, &Self::placeholder(index))
        })
    }

    pub fn restore(&self, text: &[u8]) -> OsString {
        self.restore_with(text, |part| part.to_vec())
    }

    /// For a command that a shell will read, where the paths stand in double quotes.
    pub fn restore_escaped(&self, text: &[u8]) -> OsString {
        self.restore_with(text, |part| {
            let escape =
                |byte: &u8| b"$`\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]);
            part.iter().flat_map(escape).collect()
        })
    }

    fn restore_with(&self, text: &[u8], spell: fn(&[u8]) -> Vec<u8>) -> OsString {
        let parts = self.0.iter().enumerate();
        let text = parts.fold(text.to_vec(), |text, (index, part)| {
            replace(&text, &Self::placeholder(index), &spell(part))
        });
        word(&text).to_owned()
    }
}

/// An intermediate's name in the work folder, and the one that nvcc's `--keep` gives it.
pub struct Renamed {
    pub ours: String,
    pub kept: Vec<u8>,
}

/// False if nvcc's profile, or a program in its place, has chosen another temporary folder.
pub fn stays_in_work_folder(command: &[u8]) -> bool {
    let folder = format!("/{TEMP_PREFIX}");
    memmem::find_iter(command, &folder).all(|at| command[..at].ends_with(WORK.as_bytes()))
}

/// Gives each intermediate a name that depends on nothing but its source and its arch. The object
/// records the name of its host source, which `--objdir-as-tempdir` takes from `object`.
pub fn rename(commands: &mut [Vec<u8>], object: Option<&OsStr>, are_kept: bool) -> Vec<Renamed> {
    let archs: BTreeSet<&[u8]> =
        commands.iter().flat_map(|line| after(line, " -arch compute_", b" ")).collect();
    // Kept files include one another by name.
    let only_arch =
        archs.first().filter(|_| archs.len() == 1 && !are_kept).map(|arch| arch.to_vec());
    let folder = format!("{WORK}/");
    let mut old_names: Vec<Vec<u8>> = Vec::new();
    for line in commands.iter() {
        let bare =
            after(line, "\"tmpxft_", b"\"").map(|rest| [TEMP_PREFIX.as_bytes(), rest].concat());
        for name in after(line, &folder, b"\"\\").map(Vec::from).chain(bare) {
            if !old_names.contains(&name) {
                old_names.push(name);
            }
        }
    }

    let (mut names, mut renamed) = (Names::default(), Vec::new());
    let mut kept_names = BTreeSet::new();
    for old in &old_names {
        let stripped = without_temp_prefix(old);
        let ours = names.fresh_name(&match object.filter(|_| stripped.ends_with(HOST_SOURCE)) {
            Some(object) => [object.as_encoded_bytes(), HOST_SOURCE].concat(),
            None => with_arch(stripped, only_arch.as_deref()),
        });
        let kept = if kept_names.insert(stripped) { stripped } else { ours.as_bytes() }.to_vec();
        renamed.push(Renamed { ours, kept });
    }
    for line in commands {
        *line = with_new_names(line, &old_names, &renamed, folder.as_bytes());
    }
    renamed
}

/// Each piece of `line` that follows `start`, up to one of `ends`.
fn after<'a>(line: &'a [u8], start: &'a str, ends: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    memmem::find_iter(line, start)
        .filter_map(|index| line[index + start.len()..].split(|byte| ends.contains(byte)).next())
}

/// `tmpxft_00000c28_00000000-8_name`
fn without_temp_prefix(name: &[u8]) -> &[u8] {
    let rest = name.strip_prefix(TEMP_PREFIX.as_bytes());
    rest.and_then(|rest| rest.splitn(3, |byte| *byte == b'_').nth(2)).unwrap_or(name)
}

fn with_arch(name: &[u8], arch: Option<&[u8]>) -> Vec<u8> {
    let ending = PER_ARCH_ENDINGS.iter().find_map(|ending| memmem::rfind(name, ending.as_bytes()));
    match ending.zip(arch) {
        Some((at, arch)) => [&name[..at], b".compute_", arch, &name[at..]].concat(),
        None => name.to_vec(),
    }
}

/// A name stands in quotes, with or without the folder.
fn with_new_names(
    line: &[u8],
    old_names: &[Vec<u8>],
    renamed: &[Renamed],
    folder: &[u8],
) -> Vec<u8> {
    let pieces = line.split_inclusive(|byte| b"\"\\".contains(byte)).map(|piece| {
        let end = piece.len() - usize::from(piece.ends_with(b"\"") || piece.ends_with(b"\\"));
        let start = memmem::find(piece, folder).map_or(0, |index| index + folder.len());
        match old_names.iter().position(|old| *old == piece[start..end]) {
            Some(index) => {
                [&piece[..start], renamed[index].ours.as_bytes(), &piece[end..]].concat()
            }
            None => piece.to_vec(),
        }
    });
    pieces.collect::<Vec<_>>().concat()
}
