//! The stem: the uncompressed entry that starts a chain.

use nnue_features::{BitBoard, Color, File, Move, Piece, Position, Rank, Square};

use super::coding::{unzigzag, zigzag};
use crate::format::MAX_BINPACK_PLY;
use crate::{Entry, FormatError, Outcome};

/// The size of a stem plus the count of following entries.
pub(super) const BYTES: usize = 34;
/// The top bit of the half-move clock. Other readers keep the low byte, and so see a draw.
const NO_RESULT_FLAG: u16 = 1 << 15;
pub(super) const MAX_CLOCK: u16 = NO_RESULT_FLAG - 1;

// Nibbles below these are `2 * piece + color`.
const EN_PASSANT_PAWN: usize = 12;
const WHITE_CASTLING_ROOK: usize = 13;
const BLACK_CASTLING_ROOK: usize = 14;
const BLACK_KING_TO_MOVE: usize = 15;

/// Castling rights as the format tracks them: as corner squares, lost only by moves from or to
/// those corners and the e file. In Chess960 games they outlive the true rights, yet they set the
/// width of a king's move.
#[derive(Clone, Copy)]
pub(super) struct Corners(BitBoard);

impl Corners {
    /// The rights of a position that standard chess can express.
    pub(super) fn standard(position: &Position) -> Self {
        let mut corners = position.castling_rooks() & (File::A.bitboard() | File::H.bitboard());
        for color in Color::ALL {
            if position.king(color).file() != File::E {
                corners -= position.colors(color);
            }
        }
        Self(corners)
    }

    pub(super) fn all(self) -> BitBoard {
        self.0
    }

    /// Queenside before kingside, which is the order of the king's extra choices.
    #[inline(always)]
    pub(super) fn for_color(self, color: Color) -> BitBoard {
        self.0 & BitBoard(0xFF << (56 * color as u32))
    }

    #[inline(always)]
    pub(super) fn play(&mut self, mv: Move) {
        let touched = mv.from().bitboard() | mv.to().bitboard();
        let kings = (touched & File::E.bitboard()).0;
        self.0 -= touched | BitBoard(kings >> 4 | kings << 3);
    }
}

pub(super) struct Stem {
    pub(super) entry: Entry,
    pub(super) corners: Corners,
    pub(super) continuation_count: u16,
}

#[inline(always)]
pub(super) fn read(bytes: &[u8; BYTES]) -> Result<Stem, FormatError> {
    let read_word = |index: usize| u16::from_be_bytes([bytes[index], bytes[index + 1]]);
    let occupied = BitBoard(u64::from_be_bytes(std::array::from_fn(|index| bytes[index])));
    if occupied.len() > 32 {
        return Err(nnue_features::PositionError::TooManyPieces(occupied.len()).into());
    }
    let mut nibbles = u128::from_le_bytes(std::array::from_fn(|index| bytes[8 + index]));
    let mut boards = [BitBoard::EMPTY; 16];
    for square in occupied {
        boards[nibbles as usize % 16] |= square.bitboard();
        nibbles >>= 4;
    }

    let [pawn, white_rooks, black_rooks, black_king] =
        [EN_PASSANT_PAWN, WHITE_CASTLING_ROOK, BLACK_CASTLING_ROOK, BLACK_KING_TO_MOVE].map(|nibble| boards[nibble]);
    boards[encode_piece(Color::White, Piece::Pawn)] |= pawn & Rank::Fourth.bitboard();
    boards[encode_piece(Color::Black, Piece::Pawn)] |= pawn - Rank::Fourth.bitboard();
    boards[encode_piece(Color::White, Piece::Rook)] |= white_rooks;
    boards[encode_piece(Color::Black, Piece::Rook)] |= black_rooks;
    boards[encode_piece(Color::Black, Piece::King)] |= black_king;
    let (mut colors, mut pieces) = ([0; 2], [0; 6]);
    for (nibble, board) in boards[..EN_PASSANT_PAWN].iter().enumerate() {
        colors[nibble % 2] |= board.0;
        pieces[nibble / 2] |= board.0;
    }
    let side_to_move = if black_king.is_empty() { Color::White } else { Color::Black };
    let ply = read_word(28) & MAX_BINPACK_PLY;
    let position = Position::from_bitboards(colors, pieces, side_to_move)?
        .with_castling_rooks(white_rooks | black_rooks)
        .with_en_passant(pawn.next_square().map(flip_en_passant_rank))
        .with_clocks(read_word(30) & MAX_CLOCK, ply / 2 + 1);
    if pawn.len() != u32::from(position.en_passant().is_some()) {
        return Err(FormatError::Chain("starts with an impossible en-passant square"));
    }
    let result = match read_word(28) >> 14 {
        0 if read_word(30) & NO_RESULT_FLAG != 0 => Outcome::Unknown,
        0 => Outcome::Draw,
        1 => Outcome::Loss,
        2 => Outcome::Win,
        _ => return Err(FormatError::Chain("has an invalid result")),
    };
    // A castling rook anywhere but on the a file's corner stands for the kingside right.
    let corners = |rooks: BitBoard, queenside: Square| {
        let has_kingside_right = !(rooks - queenside.bitboard()).is_empty();
        rooks & queenside.bitboard() | BitBoard(u64::from(has_kingside_right) << queenside.flip_file() as u32)
    };
    Ok(Stem {
        entry: Entry { position, mv: Move::from_bits(read_word(24)), score: unzigzag(read_word(26)), ply, result },
        corners: Corners(corners(white_rooks, Square::A1) | corners(black_rooks, Square::A8)),
        continuation_count: read_word(32),
    })
}

/// A quick test of whether a stem starts `bytes`, for finding the next chain after damage.
pub(crate) fn may_start_chain(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|stem: &[u8; BYTES]| {
        let piece_count = u64::from_be_bytes(stem.as_chunks().0[0]).count_ones();
        let nibbles = u128::from_le_bytes(std::array::from_fn(|index| stem[8 + index]));
        let unused_nibbles = nibbles.checked_shr(4 * piece_count).unwrap_or(0);
        let high_clock_byte = stem[30] & (MAX_CLOCK >> 8) as u8;
        piece_count >= 2 && unused_nibbles == 0 && high_clock_byte == 0 && read(stem).is_ok()
    })
}

/// The stem of an entry whose ply and clock fit and whose castling rights are standard, with a count of 0.
pub(super) fn write(entry: &Entry) -> [u8; BYTES] {
    let position = &entry.position;
    let mut nibbles = 0u128;
    for (index, (square, color, piece)) in position.iter().enumerate() {
        let code = if position.en_passant().map(flip_en_passant_rank) == Some(square) {
            EN_PASSANT_PAWN
        } else if position.castling_rooks().has(square) {
            WHITE_CASTLING_ROOK + color as usize
        } else if (piece, color, position.side_to_move()) == (Piece::King, Color::Black, Color::Black) {
            BLACK_KING_TO_MOVE
        } else {
            encode_piece(color, piece)
        };
        nibbles |= (code as u128) << (4 * index);
    }
    let words = [
        entry.mv.to_bits(),
        zigzag(entry.score),
        zigzag(entry.result.sign().into()) << 14 | entry.ply,
        position.halfmove_clock() | (u16::from(entry.result == Outcome::Unknown) * NO_RESULT_FLAG),
    ];
    let mut bytes = [0; BYTES];
    bytes[..8].copy_from_slice(&position.occupied().0.to_be_bytes());
    bytes[8..24].copy_from_slice(&nibbles.to_le_bytes());
    bytes[24..32].copy_from_slice(words.map(u16::to_be_bytes).as_flattened());
    bytes
}

#[inline(always)]
fn encode_piece(color: Color, piece: Piece) -> usize {
    2 * piece as usize + color as usize
}

/// From a pawn that has just moved two squares to its en-passant square, and back.
#[inline(always)]
fn flip_en_passant_rank(square: Square) -> Square {
    Square::index(square as usize ^ 8)
}
