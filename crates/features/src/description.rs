//! Descriptions of features, for visualization.

use cozy_chess::{Color, Piece, Rank, Square};

/// The owner of a piece, relative to one perspective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The perspective's own.
    Own,
    /// The other side's.
    Enemy,
}

impl Owner {
    /// The owner of a piece of `color`, relative to `perspective`.
    #[inline]
    pub fn of(color: Color, perspective: Color) -> Self {
        if color == perspective { Self::Own } else { Self::Enemy }
    }
}

/// A piece on a square.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlacedPiece {
    /// Its owner.
    pub owner: Owner,
    /// Its type.
    pub piece: Piece,
    /// Its square.
    pub square: Square,
}

impl PlacedPiece {
    /// Pawns never stand on the first or last rank.
    pub(crate) fn is_possible(self) -> bool {
        self.piece != Piece::Pawn || !matches!(self.square.rank(), Rank::First | Rank::Eighth)
    }
}

/// The condition under which a row is active, from White's perspective. Where a set mirrors the
/// board, White's king is on files e to h.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureDescription {
    /// A piece stands on a square.
    Piece {
        /// The piece.
        placed: PlacedPiece,
        /// The own king's square, if the row depends on it.
        king: Option<Square>,
    },
    /// One piece attacks or defends another.
    Attack {
        /// The attacking piece.
        attacker: PlacedPiece,
        /// The attacked or defended piece.
        victim: PlacedPiece,
    },
    /// Two pieces stand on these squares.
    Pair([PlacedPiece; 2]),
}
