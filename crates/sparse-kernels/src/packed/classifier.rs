//! A value that is looked up by a few piece counts.

use super::position::Board;

/// Counts some of a position's pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PieceCounter {
    /// The squares on which a piece counts. They are not oriented.
    pub squares: u64,
    /// A bit for each [code](crate::PackedPosition) that counts.
    pub codes: u16,
    /// Higher counts become this one.
    pub max_count: u8,
}

/// A table with a value for each combination of its counters' counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Classifier {
    pub(crate) counters: Vec<PieceCounter>,
    /// By the mixed-radix number of the counts, the last varying fastest.
    pub(crate) values: Vec<u32>,
}

impl Classifier {
    /// Calls `compute_value` with each combination of counts, which are in the order of `counters`.
    pub fn new(counters: Vec<PieceCounter>, mut compute_value: impl FnMut(&[u8]) -> u32) -> Self {
        let (mut counts, mut values) = (vec![0; counters.len()], Vec::new());
        loop {
            values.push(compute_value(&counts));
            let Some(index) = (0..counts.len()).rfind(|&index| counts[index] < counters[index].max_count) else {
                return Self { counters, values };
            };
            counts[index] += 1;
            counts[index + 1..].fill(0);
        }
    }

    pub(super) fn find_max_value(&self) -> usize {
        self.values.iter().copied().fold(0, u32::max) as usize
    }

    pub(super) fn classify(&self, board: &Board) -> u32 {
        let append_count = |index: usize, counter: &PieceCounter| {
            let count = (board.select(counter.codes) & counter.squares).count_ones() as usize;
            let max_count = usize::from(counter.max_count);
            index * (max_count + 1) + count.min(max_count)
        };
        self.values[self.counters.iter().fold(0, append_count)]
    }
}
