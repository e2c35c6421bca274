//! The tables of a block with a row for each piece.

use super::position::{Board, CODE_COUNT, iter_squares};
use super::{Classifier, KingTable};

/// A piece's row is `first_row + state_offset + code_offset + (square ^ orientation)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PieceRows {
    /// Masks below 64.
    pub orientations: KingTable<u8>,
    /// The first row of the king's bucket.
    pub first_rows: KingTable<u32>,
    /// The offset that the material adds.
    pub state_offsets: Classifier,
    /// By [code](crate::PackedPosition); `None` for a piece that has no row.
    pub code_offsets: [Option<u32>; CODE_COUNT],
}

impl PieceRows {
    pub(super) fn compute_max_row(&self) -> usize {
        let max_first_row = self.first_rows.as_flattened().iter().copied().fold(0, u32::max);
        let max_code_offset = self.code_offsets.iter().flatten().copied().fold(0, u32::max);
        max_first_row as usize + self.state_offsets.find_max_value() + max_code_offset as usize + 63
    }

    pub(super) fn append_active_rows(&self, board: &Board, color: usize, king: usize, active: &mut Vec<u32>) {
        let first_row = self.first_rows[color][king] + self.state_offsets.classify(board);
        let orientation = u32::from(self.orientations[color][king]);
        active.extend(iter_squares(board.occupied).filter_map(|square| {
            Some(first_row + self.code_offsets[board.get_code(square)]? + (square as u32 ^ orientation))
        }));
    }
}
