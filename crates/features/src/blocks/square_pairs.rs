//! A list of pairs of squares.
//!
//! A loop over each piece's partners would end unpredictably once per piece. Filling this list
//! takes no such branches, and one loop then handles all pairs.

use cozy_chess::{BitBoard, Square};

/// The number of partners written unconditionally per iteration.
const UNROLL_COUNT: usize = 4;
/// No piece attacks more than eight others, and sixteen pawns make fewer pairs.
const MAX_PAIRS: usize = 32 * 8;

pub(super) type PairBuffer = [u16; MAX_PAIRS + UNROLL_COUNT];
pub(super) const EMPTY_PAIR_BUFFER: PairBuffer = [0; _];

/// The array is borrowed so that `len` can stay in a register.
pub(super) struct SquarePairs<'a> {
    pairs: &'a mut PairBuffer,
    len: usize,
}

impl<'a> SquarePairs<'a> {
    #[inline(always)]
    pub(super) fn new(pairs: &'a mut PairBuffer) -> Self {
        Self { pairs, len: 0 }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, first: Square, partners: BitBoard) {
        self.add_each(partners, |partner| (first as u16) << 6 | partner);
    }

    /// As [`add`](Self::add), with each partner before `second`.
    #[inline(always)]
    pub(super) fn add_reversed(&mut self, second: Square, partners: BitBoard) {
        self.add_each(partners, |partner| partner << 6 | second as u16);
    }

    /// Adds one pair, given as single bits, without a branch.
    #[inline(always)]
    pub(super) fn add_if(&mut self, condition: bool, first: u64, second: u64) {
        self.pairs[self.len] = (first.trailing_zeros() << 6 | second.trailing_zeros()) as u16;
        self.len += usize::from(condition);
    }

    #[inline(always)]
    fn add_each(&mut self, BitBoard(mut partners): BitBoard, pair_with: impl Fn(u16) -> u16) {
        let mut index = self.len;
        self.len += partners.count_ones() as usize;
        loop {
            for pair in &mut self.pairs[index..index + UNROLL_COUNT] {
                *pair = pair_with(partners.trailing_zeros() as u16);
                partners &= partners.wrapping_sub(1);
            }
            if partners == 0 {
                break;
            }
            index += UNROLL_COUNT;
        }
    }

    /// The squares as numbers below 64.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = [usize; 2]> {
        self.iter_packed().map(|pair| [pair / 64, pair % 64])
    }

    /// Each pair as `64 * first + second`.
    #[inline(always)]
    pub(super) fn iter_packed(&self) -> impl Iterator<Item = usize> {
        self.pairs[..self.len].iter().map(|&pair| usize::from(pair) % (64 * 64))
    }
}
