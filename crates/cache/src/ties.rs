//! Which of a checkout's names a new result depends on, apart from those that its outputs hold.

use std::fs;
use std::io::Read;
use std::path::Path;

use memchr::memmem;
use warpcc_action::{Action, Digest, Slots, is_work};
use warpcc_exec::WorkFolder;

use crate::dependencies::State;
use crate::key::command_text;
use crate::observe::Findings;
use crate::text::slots_named;

pub const ALL: Slots = Slots::MAX;

/// Text has no NUL this early, and programs, libraries and their indexes do.
const HEAD: usize = 512;

/// `in_inputs` has the slots that the work files among its inputs hold.
pub fn of(
    action: &Action,
    findings: &Findings,
    in_inputs: Slots,
    cwd: &Path,
    work: &WorkFolder,
) -> Slots {
    let (relocation, bindings) = (&action.relocation, &*action.relocation.bindings);
    if bindings.0.is_empty() || findings.scope.everything {
        return ALL;
    }
    let holding = |path: &Path| bindings.holding(path).map_or(0, |(slots, ..)| slots);
    let (mut tied, mut read, mut sources, mut readers) =
        (findings.crossed | relocation.tied, 0, in_inputs, 0);
    let mut search = |text: &[u8]| {
        let found = relocation
            .readers
            .iter()
            .filter(|(word, _)| memmem::find(text, word.as_bytes()).is_some());
        readers = found.fold(readers, |all, (_, slots)| all | slots);
    };
    for dependency in &findings.dependencies {
        let path = Path::new(&dependency.path);
        let State::Contents { digest, .. } = &dependency.state else {
            read |= if matches!(dependency.state, State::Timed { .. }) { holding(path) } else { 0 };
            continue;
        };
        read |= holding(path);
        if relocation.is_tools.as_ref().is_some_and(|test| test.0(path)) {
            continue;
        }
        let Some((bytes, is_text)) = contents(&cwd.join(path), *digest) else { return ALL };
        // A file that spells out a folder, or a source above it, leads there from every checkout.
        tied |= slots_named(bindings, &bytes);
        if is_text {
            let folder = path.parent().filter(|folder| folder.is_absolute());
            let is_below =
                |real: &Path| folder.is_some_and(|it| real.starts_with(it) && it != real);
            let below = bindings.folders().filter(|(.., real)| is_below(real));
            tied = below.fold(tied, |tied, (slots, ..)| tied | slots);
            sources |= holding(path);
            search(&without_splices(bytes));
        }
    }
    let searched = action.inputs.iter().filter(|it| is_work(it) && !relocation.readers.is_empty());
    for input in searched {
        read_if(&work.locate(input, cwd), is_text).inspect(|text| search(text));
    }
    let line = command_text(action);
    search(&line);
    let given = slots_named(bindings, &line) | if action.located { holding(cwd) } else { 0 };
    // A precompiled header has the names of its files, in a form that cannot be searched.
    let unsearchable = if action.is_precompiled_header { read } else { 0 };
    tied | unsearchable | (readers & sources) | (!relocation.copied & (given | read | in_inputs))
}

/// Also says whether it is text. A program counts as empty. `None` if it is no longer what was read.
pub fn contents(path: &Path, digest: Digest) -> Option<(Vec<u8>, bool)> {
    fs::metadata(path).ok()?;
    let Some(bytes) = read_if(path, |head| !head.starts_with(b"\x7fELF")) else {
        return Some((Vec::new(), false));
    };
    let is_text = is_text(&bytes[..bytes.len().min(HEAD)]);
    (Digest::of_bytes(&bytes) == digest).then_some((bytes, is_text))
}

fn is_text(head: &[u8]) -> bool {
    !head.contains(&0)
}

fn read_if(path: &Path, suits: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let (mut file, mut bytes) = (fs::File::open(path).ok()?, Vec::new());
    (&file).take(HEAD as u64).read_to_end(&mut bytes).ok()?;
    suits(&bytes).then_some(())?;
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// A backslash may end a line in the middle of a word.
fn without_splices(mut text: Vec<u8>) -> Vec<u8> {
    if memchr::memchr(b'\\', &text).is_some() {
        text.retain(|byte| !b"\\\r\n".contains(byte));
    }
    text
}
