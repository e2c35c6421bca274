//! One training example.

use std::hint::select_unpredictable;
use std::ops::Neg;

use nnue_features::{Color, Move, Piece, Position};

use crate::{FormatError, mix_seed};

/// The score of an entry that only keeps a game's move sequence contiguous and is never trained on.
pub const NO_SCORE: i16 = 32002;

/// The score of a mate on the board.
pub const MATE: i32 = 32000;

/// The maximum magnitude of a score that is not a mate.
pub const MAX_EVALUATION: i32 = 31000;

/// The ply that marks a position from inside a search. Its stored result is a dummy.
pub const TREE_SAMPLE_PLY: u16 = 9999;

/// The winner's score: [`MATE`] minus `plies`, which is capped at 245.
pub fn mate_score(plies: u32) -> i16 {
    MATE as i16 - plies.min(245) as i16
}

/// An evaluation as a score, which must not be mistaken for a mate.
#[inline]
pub fn clamp_evaluation(value: i32) -> i16 {
    value.clamp(-MAX_EVALUATION, MAX_EVALUATION) as i16
}

/// Converts `score` to another unit. Mate scores and [`NO_SCORE`] stay as they are.
#[inline]
pub fn rescale_score(score: i16, scale: f64) -> i16 {
    match scale != 1.0 && i32::from(score).abs() <= MAX_EVALUATION {
        true => clamp_evaluation((f64::from(score) * scale).round() as i32),
        false => score,
    }
}

/// How a game ended for one side. Negating it gives the other side's view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i8)]
pub enum Outcome {
    /// -1 as an integer.
    Loss = -1,
    /// 0 as an integer.
    Draw = 0,
    /// 1 as an integer.
    Win = 1,
    /// There is no result, so only the score can be trained on.
    Unknown = 2,
}

impl Outcome {
    /// 0 for a loss, 0.5 for a draw or no result, and 1 for a win.
    #[inline]
    pub fn points(self) -> f32 {
        f32::from(self.half_points()) / 2.0
    }

    /// The same game's outcome for whoever moves this many plies later.
    #[inline]
    pub fn after_plies(self, plies: u16) -> Self {
        if plies.is_multiple_of(2) { self } else { -self }
    }

    /// From White's outcome to that of `side`, and back.
    #[inline]
    pub(crate) fn for_side(self, side: Color) -> Self {
        self.after_plies(side as u16)
    }

    /// 0 for a loss, 1 for a draw or no result, and 2 for a win.
    #[inline]
    pub(crate) fn half_points(self) -> u8 {
        match self {
            Self::Unknown => 1,
            known => known.to_code(),
        }
    }

    /// -1 for a loss, 0 for a draw or no result, and 1 for a win.
    #[inline]
    pub(crate) fn sign(self) -> i8 {
        self.half_points() as i8 - 1
    }

    /// The half points, or 3 for no result.
    #[inline]
    pub(crate) fn to_code(self) -> u8 {
        (self as i8 + 1) as u8
    }

    #[inline]
    pub(crate) fn from_code(code: u8) -> Result<Self, FormatError> {
        match code {
            3 => Ok(Self::Unknown),
            _ => Self::from_half_points(code),
        }
    }

    #[inline]
    pub(crate) fn from_half_points(code: u8) -> Result<Self, FormatError> {
        match [Self::Loss, Self::Draw, Self::Win].get(usize::from(code)) {
            Some(&outcome) => Ok(outcome),
            None => Err(FormatError::Record("an invalid result")),
        }
    }
}

impl Neg for Outcome {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        match self {
            Self::Loss => Self::Win,
            Self::Draw => Self::Draw,
            Self::Win => Self::Loss,
            Self::Unknown => Self::Unknown,
        }
    }
}

/// A position with its labels, which are all from the point of view of the side to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// The position.
    pub position: Position,
    /// The move that was played, or [`Move::NONE`]. That of a game's last entry may be illegal.
    pub mv: Move,
    /// The search score in the engine's internal units, or [`NO_SCORE`].
    pub score: i16,
    /// Plies since the start of the game.
    pub ply: u16,
    /// How the game ended.
    pub result: Outcome,
}

// See the comment on `Error`.
const _: () = assert!(size_of::<crate::Error>() <= size_of::<Entry>());

impl Entry {
    /// An entry without a move, a score or a result, at the ply of its move number.
    #[inline]
    pub fn unlabelled(position: Position) -> Self {
        Self { position, mv: Move::NONE, score: NO_SCORE, ply: compute_ply(&position), result: Outcome::Unknown }
    }

    /// Whether the position is from inside a search, and not from a game.
    #[inline]
    pub fn is_tree_sample(&self) -> bool {
        self.ply == TREE_SAMPLE_PLY
    }

    /// Whether `result` is that of a real game.
    #[inline]
    pub fn has_result(&self) -> bool {
        (self.result != Outcome::Unknown) & !self.is_tree_sample()
    }

    /// Whether the move's target holds an enemy piece, which it does not for en passant.
    #[inline]
    pub fn is_capture(&self) -> bool {
        let nstm_pieces = self.position.colors(!self.position.side_to_move());
        (self.mv != Move::NONE) & nstm_pieces.has(self.mv.to())
    }

    /// The mover's material less the opponent's, with a pawn worth 208.
    #[inline]
    pub fn simple_eval(&self) -> i32 {
        let material = |color: Color| -> i32 {
            let count = |piece| self.position.colored_pieces(color, piece).len() as i32;
            208 * count(Piece::Pawn)
                + 781 * count(Piece::Knight)
                + 825 * count(Piece::Bishop)
                + 1276 * count(Piece::Rook)
                + 2538 * count(Piece::Queen)
        };
        let us = self.position.side_to_move();
        material(us) - material(!us)
    }

    /// A hash of the pieces as the side to move sees them. It is the same in every format, also in
    /// one that drops colors, castling rights and clocks.
    #[inline]
    pub fn compute_position_hash(&self) -> u64 {
        let (position, mover) = (&self.position, self.position.side_to_move());
        let boards = Piece::ALL.map(|piece| position.pieces(piece)).into_iter().chain([position.colors(mover)]);
        let hash = boards.fold(0, |hash: u64, board| {
            let squares = select_unpredictable(mover == Color::White, board.0, board.0.swap_bytes());
            let product = u128::from(hash ^ squares) * 0x9e37_79b9_7f4a_7c15;
            (product as u64 ^ (product >> 64) as u64).wrapping_add(1)
        });
        mix_seed(&[hash])
    }

    /// A hash of the pieces, the side to move, the castling rights and the en-passant square.
    #[inline]
    pub(crate) fn compute_unique_hash(&self) -> u64 {
        let position = &self.position;
        // Castling rooks, en-passant squares and the bit of the side to move are on different ranks.
        let en_passant = position.en_passant().map_or(0, |square| square.bitboard().0);
        let state = position.castling_rooks().0 | en_passant | (position.side_to_move() as u64) << 32;
        mix_seed(&[self.compute_position_hash() ^ state])
    }

    /// Whether this entry can come later in the game of `earlier`. Few formats mark where games end.
    #[inline]
    pub(crate) fn may_follow(&self, earlier: &Self) -> bool {
        self.ply > earlier.ply
            && self.result == earlier.result.after_plies(self.ply - earlier.ply)
            && self.position.piece_count() <= earlier.position.piece_count()
    }

    /// [`Self::may_follow`] without plies. In a file of complete games, its only error is to merge
    /// consecutive games.
    #[inline]
    pub(crate) fn may_follow_by_material(&self, earlier: &Self) -> bool {
        (self.result == Outcome::Draw) == (earlier.result == Outcome::Draw)
            && self.position.piece_count() <= earlier.position.piece_count()
    }

    /// [`Self::may_follow`] if the plies are real, else [`Self::may_follow_by_material`].
    #[inline]
    pub(crate) fn may_share_game(&self, earlier: &Self, has_plies: bool) -> bool {
        if has_plies { self.may_follow(earlier) } else { self.may_follow_by_material(earlier) }
    }

    /// The position after this entry's move, if `next` can be stored as the move that follows.
    pub(crate) fn continued_by(&self, next: &Self) -> Option<Position> {
        if self.ply.checked_add(1) != Some(next.ply) || next.result != -self.result {
            return None;
        }
        let next_position = self.position.try_play(self.mv)?;
        let expected = next.position.with_clocks(next_position.halfmove_clock(), next_position.fullmove_number());
        (next_position == expected && next_position.is_pseudo_legal(next.mv)).then_some(next_position)
    }
}

/// From White's score to that of `side`, and back.
#[inline]
pub(crate) fn to_side_score(side: Color, score: i16) -> i16 {
    match side {
        Color::White => score,
        Color::Black => score.saturating_neg(),
    }
}

/// The ply that a position's move number and side to move stand for.
#[inline]
pub(crate) fn compute_ply(position: &Position) -> u16 {
    let earlier_moves = position.fullmove_number().saturating_sub(1);
    earlier_moves.saturating_mul(2).saturating_add(position.side_to_move() as u16)
}

/// Whether a move is pseudo-legal and leaves its king safe.
#[inline]
pub(crate) fn is_legal(position: &Position, mv: Move) -> bool {
    position.try_play(mv).is_some_and(|after| {
        let colors = Color::ALL.map(|color| after.colors(color).0);
        let pieces = Piece::ALL.map(|piece| after.pieces(piece).0);
        Position::from_bitboards(colors, pieces, position.side_to_move())
            .is_ok_and(|same_side_to_move| !same_side_to_move.in_check())
    })
}
