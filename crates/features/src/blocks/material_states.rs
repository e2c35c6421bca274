//! States of the material, each of which has its own copy of a block's king buckets.

use cozy_chess::{Color, Piece};

use crate::{Owner, Position};

/// How the material selects a state for one perspective.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MaterialStates {
    /// The state is always 0.
    Single,
    /// 1 if the enemy has a queen, else 0.
    EnemyQueen,
    /// 2 if the enemy has a queen, else 1 if either side has a rook or a queen, else 0.
    HeavyPieces,
}

impl MaterialStates {
    pub(super) const fn count(self) -> u32 {
        match self {
            Self::Single => 1,
            Self::EnemyQueen => 2,
            Self::HeavyPieces => 3,
        }
    }

    #[inline(always)]
    pub(super) fn compute_state(self, position: &Position, perspective: Color) -> u32 {
        if self == Self::Single {
            return 0;
        }
        let has_enemy_queen = !position.colored_pieces(!perspective, Piece::Queen).is_empty();
        let has_heavy_piece = !(position.pieces(Piece::Rook) | position.pieces(Piece::Queen)).is_empty();
        u32::from(has_enemy_queen) + u32::from((self == Self::HeavyPieces) & has_heavy_piece)
    }

    /// The lowest state in which the board can have such a piece.
    pub(super) fn get_min_state(self, owner: Owner, piece: Piece) -> u32 {
        match (owner, piece) {
            (Owner::Enemy, Piece::Queen) => self.count() - 1,
            (_, Piece::Rook | Piece::Queen) => u32::from(self == Self::HeavyPieces),
            _ => 0,
        }
    }
}
