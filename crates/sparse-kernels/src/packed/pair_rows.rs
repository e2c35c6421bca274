//! The tables of a block with rows for pairs of pieces.

use std::fmt;

use super::KingTable;
use super::position::{Board, CODE_COUNT, TYPE_COUNT, iter_squares};
use crate::Error;

/// A piece on a square is numbered `64 * code + square`.
const PLACEMENT_COUNT: usize = 64 * CODE_COUNT;
const NO_ROW: u32 = u32::MAX;
/// Marks a piece type that occurs in a pair. Sharing a word lets one scalar dot product give two sums. In vector lanes
/// it would stall on the piece counts, which are scalars.
const IS_PAIRED: u64 = 1 << 32;

/// The row of two pieces on the oriented board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairRow {
    /// The [codes](crate::PackedPosition) of the first and the second piece.
    pub codes: [u8; 2],
    /// Their squares.
    pub squares: [u8; 2],
    /// The row.
    pub row: u32,
}

/// A pair's row is active if both pieces are on the oriented board and its path is empty.
#[derive(Clone, PartialEq, Eq)]
pub struct PairRows {
    pub(crate) orientations: KingTable<u8>,
    /// By the placements of the first and the second piece; `u32::MAX` for no row.
    pub(crate) rows: Vec<u32>,
    /// By the first piece's placement: the squares of its second pieces.
    pub(crate) partners: Vec<u64>,
    /// By the two squares.
    pub(crate) paths: Vec<u64>,
    pub(super) max_row: u32,
    /// By type: in the low half, the most active rows in which one piece is the first, and [`IS_PAIRED`].
    type_weights: [u64; TYPE_COUNT],
    /// Whether some two pieces have a row in both orders.
    has_both_orders: bool,
}

impl PairRows {
    /// `orientations` are masks below 64 that are xor-ed to squares. `get_path` gives the squares that must be empty
    /// for a pair on two oriented squares.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfRange`] if a code, a square or a row of `pairs` is.
    pub fn new(
        orientations: KingTable<u8>,
        pairs: impl IntoIterator<Item = PairRow>,
        get_path: impl Fn([usize; 2]) -> u64,
    ) -> Result<Self, Error> {
        let mut tables = Self {
            orientations,
            rows: vec![NO_ROW; PLACEMENT_COUNT * PLACEMENT_COUNT],
            partners: vec![0; PLACEMENT_COUNT],
            paths: (0..64 * 64).map(|index| get_path([index / 64, index % 64])).collect(),
            max_row: 0,
            type_weights: [0; TYPE_COUNT],
            has_both_orders: false,
        };
        pairs.into_iter().try_for_each(|pair| tables.insert_pair(pair))?;
        for placement in 0..PLACEMENT_COUNT {
            let (piece_type, group_count) = (placement / 64 % TYPE_COUNT, tables.count_exclusive_groups(placement));
            let weight = &mut tables.type_weights[piece_type];
            *weight = (*weight).max(*weight & IS_PAIRED | u64::from(group_count));
        }
        Ok(tables)
    }

    fn insert_pair(&mut self, PairRow { codes, squares, row }: PairRow) -> Result<(), Error> {
        Error::check_below("piece code", codes[0].max(codes[1]).into(), CODE_COUNT)?;
        Error::check_below("square", squares[0].max(squares[1]).into(), 64)?;
        Error::check_below("feature", row as usize, NO_ROW as usize)?;
        let [first, second] = [0, 1].map(|piece| 64 * usize::from(codes[piece]) + usize::from(squares[piece]));
        self.has_both_orders |= self.rows[second * PLACEMENT_COUNT + first] != NO_ROW;
        self.rows[first * PLACEMENT_COUNT + second] = row;
        // No position has two pieces on one square.
        self.partners[first] |= 1 << squares[1] & !(1 << squares[0]);
        self.max_row = self.max_row.max(row);
        codes.iter().for_each(|&code| self.type_weights[usize::from(code) % TYPE_COUNT] = IS_PAIRED);
        Ok(())
    }

    /// Divides the partners of `placement` into groups, such as a slider's rays, in which of any two one lies on the
    /// other's path. So each group gives at most one active row.
    fn count_exclusive_groups(&self, placement: usize) -> u32 {
        let is_blocked_by = |square: usize, other: usize| self.paths[placement % 64 * 64 + square] >> other & 1 == 1;
        let mut groups: Vec<u64> = Vec::new();
        for square in iter_squares(self.partners[placement]) {
            let is_exclusive = |other| is_blocked_by(square, other) || is_blocked_by(other, square);
            match groups.iter_mut().find(|group| iter_squares(**group).all(is_exclusive)) {
                Some(group) => *group |= 1 << square,
                None => groups.push(1 << square),
            }
        }
        groups.len() as u32
    }

    #[inline(always)]
    pub(super) fn bound_active_rows(&self, type_counts: &[u32; TYPE_COUNT]) -> u32 {
        let sums: u64 =
            type_counts.iter().zip(self.type_weights).map(|(&count, weight)| u64::from(count) * weight).sum();
        let (partner_count, paired_count) = (sums as u32, (sums / IS_PAIRED) as u32);
        let ordered_pair_count = paired_count * paired_count.saturating_sub(1);
        partner_count.min(ordered_pair_count >> u32::from(!self.has_both_orders))
    }

    pub(super) fn append_active_rows(&self, board: &Board, color: usize, king: usize, active: &mut Vec<u32>) {
        let orientation = usize::from(self.orientations[color][king]);
        let occupied = iter_squares(board.occupied).fold(0, |squares, square| squares | 1 << (square ^ orientation));
        let get_placement = |square: usize| 64 * board.get_code(square ^ orientation) + square;
        for first in iter_squares(occupied) {
            for second in iter_squares(self.partners[get_placement(first)] & occupied) {
                let row = self.rows[get_placement(first) * PLACEMENT_COUNT + get_placement(second)];
                if row != NO_ROW && self.paths[64 * first + second] & occupied == 0 {
                    active.push(row);
                }
            }
        }
    }
}

/// Omits the million entries of the tables.
impl fmt::Debug for PairRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PairRows").field("max_row", &self.max_row).finish_non_exhaustive()
    }
}
