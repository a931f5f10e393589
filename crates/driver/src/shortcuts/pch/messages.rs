//! Joins what clang said while building a header and while using it into what one pass would say.

use anstream::adapter::strip_bytes;

use super::prefix::Cut;
use crate::steps::pch::ANY_FOLDER;
use crate::steps::pch::PREFIX;
use crate::words::{contains, lines, replace};

const INCLUDED_FROM: &str = "In file included from ";

/// `None` if a message points into the precompiled text itself.
pub fn of_pass(built: &[u8], used: &[u8], cut: &Cut) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    for line in lines(&join(built, used)) {
        let Some(place) = line.strip_prefix(format!("{INCLUDED_FROM}{PREFIX}:").as_bytes()) else {
            text.extend(line);
            continue;
        };
        let number = str::from_utf8(place).ok()?.split(':').next()?.parse().ok()?;
        for (file, number) in &cut.directive_on(number)?.stack {
            text.extend(INCLUDED_FROM.bytes().chain(file.as_os_str().as_encoded_bytes().to_vec()));
            text.extend(format!(":{number}:\n").bytes());
        }
    }
    (!contains(&text, PREFIX)).then_some(text)
}

/// Whether both ways of compiling the check said the same.
pub fn agree(expected: &[u8], built: &[u8], used: &[u8]) -> bool {
    strip_bytes(expected).into_vec() == strip_bytes(&join(built, used)).into_vec()
}

fn join(first: &[u8], second: &[u8]) -> Vec<u8> {
    // clang ends a caret's colour at the start of the next line.
    let [first, second] = [first, second].map(|text| replace(text, b"\n\x1b[0m", b"\x1b[0m\n"));
    let second = replace(&second, format!("{ANY_FOLDER}/{PREFIX}").as_bytes(), PREFIX.as_bytes());
    let (first, second) = (first.as_slice(), &without_imports(&second));
    let (Some((first, first_count, _)), Some((mut second, second_count, summary))) =
        (split_summary(first), split_summary(second))
    else {
        return [first, second.as_slice()].concat();
    };
    // clang does not repeat the include stack of the message before.
    if lines(first).filter_map(file_of).last() == lines(second).find_map(file_of) {
        let stack = lines(second).take_while(|line| line.starts_with(INCLUDED_FROM.as_bytes()));
        second = &second[stack.map(<[u8]>::len).sum()..];
    }
    let count = format!("{} warnings generated{summary}", first_count + second_count);
    [first, second, count.as_bytes()].concat()
}

/// clang says that the source's first line includes the precompiled text and the prelude.
fn without_imports(text: &[u8]) -> Vec<u8> {
    let is_from = |line: &[u8], file: &str| {
        let place = line.strip_prefix(INCLUDED_FROM.as_bytes());
        place.is_some_and(|place| place.starts_with(file.as_bytes()))
    };
    let is_imported = |line: &[u8]| is_from(line, PREFIX) || is_from(line, "<built-in>");
    let followers = lines(text).skip(1).chain([b"".as_slice()]);
    let kept = lines(text).zip(followers).filter(|(line, next)| {
        !(is_from(line, "") && line.ends_with(b":1:\n") && is_imported(next))
    });
    kept.flat_map(|(line, _)| line).copied().collect()
}

/// The messages, and the number and the end of `2 warnings generated when compiling for host.`
fn split_summary(text: &[u8]) -> Option<(&[u8], usize, &str)> {
    let last = lines(text).last()?;
    let (count, rest) = str::from_utf8(last).ok()?.split_once(" warning")?;
    Some((&text[..text.len() - last.len()], count.parse().ok()?, rest.split_once(" generated")?.1))
}

fn file_of(line: &[u8]) -> Option<String> {
    let line = strip_bytes(line).into_vec();
    let line = String::from_utf8_lossy(&line);
    let ends = [": warning: ", ": note: ", ": remark: "].map(|severity| line.find(severity));
    let place = &line[..ends.into_iter().flatten().min().filter(|_| !line.starts_with(' '))?];
    Some(place.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':').to_owned())
}
