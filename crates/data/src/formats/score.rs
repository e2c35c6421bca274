//! Scores as the text formats write them: centipawns, or the distance to a mate.

use nnue_features::Color;

use super::text;
use crate::{MAX_EVALUATION, PointOfView, mate_score};

/// A score from a point of view that the reader must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TextScore {
    Centipawns(i16),
    MateInPlies { is_winning: bool, plies: u32 },
    MateInMoves { is_winning: bool, moves: u32 },
}

impl TextScore {
    /// Clamped, so that it cannot be taken for a mate.
    pub(super) fn from_centipawns(centipawns: f64) -> Self {
        let limit = f64::from(MAX_EVALUATION);
        Self::Centipawns(centipawns.round().clamp(-limit, limit) as i16)
    }

    pub(super) fn from_mate_moves(moves: i64) -> Self {
        Self::MateInMoves { is_winning: moves > 0, moves: moves.unsigned_abs().try_into().unwrap_or(u32::MAX) }
    }

    /// A mate, or a whole number of centipawns.
    pub(super) fn parse_centipawns(word: &[u8]) -> Option<Self> {
        let centipawns = text::parse_integer::<i64>(word);
        let score = centipawns.map(|centipawns| Self::from_centipawns(centipawns as f64));
        score.or_else(|| Self::parse_mate(word))
    }

    /// A mate, or a number of pawns.
    pub(super) fn parse_pawns(word: &[u8]) -> Option<Self> {
        let parse_number = || Some(Self::from_centipawns(100.0 * text::parse_decimal(word)?));
        Self::parse_mate(word).or_else(parse_number)
    }

    /// `M` and the plies to a mate, or `#` and the moves to it, with a sign before or after.
    fn parse_mate(word: &[u8]) -> Option<Self> {
        let (mark, sign, count) = match *word {
            [sign @ (b'+' | b'-'), mark @ (b'M' | b'#'), ref count @ ..]
            | [mark @ (b'M' | b'#'), sign @ (b'+' | b'-'), ref count @ ..] => (mark, sign, count),
            [mark @ (b'M' | b'#'), ref count @ ..] => (mark, b'+', count),
            _ => return None,
        };
        let (is_winning, count) = (sign == b'+', text::parse(count)?);
        Some(match mark {
            b'M' => Self::MateInPlies { is_winning, plies: count },
            _ => Self::MateInMoves { is_winning, moves: count },
        })
    }

    /// The score of the side to move.
    pub(super) fn to_entry_score(self, pov: PointOfView, side_to_move: Color) -> i16 {
        let is_negated = pov.is_negated_for(side_to_move);
        let (mover_wins, plies) = match self {
            Self::Centipawns(score) => return if is_negated { -score } else { score },
            Self::MateInPlies { is_winning, plies } => (is_winning != is_negated, plies),
            // The side to move has been mated, whatever the sign.
            Self::MateInMoves { moves: 0, .. } => (false, 0),
            Self::MateInMoves { is_winning, moves } => {
                let mover_wins = is_winning != is_negated;
                (mover_wins, moves.saturating_mul(2) - u32::from(mover_wins))
            }
        };
        if mover_wins { mate_score(plies) } else { -mate_score(plies) }
    }
}
