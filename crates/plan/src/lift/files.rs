//! Finds the files among the steps' arguments. Work files are recognised by the folder that warpcc
//! chose, never by position: the first step to mention one writes it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use memchr::memmem;
use warpcc_action::{WORK, is_plain, is_work};
use warpcc_base::words::word;

use crate::model::{Arg, Kind, Meaning, Piece, Step};
use crate::request::Request;

/// Each file that exists by now, and the source that it comes from.
type Known = HashMap<PathBuf, Option<PathBuf>>;

/// Also gives each step its source.
pub fn connect(steps: &mut [Step], request: &Request) {
    let sources = request.inputs.iter().map(|input| (input.path.clone(), Some(input.path.clone())));
    let mut known: Known = sources.collect();
    for step in steps {
        step.args.iter_mut().for_each(|arg| arg.value = pieces(arg, &known));
        let source = |file: &Path| known.get(file)?.clone();
        let named = step.inputs().find_map(|file| source(file).filter(|source| source == file));
        let source = named.or_else(|| step.inputs().find_map(source));
        step.source = source.filter(|_| !step.kind.is_link());
        if step.kind == Kind::Unknown {
            step.includes = known.keys().filter(|file| is_work(file)).cloned().collect();
            step.includes.sort();
        }
        known.extend(step.outputs().map(|file| (file.to_owned(), step.source.clone())));
    }
}

fn pieces(arg: &Arg, known: &Known) -> Vec<Piece> {
    let text = arg.text();
    let bytes = text.as_encoded_bytes();
    let mut places: Vec<(usize, usize)> = work_files(bytes).collect();
    if places.is_empty() && arg.meaning == Meaning::Output && &*text != "-" {
        return vec![Piece::output(&text)];
    } else if places.is_empty() {
        let is_known = |&(start, end): &_| known.contains_key(Path::new(word(&bytes[start..end])));
        places.extend(other_files(arg.meaning, bytes).into_iter().find(is_known));
    }
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (start, end) in places {
        let file = Path::new(word(&bytes[start..end]));
        pieces.extend((done < start).then(|| Piece::text(word(&bytes[done..start]))));
        let is_input = known.contains_key(file) && arg.meaning != Meaning::Output;
        pieces.push(if is_input { Piece::input(file) } else { Piece::output(file) });
        done = end;
    }
    let rest: &OsStr = word(&bytes[done..]);
    pieces.extend((!rest.is_empty()).then(|| Piece::text(rest)));
    pieces
}

fn work_files(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    memmem::find_iter(text, WORK).filter_map(|start| {
        let name = text[start + WORK.len()..].strip_prefix(b"/")?;
        let length = name.iter().take_while(|byte| is_plain(**byte)).count();
        (length > 0).then_some((start, start + WORK.len() + 1 + length))
    })
}

/// Where an argument could name one of the user's files.
fn other_files(meaning: Meaning, text: &[u8]) -> Vec<(usize, usize)> {
    match meaning {
        Meaning::Operand | Meaning::Fatbin | Meaning::Package | Meaning::HostIr => {
            vec![(0, text.len())]
        }
        // The name ends the word or a field, and may hold commas itself.
        Meaning::Image => {
            let start = memmem::find(text, b"file=").map_or(0, |at| at + "file=".len());
            let commas = memchr::memchr_iter(b',', text).filter(|end| *end > start);
            [text.len()].into_iter().chain(commas).map(|end| (start, end)).collect()
        }
        _ => Vec::new(),
    }
}
