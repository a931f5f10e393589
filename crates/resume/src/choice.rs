//! Where saving is likely to pay.

use crate::text::Stop;

/// Loading an image costs about as much as parsing a tenth of its text, and saving one a little more.
const LEAST_GAIN: usize = 256 << 10;
const LEAST_SHARE: usize = 6;

/// An earlier stop survives more edits and serves more files, and is preferred if it is this near.
const NEAR: usize = 48 << 10;

pub const UNSHARED: &str = "no earlier input begins alike";

/// Indexes of stops.
pub struct Situation {
    pub resumed: Option<usize>,
    /// The last that an earlier input also had.
    pub shared: Option<usize>,
    /// The end of the headers, if a guess can be afforded.
    pub guess: Option<usize>,
}

/// The stops to save at, in order, and whether each is a guess.
pub fn choose(stops: &[Stop], situation: Situation) -> Vec<(usize, bool)> {
    let offset = |index: usize| stops[index].offset;
    let mut reached = situation.resumed.map_or(0, offset);
    let mut chosen = Vec::new();
    for (wanted, is_guess) in [(situation.shared, false), (situation.guess, true)] {
        let Some(wanted) = wanted else { continue };
        let index = stops.partition_point(|stop| stop.offset + NEAR < offset(wanted));
        if offset(index) >= reached + LEAST_GAIN.max(offset(index) / LEAST_SHARE) {
            chosen.push((index, is_guess));
            reached = offset(index);
        }
    }
    chosen
}

/// For an image that had read the first number of files, of the second in all.
pub fn is_worth_more(read: usize, all: usize) -> bool {
    all - read > all / LEAST_SHARE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_saved_only_where_they_gain_enough() {
        let stops = [100, 1000, 2000, 2010, 2200].map(|size: usize| size << 10);
        let stops = stops.map(|offset| Stop { offset, real_offset: offset });
        let chosen = |resumed, shared, guess| choose(&stops, Situation { resumed, shared, guess });
        assert_eq!(chosen(None, None, Some(3)), [(2, true)]);
        assert_eq!(chosen(None, Some(1), Some(4)), [(1, false), (4, true)]);
        assert_eq!(chosen(None, Some(0), None), []);
        assert_eq!(chosen(Some(2), Some(4), Some(4)), []);
    }
}
