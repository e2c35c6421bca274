//! A chess position in 40 bytes.

mod attacks;
mod board;
mod fen;
mod moves;
mod ordinary_moves;
mod play;

use std::hint::select_unpredictable;

use cozy_chess::{BitBoard, Color, Piece, Rank, Square};
use fearless_simd::prelude::*;
use fearless_simd::{mask8x64, u8x64};

pub(crate) use attacks::{EMPTY_BOARD_ATTACKS, compute_line_attacks, compute_slider_attacks};
pub use board::IllegalPosition;
pub use fen::FenError;
pub use moves::{Move, MoveKind};

const BACK_RANKS: BitBoard = BitBoard(0xFF00_0000_0000_00FF);

/// A chess position, standard or Chess960, that is cheap to copy and to play moves on.
///
/// It always has one king a side, at most 32 pieces, at most 16 pawns and no pawn on the first or
/// last rank, which is what feature sets rely on. It need not be reachable in a game.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Position {
    /// Bit `i` of each square's [`Position::type_code`].
    planes: [u64; 3],
    /// The pieces of the side to move.
    stm_pieces: BitBoard,
    /// The rooks that may castle, as [`pack_back_ranks`] gives them.
    castling: u16,
    halfmove_clock: u16,
    fullmove_number: u16,
    en_passant: Option<Square>,
    side_to_move: Color,
}

/// Why a placement of pieces is not a [`Position`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PositionError {
    /// A square has two pieces, two colors, or one without the other.
    #[error("the piece and color bitboards contradict each other")]
    Inconsistent,
    /// A side has no king, or several.
    #[error("{color:?} has {actual} kings, expected one")]
    KingCount {
        /// The side with the wrong number of kings.
        color: Color,
        /// Its number of kings.
        actual: u32,
    },
    /// There are more than 32 pieces.
    #[error("there are {0} pieces, expected at most 32")]
    TooManyPieces(u32),
    /// There are more than 16 pawns.
    #[error("there are {0} pawns, expected at most 16")]
    TooManyPawns(u32),
    /// A pawn stands on the first or last rank.
    #[error("there is a pawn on {0}, expected none on ranks 1 and 8")]
    PawnOnBackRank(Square),
}

impl Position {
    /// The standard start position.
    pub const START: Self = Self {
        planes: [0x2CFF_0000_0000_FF2C, 0x7600_0000_0000_0076, 0x9900_0000_0000_0099],
        stm_pieces: BitBoard(0xFFFF),
        castling: 0x8181,
        halfmove_clock: 0,
        fullmove_number: 1,
        en_passant: None,
        side_to_move: Color::White,
    };

    /// Makes a position from an engine's bitboards (a1 is bit 0): White's and Black's pieces, and
    /// the pawns, knights, bishops, rooks, queens and kings of both.
    ///
    /// It has no castling rights or en-passant square, on which no feature depends.
    ///
    /// # Errors
    ///
    /// Returns an error if the bitboards are inconsistent or violate an invariant of [`Position`].
    #[inline]
    pub fn from_bitboards(colors: [u64; 2], pieces: [u64; 6], side_to_move: Color) -> Result<Self, PositionError> {
        let (occupied, overlap) =
            pieces.iter().fold((0, 0), |(seen, overlap), &board| (seen | board, overlap | (seen & board)));
        let [white, black] = colors;
        if overlap != 0 || white & black != 0 || white | black != occupied {
            return Err(PositionError::Inconsistent);
        }
        let [pawns, knights, bishops, rooks, queens, kings] = pieces;
        for color in Color::ALL {
            let kings = kings & colors[color as usize];
            if !kings.is_power_of_two() {
                let actual = kings.count_ones();
                return Err(PositionError::KingCount { color, actual });
            }
        }
        if occupied.count_ones() > 32 {
            return Err(PositionError::TooManyPieces(occupied.count_ones()));
        }
        if pawns.count_ones() > 16 {
            return Err(PositionError::TooManyPawns(pawns.count_ones()));
        }
        if let Some(square) = (BitBoard(pawns) & BACK_RANKS).next_square() {
            return Err(PositionError::PawnOnBackRank(square));
        }
        Ok(Self {
            planes: [pawns | bishops | queens, knights | bishops | kings, rooks | queens | kings],
            stm_pieces: BitBoard(colors[side_to_move as usize]),
            castling: 0,
            side_to_move,
            ..Self::START
        })
    }

    /// Sets the rooks that may castle. Squares without a rook on its king's home rank are ignored.
    #[inline]
    #[must_use]
    pub fn with_castling_rooks(mut self, rooks: BitBoard) -> Self {
        let mut eligible_rooks = BitBoard::EMPTY;
        for color in Color::ALL {
            let home_rank = Rank::First.relative_to(color).bitboard();
            if home_rank.has(self.king(color)) {
                eligible_rooks |= home_rank & self.colored_pieces(color, Piece::Rook);
            }
        }
        self.castling = pack_back_ranks(rooks & eligible_rooks);
        self
    }

    /// Sets the en-passant square, or none if no pawn can just have passed over `target`.
    ///
    /// Whether a capture is legal is not tested: see [`Position::can_capture_en_passant`].
    #[inline]
    #[must_use]
    pub fn with_en_passant(mut self, target: Option<Square>) -> Self {
        let us = self.side_to_move;
        self.en_passant = target.filter(|&target| {
            let pawn = Square::new(target.file(), Rank::Fifth.relative_to(us));
            target.rank() == Rank::Sixth.relative_to(us)
                && !self.occupied().has(target)
                && self.colored_pieces(!us, Piece::Pawn).has(pawn)
        });
        self
    }

    /// Sets the half-move clock and the full-move number.
    #[inline]
    #[must_use]
    pub fn with_clocks(mut self, halfmove_clock: u16, fullmove_number: u16) -> Self {
        self.halfmove_clock = halfmove_clock;
        self.fullmove_number = fullmove_number;
        self
    }

    /// The side to move.
    #[inline]
    pub fn side_to_move(&self) -> Color {
        self.side_to_move
    }

    /// The rooks of both sides that may still castle.
    #[inline]
    pub fn castling_rooks(&self) -> BitBoard {
        BitBoard(u64::from(self.castling).rotate_right(8))
    }

    /// The square on which a pawn would land when capturing en passant.
    #[inline]
    pub fn en_passant(&self) -> Option<Square> {
        self.en_passant
    }

    /// Plies since the last capture or pawn move.
    #[inline]
    pub fn halfmove_clock(&self) -> u16 {
        self.halfmove_clock
    }

    /// The number of the move, which grows after Black has played.
    #[inline]
    pub fn fullmove_number(&self) -> u16 {
        self.fullmove_number
    }

    /// All pieces.
    #[inline]
    pub fn occupied(&self) -> BitBoard {
        BitBoard(self.planes[0] | self.planes[1] | self.planes[2])
    }

    /// The number of pieces, kings included: 2 to 32.
    #[inline]
    pub fn piece_count(&self) -> u32 {
        self.occupied().len()
    }

    /// One side's pieces.
    #[inline]
    pub fn colors(&self, color: Color) -> BitBoard {
        select_unpredictable(color == self.side_to_move, self.stm_pieces, self.occupied() ^ self.stm_pieces)
    }

    /// Both sides' pieces of one type.
    #[inline]
    pub fn pieces(&self, piece: Piece) -> BitBoard {
        let [a, b, c] = self.planes;
        BitBoard(match piece {
            Piece::Pawn => a & !(b | c),
            Piece::Knight => b & !(a | c),
            Piece::Bishop => a & b,
            Piece::Rook => c & !(a | b),
            Piece::Queen => a & c,
            Piece::King => b & c,
        })
    }

    /// One side's pieces of one type.
    #[inline]
    pub fn colored_pieces(&self, color: Color, piece: Piece) -> BitBoard {
        self.colors(color) & self.pieces(piece)
    }

    /// The square of one side's king.
    #[inline]
    pub fn king(&self, color: Color) -> Square {
        let kings = self.colored_pieces(color, Piece::King);
        Square::index(kings.0.trailing_zeros() as usize % 64)
    }

    /// The piece on `square`, if any.
    #[inline]
    pub fn piece_on(&self, square: Square) -> Option<(Color, Piece)> {
        decode_piece(self.code(square))
    }

    /// Every piece, in ascending square order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Square, Color, Piece)> {
        self.occupied().into_iter().filter_map(|square| {
            let (color, piece) = self.piece_on(square)?;
            Some((square, color, piece))
        })
    }

    /// The squares whose contents differ in `other`.
    #[inline]
    pub(crate) fn changed_squares(&self, other: &Self) -> BitBoard {
        let (planes, other_planes) = (self.code_planes(), other.code_planes());
        BitBoard((0..4).fold(0, |all, bit| all | planes[bit] ^ other_planes[bit]))
    }

    /// The piece code on a square.
    #[inline(always)]
    pub(crate) fn code(&self, square: Square) -> usize {
        self.type_code(square) + 8 * usize::from(self.colors(Color::Black).has(square))
    }

    /// The piece code that a square's piece would have if it were White's.
    #[inline(always)]
    fn type_code(&self, square: Square) -> usize {
        let bit = |plane: usize| ((self.planes[plane] >> square as u32) & 1) << plane;
        (bit(0) | bit(1) | bit(2)) as usize
    }

    /// Bit `i` of each square's piece code.
    #[inline(always)]
    pub(crate) fn code_planes(&self) -> [u64; 4] {
        let [a, b, c] = self.planes;
        [a, b, c, self.colors(Color::Black).0]
    }

    /// The piece code on each square.
    #[inline(always)]
    pub(crate) fn codes<S: Simd>(&self, simd: S) -> [u8; 64] {
        let mut codes = u8x64::splat(simd, 0);
        for (bit, &plane) in self.code_planes().iter().enumerate() {
            codes = mask8x64::from_bitmask(simd, plane).select(codes + (1 << bit), codes);
        }
        codes.to_array()
    }
}

/// A piece as a table index below 16, its *piece code*. An empty square has the code 0.
#[inline]
pub(crate) const fn encode_piece(color: Color, piece: Piece) -> usize {
    8 * color as usize + piece as usize + 1
}

#[inline]
pub(crate) const fn decode_piece(code: usize) -> Option<(Color, Piece)> {
    match Piece::try_index((code % 8).wrapping_sub(1)) {
        Some(piece) => Some((Color::index_const(code / 8 % 2), piece)),
        None => None,
    }
}

/// Rank 8 in the low byte and rank 1 in the high byte.
#[inline]
fn pack_back_ranks(squares: BitBoard) -> u16 {
    squares.0.rotate_left(8) as u16
}
