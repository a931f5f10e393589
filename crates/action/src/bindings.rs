//! Names that differ between two checkouts of one project, and how to find them in text.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use crate::names::begins_path;

/// A set of positions in [`Bindings`], a bit for each.
pub type Slots = u16;

/// The first slots hold folders, none inside another: each as it is spelled, then with its links
/// resolved. The rest hold words that are derived from those. An empty slot is not in use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bindings(pub Vec<OsString>);

/// Says where an output holds a folder's path merely as the name of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// Arguments and messages: anywhere.
    Words,
    /// In line markers.
    Preprocessed,
    /// Anywhere, with spaces escaped.
    Depfile,
    /// In the two lines that name an LLVM module.
    Ir,
    /// Nowhere. Its strings may be lists of decimal bytes.
    Assembly,
}

impl Bindings {
    pub const FOLDER_SLOTS: usize = 8;
    pub const FOLDERS: Slots = (1 << Self::FOLDER_SLOTS) - 1;

    /// Both slots of a folder.
    pub const fn folder(index: usize) -> Slots {
        0b11 << (2 * index)
    }

    pub fn get(&self, slot: usize) -> &OsStr {
        self.0.get(slot).map_or(OsStr::new(""), |value| value)
    }

    /// The slots in use, but for the second of two that spell a folder alike.
    pub fn distinct(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let is_twin = |slot: usize| {
            slot < Self::FOLDER_SLOTS && slot % 2 == 1 && self.0[slot] == self.0[slot - 1]
        };
        let values = self.0.iter().map(|value| value.as_bytes()).enumerate();
        values.filter(move |(slot, value)| !value.is_empty() && !is_twin(*slot))
    }

    /// Each folder's slots, its spelling and its real path.
    pub fn folders(&self) -> impl Iterator<Item = (Slots, &Path, &Path)> {
        let pairs = self.0.chunks_exact(2).take(Self::FOLDER_SLOTS / 2).enumerate();
        let used = pairs.filter(|(_, pair)| !pair[0].is_empty());
        used.map(|(index, pair)| (Self::folder(index), pair[0].as_ref(), pair[1].as_ref()))
    }

    /// The slots and the real path of the folder that holds a path, and the rest of the path.
    pub fn holding<'a>(&self, path: &'a Path) -> Option<(Slots, &Path, &'a Path)> {
        self.folders().find_map(|(slots, spelled, real)| {
            Some((slots, real, path.strip_prefix(spelled).or(path.strip_prefix(real)).ok()?))
        })
    }

    /// The values of these slots alone.
    #[must_use]
    pub fn only(&self, slots: Slots) -> Self {
        let count = (Slots::BITS - slots.leading_zeros()) as usize;
        let value = |slot| if slots >> slot & 1 == 1 { self.get(slot) } else { "".as_ref() };
        Self((0..count.min(self.0.len())).map(|slot| value(slot).into()).collect())
    }

    pub fn slots(&self) -> Slots {
        self.differences(&Self::default())
    }

    /// The slots in use here that `other` has another value in.
    pub fn differences(&self, other: &Self) -> Slots {
        let values = self.0.iter().enumerate().take(Slots::BITS as usize);
        let differing = values.filter(|(slot, it)| !it.is_empty() && *it != other.get(*slot));
        differing.fold(0, |slots, (slot, _)| slots | 1 << slot)
    }

    /// The start, end and slot of each name that is a mere copy, in order.
    pub fn find(&self, text: &[u8], format: Format) -> Vec<(usize, usize, usize)> {
        let mut found = Vec::new();
        for (slot, value) in self.distinct().filter(|(_, value)| value.len() <= text.len()) {
            let value = format.spell(value);
            let places = memmem::find_iter(text, &value).map(|at| (at, at + value.len(), slot));
            found.extend(places.filter(|&(start, end, _)| {
                slot >= Self::FOLDER_SLOTS
                    || (is_whole_path(text, start, end) && format.names_file_at(text, start))
            }));
        }
        found.sort_unstable();
        found.dedup_by(|next, last| next.0 < last.1);
        found
    }

    /// The text with other values in the place of these.
    pub fn translate(&self, text: &[u8], format: Format, to: &Self) -> Vec<u8> {
        let (mut result, mut done) = (Vec::with_capacity(text.len()), 0);
        for (start, end, slot) in self.find(text, format) {
            result.extend_from_slice(&text[done..start]);
            result.extend_from_slice(&format.spell(to.get(slot).as_bytes()));
            done = end;
        }
        result.extend_from_slice(&text[done..]);
        result
    }

    /// A word as it is in every checkout. No real one looks like that, since it has no NUL.
    pub fn hide(&self, word: &OsStr) -> OsString {
        let (text, mut hidden, mut done) = (word.as_bytes(), Vec::new(), 0);
        for (start, end, slot) in self.find(text, Format::Words) {
            hidden.extend_from_slice(&text[done..start]);
            hidden.extend([0, slot as u8]);
            done = end;
        }
        hidden.extend_from_slice(&text[done..]);
        OsString::from_vec(hidden)
    }
}

/// One search of them all is much quicker than one of each. Unlike a hidden name, the separator
/// has no small number after its NUL.
pub fn joined<'a>(words: impl Iterator<Item = &'a OsStr>) -> OsString {
    words.flat_map(|word| [word, OsStr::new("\0 ")]).collect()
}

/// Neither the end of a longer path, nor the start of another folder's name.
pub fn is_whole_path(text: &[u8], start: usize, end: usize) -> bool {
    let ends = text.get(end).is_none_or(|byte| b"/\"=:\0".contains(byte));
    ends && (begins_path(text, start) || follows_colour(&text[..start]))
}

fn follows_colour(before: &[u8]) -> bool {
    let [before @ .., b'm' | b'K'] = before else { return false };
    let numbers = before.iter().rev().take_while(|byte| matches!(byte, b'0'..=b'9' | b';'));
    before[..before.len() - numbers.count()].ends_with(b"\x1b[")
}

impl Format {
    fn spell(self, value: &[u8]) -> std::borrow::Cow<'_, [u8]> {
        if self != Self::Depfile {
            return value.into();
        }
        value.split(|&byte| byte == b' ').collect::<Vec<_>>().join(&b"\\ "[..]).into()
    }

    pub fn names_file_at(self, text: &[u8], at: usize) -> bool {
        let starts: &[&[u8]] = match self {
            Self::Words | Self::Depfile => return true,
            Self::Preprocessed => &[b"# ", b"#line "],
            Self::Ir => &[b"; ModuleID = ", b"source_filename = "],
            Self::Assembly => return false,
        };
        let line = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
        starts.iter().any(|start| text[line..].starts_with(start))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn checkout(path: &str) -> Bindings {
        Bindings(vec![path.into(), path.into()])
    }

    #[test]
    fn only_whole_paths_that_name_files_are_translated() {
        let (from, to) = (checkout("/src"), checkout("/my copy"));
        for (format, text, expected) in [
            (
                Format::Words,
                "-I/src/a -I/srcs -I/usr/src x/src",
                "-I/my copy/a -I/srcs -I/usr/src x/src",
            ),
            (Format::Words, "\x1b[0;1m/src/a.cu:1", "\x1b[0;1m/my copy/a.cu:1"),
            (
                Format::Preprocessed,
                "# 1 \"/src/a\"\nf(\"/src/a\");",
                "# 1 \"/my copy/a\"\nf(\"/src/a\");",
            ),
            (Format::Depfile, "a.o: /src/a \\\n /src/b", "a.o: /my\\ copy/a \\\n /my\\ copy/b"),
            (Format::Assembly, ".file 1 \"/src/a\"", ".file 1 \"/src/a\""),
        ] {
            assert_eq!(from.translate(text.as_bytes(), format, &to), expected.as_bytes());
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn translation_can_be_undone(text in "(/a|/ab|/|\"|# |\n| |=|-I|x){0,24}", format in 0..3usize) {
            let format = [Format::Words, Format::Preprocessed, Format::Depfile][format];
            let (one, other) = (checkout("/a"), checkout("/q/r"));
            let there = one.translate(text.as_bytes(), format, &other);
            prop_assert_eq!(other.translate(&there, format, &one), text.as_bytes());
        }
    }
}
