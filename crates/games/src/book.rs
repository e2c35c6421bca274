//! Opening books.

use std::collections::HashSet;

use nnue_features::cozy_chess::Board;
use nnue_features::{IllegalPosition, Move, MoveKind, Position};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::Variant;

/// Keeps the longest game below binpack's limit of 16383 plies.
const MAX_MOVE_NUMBER: u16 = 4000;

/// A position cannot be used as an opening.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum OpeningError {
    /// The position is illegal.
    #[error(transparent)]
    Illegal(#[from] IllegalPosition),
    /// The move number is too high for the game to be recorded.
    #[error("the move number is above {MAX_MOVE_NUMBER}")]
    MoveNumberTooHigh,
}

/// A legal position. The game may already be over there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opening(Position);

impl Opening {
    /// The start of standard chess.
    pub const START: Self = Self(Position::START);

    /// Validates `position`.
    ///
    /// # Errors
    ///
    /// If `position` is illegal, or its move number is too high.
    pub fn new(position: Position) -> Result<Self, OpeningError> {
        Board::try_from(&position)?;
        match position.fullmove_number() {
            ..=MAX_MOVE_NUMBER => Ok(Self(position)),
            _ => Err(OpeningError::MoveNumberTooHigh),
        }
    }

    /// The position.
    pub fn position(&self) -> &Position {
        &self.0
    }

    /// The position as a playable board.
    pub fn board(&self) -> Board {
        Board::try_from(&self.0).expect("`Opening::new` has validated the position")
    }

    /// The position without its clocks, which identifies duplicate openings.
    pub(crate) fn key(&self) -> Position {
        self.0.with_clocks(0, 1)
    }

    fn has_chess960_castling(&self) -> bool {
        let position = &self.0;
        position.iter().any(|(square, color, _)| {
            let castling = Move::new(position.king(color), square, MoveKind::Castling);
            position.castling_rooks().has(square) && !castling.is_standard_castling()
        })
    }
}

/// One or more distinct openings, in a seeded random order.
#[derive(Clone, Debug)]
pub struct Book {
    openings: Vec<Opening>,
    variant: Variant,
}

impl Book {
    /// `None` if `openings` is empty. Duplicate positions are removed.
    pub fn new(mut openings: Vec<Opening>, seed: u64) -> Option<Self> {
        let mut seen = HashSet::with_capacity(openings.len());
        openings.retain(|opening| seen.insert(opening.key()));
        openings.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        let variant = match openings.iter().any(Opening::has_chess960_castling) {
            true => Variant::Chess960,
            false => Variant::Standard,
        };
        (!openings.is_empty()).then_some(Self { openings, variant })
    }

    /// The openings.
    pub fn openings(&self) -> &[Opening] {
        &self.openings
    }

    /// Chess960 if any position allows a castling that standard chess lacks.
    pub fn variant(&self) -> Variant {
        self.variant
    }
}
