//! Finds the places to stop in preprocessed text, and takes the source's name out of what precedes them.
//!
//! A line marker names only the lines up to the next one. So one that is followed by blank lines alone
//! can be changed freely, and those are all that tell apart two sources with the same headers. No line
//! is added or removed.

use memchr::{memchr, memmem};

use crate::names::{FILLER, Names};
use crate::task::{Refusal, Result};

/// Text that still names one of these is expanded by the program, from what it learned at its start.
const START_UP_MACROS: [&str; 5] =
    ["__DATE__", "__TIME__", "__TIMESTAMP__", "__BASE_FILE__", FILLER];

/// There is a stop after each of the outer headers, and otherwise they are this far apart.
const SPACING: usize = 32 << 10;

/// The headers are taken to be over after this much of the source's own text.
const OWN_TEXT: usize = 1 << 10;

pub struct Text {
    real: Vec<u8>,
    /// The start of `real`, up to the last stop that is before the source's own text.
    neutral: Vec<u8>,
    pub stops: Vec<Stop>,
    /// How many of the stops are within `neutral`.
    pub neutral_stops: usize,
    /// How many are before the body of the source.
    pub header_stops: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// In the text as the program gets it.
    pub offset: usize,
    pub real_offset: usize,
}

struct Marker<'a> {
    start: usize,
    /// Where its line ends.
    end: usize,
    name: &'a [u8],
    flags: &'a [u8],
}

impl Text {
    pub fn new(real: Vec<u8>, names: &mut Names) -> Result<Self> {
        if let Some(name) =
            START_UP_MACROS.iter().find(|it| memmem::find(&real, it.as_bytes()).is_some())
        {
            return Refusal::passing(format!("its preprocessed text holds {name}"));
        }
        let markers = markers(&real);
        let Some(main) = markers.first().filter(|first| first.start == 0).map(|it| it.name) else {
            return Refusal::passing("its input does not begin with a line marker");
        };
        let stand_in = names.hide(main);
        let certain = first_doubtful(&markers, &real);
        let (mut neutral, mut copied) = (Vec::new(), 0);
        let mut stops: Vec<Stop> = Vec::new();
        let (mut neutral_stops, mut header_stops, mut own_text) = (0, 0, 0);
        let (mut includes, mut last_name) = (Vec::new(), &b""[..]);
        let mut is_neutral = true;
        let lines_after = |index: usize| {
            &real[markers[index].end..markers.get(index + 1).map_or(real.len(), |next| next.start)]
        };

        // A run is the markers up to one that has text after it.
        let mut first = 0;
        while first < markers.len() {
            let has_text = |&index: &usize| !lines_after(index).trim_ascii_start().is_empty();
            let last = (first..markers.len()).find(has_text).unwrap_or(markers.len() - 1);
            let (start, name) = (markers[first].start, markers[last].name);
            let (mut changes, mut depth) = (Vec::new(), usize::MAX);
            for (index, marker) in markers.iter().enumerate().take(last + 1).skip(first) {
                if marker.flags.starts_with(b" 1") {
                    includes.push(marker.name);
                } else if marker.flags.starts_with(b" 2") {
                    includes.pop();
                    depth = depth.min(includes.len());
                }
                let is_passed_through = includes.last() == Some(&marker.name)
                    && ![name, last_name].contains(&marker.name)
                    && !marker.name.starts_with(b"<")
                    && !marker.flags.contains(&b'3');
                if index < last && marker.name == main {
                    changes.push((marker, &stand_in[..]));
                } else if is_passed_through {
                    changes.push((marker, FILLER.as_bytes()));
                }
            }

            let is_last_neutral = is_neutral && (name == main || markers[last].end > certain);
            if is_neutral {
                neutral.extend(&real[copied..start]);
                copied = start;
            }
            let offset = neutral.len() + start - copied;
            let gap = offset - stops.last().map_or(0, |stop| stop.offset);
            if start > 0 && (is_last_neutral || depth <= 1 || gap >= SPACING) {
                stops.push(Stop { offset, real_offset: start });
                neutral_stops += usize::from(is_neutral);
                header_stops += usize::from(own_text <= OWN_TEXT);
            }
            is_neutral &= !is_last_neutral;
            for (marker, name) in changes.into_iter().filter(|_| is_neutral) {
                neutral.extend(&real[copied..marker.start]);
                let line: &[u8] =
                    if real[marker.start + 2] == b'0' { b"# 0 \"" } else { b"# 1 \"" };
                neutral.extend([line, name, b"\"", marker.flags].concat());
                copied = marker.end;
            }
            own_text += if name == main { lines_after(last).len() } else { 0 };
            (first, last_name) = (last + 1, name);
        }
        if neutral_stops == 0 {
            return Refusal::passing("its input does not begin with headers");
        }
        neutral.truncate(stops[neutral_stops - 1].offset);
        Ok(Self { real, neutral, stops, neutral_stops, header_stops })
    }

    /// What the program is given if it learns the real names at the stop with this index.
    pub fn parts(&self, named_at: usize) -> [&[u8]; 2] {
        let stop = self.stops[named_at];
        [&self.neutral[..stop.offset], &self.real[stop.real_offset..]]
    }

    /// The bytes between the stop with this index and the one before.
    pub fn before(&self, index: usize) -> &[u8] {
        let (last, stop) = (index.checked_sub(1).map(|it| self.stops[it]), self.stops[index]);
        if index < self.neutral_stops {
            &self.neutral[last.map_or(0, |it| it.offset)..stop.offset]
        } else {
            &self.real[last.map_or(0, |it| it.real_offset)..stop.real_offset]
        }
    }
}

fn markers(text: &[u8]) -> Vec<Marker<'_>> {
    let marker = |start: usize| {
        let end = start + memchr(b'\n', &text[start..])?;
        let line = text[start..end].strip_prefix(b"# ")?;
        let digits = line.iter().position(|byte| !byte.is_ascii_digit()).filter(|&it| it > 0)?;
        let quoted = line[digits..].strip_prefix(b" \"")?;
        let close = memchr::memrchr(b'"', quoted)?;
        let is_continued = text[..start].ends_with(b"\\\n");
        (!is_continued).then(|| Marker {
            start,
            end,
            name: &quoted[..close],
            flags: &quoted[close + 1..],
        })
    };
    let starts = memmem::find_iter(text, "\n# ").map(|at| at + 1);
    [0].into_iter().chain(starts).filter_map(marker).collect()
}

/// Where the first marker is that may be part of a raw string. Whatever looks like the start of one is
/// taken for one, even inside another, so that no true one is missed.
fn first_doubtful(markers: &[Marker], text: &[u8]) -> usize {
    let enclosed = |at: usize| {
        let rest = &text[at + 2..];
        let open = rest.iter().take(17).position(|byte| b"( )\\\n".contains(byte))?;
        let next = markers.get(markers.partition_point(|it| it.start < at))?.start;
        let closer = [b")", &rest[..open], b"\""].concat();
        (rest[open] == b'('
            && memmem::find(&text[(at + 3 + open).min(next)..next], &closer).is_none())
        .then_some(next)
    };
    memmem::find_iter(text, "R\"").find_map(enclosed).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<Text> {
        Text::new(text.into(), &mut Names::new(true))
    }

    fn source(name: &str, line: u32, header: &str) -> String {
        format!(
            "# 0 \"{name}.cu\"\n# 1 \"{name}.h\" 1\n\n# 1 \"common.h\" 1\n{header}\n\
             # {line} \"{name}.h\" 2\nint {name};\n# {line} \"{name}.cu\" 2\nint main();\n"
        )
    }

    #[test]
    fn sources_with_the_same_headers_begin_alike() {
        let [one, other] = [source("one", 2, "int a;"), source("other", 31, "int a;")];
        let [one, other] = [one, other].map(|text| read(&text).unwrap());
        assert_eq!(one.before(0), other.before(0));
        assert!(one.before(0).ends_with(b"int a;\n"));
        assert_ne!(one.before(1), other.before(1));
        assert_eq!((one.stops.len(), one.neutral_stops), (2, 2));
    }

    #[test]
    fn markers_in_raw_strings_are_left_alone() {
        let string = "R\"x(\n# 7 \"one.cu\"\n# 1 \"b.h\" 1\n# 9 \"one.cu\" 2\n)x\";";
        let text = read(&source("one", 2, string)).unwrap();
        let given = text.parts(text.neutral_stops - 1).concat();
        assert!(memmem::find(&given, string.as_bytes()).is_some());
    }

    #[test]
    fn raw_strings_without_markers_are_shared() {
        assert_eq!(read(&source("one", 2, "R\"x(\n)\"\n)x\";")).unwrap().neutral_stops, 2);
    }

    #[test]
    fn text_that_asks_for_the_time_is_refused() {
        assert!(read(&source("one", 2, "auto now = __TIME__;")).is_err());
    }

    /// Each line of text, with its line in the input and the marker above it.
    fn placed(text: &[u8]) -> Vec<(usize, &[u8], &[u8])> {
        let (mut marker, mut lines) = (&b""[..], Vec::new());
        for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
            match line {
                [b'#', b' ', ..] => marker = line,
                [] => {}
                _ => lines.push((index, marker, line)),
            }
        }
        lines
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_text_changes_its_place(
            lines in "((# [0-9]{1,2} \"[mabc]\"( [12])?( 3)?|x|R\"\\(|)\n){0,30}"
        ) {
            let real = format!("# 0 \"m\"\n{lines}");
            let Ok(text) = read(&real) else { return Ok(()) };
            for named_at in 0..text.neutral_stops {
                let given = text.parts(named_at).concat();
                prop_assert_eq!(placed(&given), placed(real.as_bytes()));
            }
            let given = text.parts(text.neutral_stops - 1).concat();
            let pieces: Vec<_> = (0..text.stops.len()).map(|index| text.before(index)).collect();
            prop_assert_eq!(pieces.concat(), &given[..text.stops.last().unwrap().offset]);
        }
    }
}
