//! Reading the fields of a chain's move text.

use super::coding::{choice_bits, unzigzag};

/// By two groups of a score's code: their part of the score's delta, if they are the first two.
static LOW_DELTAS: [i8; 1024] = {
    let mut table = [0; 1024];
    let mut groups = 0;
    while groups < 1024 {
        table[groups] = unzigzag(join_groups(groups) as u16) as i8;
        groups += 1;
    }
    table
};

/// By two groups: their data bits.
static HIGH_BYTES: [u8; 1024] = {
    let mut table = [0; 1024];
    let mut groups = 0;
    while groups < 1024 {
        table[groups] = join_groups(groups);
        groups += 1;
    }
    table
};

/// The first group has the low bits.
const fn join_groups(groups: usize) -> u8 {
    (groups >> 5 & 0xF | (groups & 0xF) << 4) as u8
}

/// A chain's move text, and whatever follows it in the chunk.
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    text: &'a [u8],
    /// The bits from `offset` on, most significant first. A refill gives 57, and an entry takes up to 30.
    window: u64,
    pub(super) offset: usize,
}

impl<'a> BitReader<'a> {
    /// Call [`Self::refill`] before the first read.
    #[inline(always)]
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { text, window: 0, offset: 0 }
    }

    /// Returns `None` if `offset` is past the end of `text`.
    #[inline(always)]
    pub(super) fn refill(&mut self) -> Option<()> {
        let first = self.offset / 8;
        let bytes = match self.text.get(first..first + 8) {
            Some(bytes) => bytes.try_into().ok()?,
            None => read_padded_tail(self.text, self.offset)?,
        };
        self.window = u64::from_be_bytes(bytes) << (self.offset % 8);
        Some(())
    }

    #[inline(always)]
    pub(super) fn read_choice(&mut self, choices: u32) -> Option<u32> {
        let width = choice_bits(choices);
        let choice = self.window >> 1 >> (63 - width);
        self.window <<= width;
        self.offset += width as usize;
        (choice < choices.into()).then_some(choice as u32)
    }

    /// Up to four groups, each a bit that returns whether another follows and four bits of data.
    #[inline(always)]
    pub(super) fn read_score_delta(&mut self) -> Option<i16> {
        const FLAGS: u64 = 0b10000_10000_10000_10000 << 44;
        let last_flags = !self.window & FLAGS;
        if last_flags == 0 {
            return None;
        }
        let width = last_flags.leading_zeros() + 5;
        let groups = self.window & !(u64::MAX >> width);
        self.window <<= width;
        self.offset += width as usize;
        Some(
            i16::from(LOW_DELTAS[(groups >> 54) as usize])
                ^ (i16::from(HIGH_BYTES[(groups >> 44) as usize % 1024]) << 7),
        )
    }
}

/// The end of `text` from the byte with the bit `offset`, padded with zeros.
#[cold]
fn read_padded_tail(text: &[u8], offset: usize) -> Option<[u8; 8]> {
    let byte = |index| text.get(offset / 8 + index).copied().unwrap_or(0);
    (offset <= 8 * text.len()).then(|| std::array::from_fn(byte))
}
