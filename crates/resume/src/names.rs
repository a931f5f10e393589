//! Stand-ins for the names that tell one source from another.
//!
//! The process starts with stand-ins, and each copy in its memory is overwritten with the real name
//! before it reads the source's own text. That is sound for a process that has only copied them. One
//! that has built anything from a stand-in, or kept its length or a pointer into it, leaves [`FILLER`]
//! in its memory or its output, and is not used.

use memchr::memmem;

pub const FILLER: &str = "QwarpccStandIn0Q";
const HEAD: &str = "QwarpccName";

/// The longest real name.
const ROOM: usize = 400;
pub const LONGEST_STAND_IN: usize = ROOM + 128;

#[derive(Default)]
pub struct Names {
    is_on: bool,
    pairs: Vec<Pair>,
}

struct Pair {
    stand_in: Vec<u8>,
    real: Vec<u8>,
}

/// Where a stand-in is, and which.
pub type Place = (u64, usize);

impl Names {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, pairs: Vec::new() }
    }

    /// Equal names get one stand-in, with their root and extension. One that is not plain stands for
    /// itself.
    pub fn hide(&mut self, real: &[u8]) -> Vec<u8> {
        if !self.is_on || real.len() > ROOM || !is_plain(real) {
            return real.to_vec();
        }
        if let Some(pair) = self.pairs.iter().find(|pair| pair.real == real) {
            return pair.stand_in.clone();
        }
        let root = if real[0] == b'/' { "/" } else { "" };
        let filler = FILLER.repeat(ROOM / FILLER.len());
        let mut stand_in =
            format!("{root}{HEAD}{}{filler}/{FILLER}", self.pairs.len()).into_bytes();
        let extension = memchr::memrchr(b'.', real).map(|dot| &real[dot..]);
        stand_in.extend(extension.filter(|it| it.len() <= 4 && !it.contains(&b'/')).unwrap_or(b""));
        self.pairs.push(Pair { stand_in: stand_in.clone(), real: real.to_vec() });
        stand_in
    }

    pub fn real(&self) -> Vec<&[u8]> {
        self.pairs.iter().map(|pair| &pair.real[..]).collect()
    }

    /// The copies that begin in the first `span` bytes of `memory`, as offsets. `None` if a longer string
    /// has been built from one. Those in quotes are input that was read, and those cut short are what
    /// is left in freed memory.
    pub fn find(&self, memory: &[u8], span: usize) -> Option<Vec<Place>> {
        let mut places = Vec::new();
        for head in memmem::find_iter(memory, HEAD).filter(|head| (2..span).contains(head)) {
            for (index, pair) in self.pairs.iter().enumerate() {
                let start = head - usize::from(pair.stand_in[0] == b'/');
                match memory[start..].strip_prefix(&pair.stand_in[..]) {
                    Some([0, ..]) => places.push((start as u64, index)),
                    Some(_) if memory[start - 1] != b'"' => return None,
                    _ => {}
                }
            }
        }
        Some(places)
    }
}

/// False for a name that a program might escape, recode or take for an option.
pub fn is_plain(name: &[u8]) -> bool {
    name.first().is_some_and(|byte| !b"-@".contains(byte))
        && name.iter().all(|byte| (b' '..=b'~').contains(byte) && !b"\"\\".contains(byte))
}

pub fn has_stand_in(text: &[u8]) -> bool {
    memmem::find(text, FILLER.as_bytes()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_copies_can_be_overwritten() {
        let mut names = Names::new(true);
        let (file, path) = (names.hide(b"a.cu"), names.hide(b"/src/a.cu"));
        assert_eq!(names.hide(b"a.cu"), file);
        assert_eq!(names.hide("é.cu".as_bytes()), "é.cu".as_bytes());
        let find = |parts: &[&[u8]]| names.find(&parts.concat(), usize::MAX);
        assert_eq!(find(&[b"PWD=", &path, b"\0"]), Some(vec![(4, 1)]));
        assert_eq!(find(&[b"# 1 \"", &file, b"\"\n"]), Some(vec![]));
        assert_eq!(find(&[b"id_", &file, b"_tail\0"]), None);
        assert_eq!(find(&[b"\0\0", &path[..100], b"\0"]), Some(vec![]));
    }
}
