//! Information lost in format conversion.

use std::ops::AddAssign;

use nnue_features::Color;

use crate::Entry;
use crate::entry::to_side_score;

/// A way in which an entry does not read back as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// It was left out, since the format has no mark for "no score".
    Unscored,
    /// It was left out, since the format needs a legal move and there is none.
    NoLegalMove,
    /// Its score and result are lost.
    Labels,
    /// It has no result and was written as a draw, since the format has no mark for that.
    NoResult,
    /// Its score of -32768 has no negation, and moved by one.
    ExtremeScore,
    /// Its move is lost.
    Move,
    /// It had no legal move recorded, and was given one.
    SubstitutedMove,
    /// Its ply is lost or changed.
    Ply,
    /// Its half-move clock is lost or changed.
    Clock,
    /// Its castling rights are lost.
    CastlingRights,
    /// Those of its castling rights that only Chess960 has are lost.
    Chess960Rights,
    /// Its en-passant square is lost.
    EnPassant,
    /// Black was to move, and it was mirrored.
    Color,
}

impl Loss {
    /// Every loss, the most severe first.
    pub const ALL: [Self; 13] = [
        Self::Unscored,
        Self::NoLegalMove,
        Self::Labels,
        Self::NoResult,
        Self::ExtremeScore,
        Self::Move,
        Self::SubstitutedMove,
        Self::Ply,
        Self::Clock,
        Self::CastlingRights,
        Self::Chess960Rights,
        Self::EnPassant,
        Self::Color,
    ];

    /// Its key in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unscored => "unscored",
            Self::NoLegalMove => "no_legal_move",
            Self::Labels => "labels",
            Self::NoResult => "no_result",
            Self::ExtremeScore => "extreme_score",
            Self::Move => "move",
            Self::SubstitutedMove => "substituted_move",
            Self::Ply => "ply",
            Self::Clock => "clock",
            Self::CastlingRights => "castling_rights",
            Self::Chess960Rights => "chess960_rights",
            Self::EnPassant => "en_passant",
            Self::Color => "color",
        }
    }

    /// Completes the sentence "N positions ...".
    pub fn description(self) -> &'static str {
        match self {
            Self::Unscored => "have no score and were left out",
            Self::NoLegalMove => "have no legal move and were left out",
            Self::Labels => "lost their score and result",
            Self::NoResult => "have no result and were written as draws; add :results=no to the path when reading them",
            Self::ExtremeScore => "had their score of -32768 changed by one",
            Self::Move => "lost their move",
            Self::SubstitutedMove => "had no legal move recorded and were given an arbitrary one",
            Self::Ply => "lost their ply",
            Self::Clock => "lost their half-move clock",
            Self::CastlingRights => "lost their castling rights",
            Self::Chess960Rights => "lost Chess960 castling rights",
            Self::EnPassant => "lost their en-passant square",
            Self::Color => "had Black to move and were mirrored to White to move",
        }
    }
}

/// The number of entries with each [`Loss`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConversionLosses([u64; Loss::ALL.len()]);

impl ConversionLosses {
    /// The number of entries with `loss`.
    pub fn of(&self, loss: Loss) -> u64 {
        self.0[loss as usize]
    }

    /// The losses that occurred, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (Loss, u64)> {
        Loss::ALL.into_iter().zip(self.0).filter(|&(_, count)| count > 0)
    }

    /// The entries that were not written at all.
    pub fn skipped_count(&self) -> u64 {
        self.of(Loss::Unscored) + self.of(Loss::NoLegalMove)
    }

    #[inline]
    pub(crate) fn record(&mut self, loss: Loss, occurred: bool) {
        self.0[loss as usize] += u64::from(occurred);
    }

    /// The entry's score from White's point of view.
    pub(super) fn encode_white_score(&mut self, entry: &Entry) -> i16 {
        let us = entry.position.side_to_move();
        self.record(Loss::ExtremeScore, (us, entry.score) == (Color::Black, i16::MIN));
        to_side_score(us, entry.score)
    }
}

impl AddAssign for ConversionLosses {
    fn add_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|index| self.0[index] + other.0[index]);
    }
}
