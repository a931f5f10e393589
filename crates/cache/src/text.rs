//! Outputs that hold a checkout's names only as copies, and so can be given another's.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use warpcc_action::{Bindings, Body, Contents, Digest, Format, Slots, is_plain, is_whole_path};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Text {
    /// The same in every checkout.
    pub digest: Digest,
    pub format: Format,
    /// The values that it holds.
    pub bound: Bindings,
}

impl Text {
    /// Also returns the slots that it holds in ways that cannot be replaced.
    pub fn of(text: &[u8], format: Format, bindings: &Bindings) -> (Self, Slots) {
        let (mut hasher, mut used, mut done) = (blake3::Hasher::new(), 0, 0);
        let places = bindings.find(text, format);
        // One long update is much quicker than one for each line marker.
        let (mut rest, mut layout) = (Vec::with_capacity(text.len()), Vec::new());
        for &(start, end, slot) in &places {
            rest.extend_from_slice(&text[done..start]);
            layout.push((rest.len(), slot));
            (used, done) = (used | 1 << slot, end);
        }
        rest.extend_from_slice(&text[done..]);
        hasher.update(&Digest::of(&layout).0).update(&rest);

        let mut tied = slots_where(bindings, text, |start, end| {
            let is_copy = places.binary_search_by_key(&start, |place| place.0).is_ok();
            // Among names of files, it is a part of another path.
            let is_other = format != Format::Words && format.names_file_at(text, start);
            !is_copy && !is_other && ends_name(text, end)
        });
        if format == Format::Assembly {
            let decimal =
                |value: &[u8]| value.iter().map(u8::to_string).collect::<Vec<_>>().join(", ");
            let listed = bindings
                .distinct()
                .filter(|(_, it)| memmem::find(text, decimal(it).as_bytes()).is_some());
            tied = listed.fold(tied, |slots, (slot, _)| slots | 1 << slot);
        }
        (
            Self { digest: Digest(hasher.finalize().into()), format, bound: bindings.only(used) },
            tied,
        )
    }

    /// What a reader with these bindings knows it by, given the bindings of its writer.
    pub fn key(&self, writer: &Bindings, reader: &Bindings) -> Digest {
        match writer.only(self.bound.slots()) {
            values if values.differences(reader) == 0 => self.digest,
            values => Digest::of(&(self.digest, values)),
        }
    }

    pub fn translate(&self, contents: Contents, to: &Bindings) -> Option<Contents> {
        if self.bound.differences(to) == 0 {
            return Some(contents);
        }
        let executable = contents.executable;
        let bytes = self.bound.translate(&contents.into_bytes().ok()?, self.format, to);
        Some(Contents { body: Body::Bytes(bytes), executable })
    }
}

/// The slots whose values are anywhere in the bytes.
pub fn slots_in(bindings: &Bindings, bytes: &[u8]) -> Slots {
    slots_where(bindings, bytes, |_, end| ends_name(bytes, end)) | words_in(bindings, bytes)
}

/// The slots whose values are whole paths or words in the text.
pub fn slots_named(bindings: &Bindings, text: &[u8]) -> Slots {
    slots_where(bindings, text, |start, end| is_whole_path(text, start, end))
        | words_in(bindings, text)
}

fn words_in(bindings: &Bindings, bytes: &[u8]) -> Slots {
    let words = bindings.distinct().filter(|(slot, _)| *slot >= Bindings::FOLDER_SLOTS);
    let found = words.filter(|(_, value)| memmem::find(bytes, value).is_some());
    found.fold(0, |slots, (slot, _)| slots | 1 << slot)
}

fn slots_where(bindings: &Bindings, text: &[u8], counts: impl Fn(usize, usize) -> bool) -> Slots {
    let folders = bindings.distinct().filter(|(slot, _)| *slot < Bindings::FOLDER_SLOTS);
    let found = folders
        .filter(|(_, value)| memmem::find_iter(text, value).any(|at| counts(at, at + value.len())));
    found.fold(0, |slots, (slot, _)| slots | 1 << slot)
}

fn ends_name(text: &[u8], end: usize) -> bool {
    !text.get(end).copied().is_some_and(is_plain)
}
