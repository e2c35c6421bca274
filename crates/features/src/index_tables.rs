//! A block's row numbering as plain tables, from which other code can compute the same rows.

use cozy_chess::{Color, Piece, Square};

use crate::Position;

/// By perspective and its king's square: the mask that, xor-ed to a square, orients the board.
pub type Orientations = [[u8; 64]; 2];

/// The numbering of one built-in block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexTables {
    /// A row for each piece.
    Pieces(Box<PieceTables>),
    /// A row for each attack on a piece.
    Threats(Box<ThreatTables>),
    /// A row `high * (high - 1) / 2 + low` for each two pawns at most one file apart, whose ids are
    /// `48 * enemy + oriented square - 8`.
    PawnPairs(Orientations),
    /// The lowest half-move clock of each row.
    Clock(Vec<u16>),
}

/// The terms of a piece's row, which [`compute_rows`](Self::compute_rows) adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PieceTables {
    /// The orientation of the pieces' squares.
    pub orientations: Orientations,
    /// By perspective and its king's square.
    pub first_rows: [[u32; 64]; 2],
    /// By perspective, color and type; `None` for a piece that is no input.
    pub plane_offsets: [[[Option<u32>; 6]; 2]; 2],
    /// Without rooks and queens; with some, but no enemy queen; and with an enemy queen.
    pub material_offsets: [u32; 3],
}

/// An attack's row is its pair's first row, plus its origin's offset, plus the number of lower squares that the
/// attacker reaches on an empty board. Pieces are numbered `6 * enemy + type`, and squares are oriented.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreatTables {
    /// The orientation of both squares.
    pub orientations: Orientations,
    /// By attacker and victim; `None` if such attacks are no inputs.
    pub first_rows: [[Option<u32>; 12]; 12],
    /// By attacker and victim: whether only the attack on the lower square counts.
    pub is_mutual: [[bool; 12]; 12],
    /// By attacker and origin.
    pub origin_offsets: [[u16; 64]; 12],
}

impl PieceTables {
    /// The index into [`Self::material_offsets`] for one perspective.
    pub fn compute_state(position: &Position, perspective: Color) -> usize {
        let has_heavy_piece = !(position.pieces(Piece::Rook) | position.pieces(Piece::Queen)).is_empty();
        let has_enemy_queen = !position.colored_pieces(!perspective, Piece::Queen).is_empty();
        usize::from(has_heavy_piece) + usize::from(has_enemy_queen)
    }

    /// The active rows of one perspective.
    pub fn compute_rows(&self, position: &Position, perspective: Color) -> impl Iterator<Item = u32> {
        let (king, state) = (position.king(perspective), Self::compute_state(position, perspective));
        position.iter().filter_map(move |placed| self.compute_row(perspective, king, state, placed))
    }

    /// The row of one piece, if it is an input. `state` is an index into [`Self::material_offsets`].
    #[inline]
    pub fn compute_row(
        &self,
        perspective: Color,
        king: Square,
        state: usize,
        (square, color, piece): (Square, Color, Piece),
    ) -> Option<u32> {
        let (side, king) = (perspective as usize, king as usize);
        let plane_offset = self.plane_offsets[side][color as usize][piece as usize]?;
        let oriented_square = u32::from(square as u8 ^ self.orientations[side][king]);
        Some(self.first_rows[side][king] + self.material_offsets[state] + plane_offset + oriented_square)
    }
}
