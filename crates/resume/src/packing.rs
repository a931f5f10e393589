//! Stores a page without its zero words, which are most of a compiler's memory. Unlike a real
//! compressor, this is quicker than writing them.

pub const PAGE: usize = 4096;

/// For each group, a mask of the words that are not zero, and then those words.
const GROUP: usize = 64;

type Word = [u8; 8];

pub fn pack(page: &[u8], packed: &mut Vec<u8>) {
    for group in page.as_chunks::<8>().0.as_chunks::<GROUP>().0 {
        let is_set = |(index, word): (usize, &Word)| u64::from(*word != [0; 8]) << index;
        let mut mask = group.iter().enumerate().map(is_set).fold(0, |mask, bit| mask | bit);
        let (mut words, count) = ([Word::default(); GROUP], mask.count_ones() as usize);
        packed.extend_from_slice(&mask.to_le_bytes());
        for word in &mut words[..count] {
            *word = group[mask.trailing_zeros() as usize % GROUP];
            mask &= mask - 1;
        }
        packed.extend_from_slice(words[..count].as_flattened());
    }
}

/// `None` unless `packed` holds just enough to fill `pages`.
pub fn unpack(packed: &[u8], pages: &mut [u8]) -> Option<()> {
    let mut packed: &[Word] = packed.as_chunks().0;
    for group in pages.as_chunks_mut::<8>().0.as_chunks_mut::<GROUP>().0 {
        let (mask, rest) = packed.split_first()?;
        let mut mask = u64::from_le_bytes(*mask);
        let words;
        (words, packed) = rest.split_at_checked(mask.count_ones() as usize)?;
        *group = [[0; 8]; GROUP];
        for word in words {
            group[mask.trailing_zeros() as usize % GROUP] = *word;
            mask &= mask - 1;
        }
    }
    packed.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_back_as_they_were() {
        for step in [1, 7, 8, 100, PAGE] {
            let page: Vec<u8> =
                (0..PAGE).map(|at| if at % step == 0 { at as u8 | 1 } else { 0 }).collect();
            let (mut packed, mut unpacked) = (Vec::new(), [0xff; PAGE]);
            pack(&page, &mut packed);
            assert_eq!(unpack(&packed, &mut unpacked), Some(()));
            assert_eq!(unpacked[..], page);
            assert_eq!(unpack(&packed[..packed.len() - 8], &mut unpacked), None);
        }
    }
}
