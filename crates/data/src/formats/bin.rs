//! Stockfish's `.bin`: 40-byte records whose first 32 are the position as a stream of bits.

use nnue_features::{BitBoard, Color, Move, MoveKind, Piece, Position, Square};

use super::{ConversionLosses, Loss};
use crate::binpack::standard_castling_rooks;
use crate::{Entry, FormatError, Outcome};

pub(super) const BYTES: usize = 40;
/// In the order of their bits.
const CASTLING_ROOKS: [Square; 4] = [Square::H1, Square::A1, Square::H8, Square::A8];
const MAX_CLOCK: u16 = 127;
/// In the last byte of the position, which no position reaches. Other readers see a draw.
const NO_RESULT_FLAG: u8 = 0x80;

/// The position's bits, least significant first, and padding to read past the longest position.
struct BitReader {
    bytes: [u8; 72],
    offset: usize,
}

impl BitReader {
    const ZEROS: Self = Self { bytes: [0; _], offset: 0 };

    /// At least 57 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        let first = self.offset / 8 % 64;
        u64::from_le_bytes(std::array::from_fn(|index| self.bytes[first + index])) >> (self.offset % 8)
    }

    #[inline(always)]
    fn take(&mut self, width: usize) -> usize {
        let value = self.peek() as usize % (1 << width);
        self.offset += width;
        value
    }
}

/// Turns a set of the 62 kingless squares, counted in FEN order, into a bitboard.
#[inline(always)]
fn with_king_squares(slots: u64, kings: [Square; 2]) -> u64 {
    let [first, second] = [kings[0].flip_rank() as u32, kings[1].flip_rank() as u32];
    let skip = |slots: u64, square: u32| slots.wrapping_add(slots & u64::MAX << square);
    skip(skip(slots, first.min(second)), first.max(second)).swap_bytes()
}

#[inline(always)]
pub(super) fn read(record: &[u8; BYTES]) -> Result<Entry, FormatError> {
    let mut bits = BitReader::ZEROS;
    bits.bytes[..32].copy_from_slice(&record[..32]);
    let side_to_move = Color::index(bits.take(1));
    let kings = [Square::index(bits.take(6)), Square::index(bits.take(6))];

    // An empty square is a 0, and a piece a 1 followed by its type and color.
    let (mut by_code, mut slot) = ([0u64; 16], 0);
    let (mut window, mut consumed_bits) = (bits.peek(), 0);
    loop {
        let gap = (window.trailing_zeros() as usize).min(62 - slot);
        if consumed_bits + gap + 5 > 57 {
            let skipped = gap.min(57 - consumed_bits);
            (bits.offset, slot) = (bits.offset + consumed_bits + skipped, slot + skipped);
            (window, consumed_bits) = (bits.peek(), 0);
            continue;
        }
        (slot, consumed_bits) = (slot + gap, consumed_bits + gap);
        if slot == 62 {
            break;
        }
        by_code[(window >> gap >> 1) as usize % 16] |= 1 << slot;
        (window, slot, consumed_bits) = (window >> (gap + 5), slot + 1, consumed_bits + 5);
    }
    bits.offset += consumed_bits;

    let (mut colors, mut pieces) = ([0; 2], [0; 6]);
    for (code, &slots) in by_code.iter().enumerate() {
        if code % 8 < Piece::King as usize {
            colors[code / 8] |= slots;
            pieces[code % 8] |= slots;
        } else if slots != 0 {
            return Err(FormatError::Record("an invalid piece"));
        }
    }
    for slots in colors.iter_mut().chain(&mut pieces) {
        *slots = with_king_squares(*slots, kings);
    }
    for (color, king) in colors.iter_mut().zip(kings) {
        *color |= king.bitboard().0;
        pieces[Piece::King as usize] |= king.bitboard().0;
    }
    let mut rooks = BitBoard::EMPTY;
    for rook in CASTLING_ROOKS {
        rooks |= BitBoard((bits.take(1) as u64) << rook as u32);
    }
    let mut position = Position::from_bitboards(colors, pieces, side_to_move)?.with_castling_rooks(rooks);
    if bits.take(1) == 1 {
        position = position.with_usable_en_passant(Some(Square::index(bits.take(6))));
    }
    let (low_clock, fullmove, high_clock) = (bits.take(6), bits.take(16), bits.take(1));

    let read_word = |index: usize| u16::from_le_bytes([record[index], record[index + 1]]);
    let mv = usize::from(read_word(34));
    let kind = match mv >> 14 {
        0 => MoveKind::Ordinary,
        1 => MoveKind::Promotion(Piece::index((mv >> 12) % 4 + 1)),
        2 => MoveKind::EnPassant,
        _ => MoveKind::Castling,
    };
    Ok(Entry {
        position: position.with_clocks((high_clock << 6 | low_clock) as u16, fullmove as u16),
        mv: Move::new(Square::index((mv >> 6) % 64), Square::index(mv % 64), kind),
        score: read_word(32) as i16,
        ply: read_word(36),
        result: match (record[31], record[38]) {
            (NO_RESULT_FLAG, 0) => Outcome::Unknown,
            (_, sign) => Outcome::from_half_points(sign.wrapping_add(1))?,
        },
    })
}

pub(super) fn write(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) {
    let Entry { position, mv, .. } = entry;
    let (mut words, mut offset) = ([0u64; 5], 0);
    let mut write_bits = |value: u64, width: usize| {
        let shifted = u128::from(value) << (offset % 64);
        words[offset / 64] |= shifted as u64;
        words[offset / 64 + 1] |= (shifted >> 64) as u64;
        offset += width;
    };
    write_bits(position.side_to_move() as u64, 1);
    for color in Color::ALL {
        write_bits(position.king(color) as u64, 6);
    }
    let mut next_in_fen = 0;
    for in_fen in position.occupied().flip_ranks() {
        write_bits(0, in_fen as usize - next_in_fen);
        next_in_fen = in_fen as usize + 1;
        if let Some((color, piece)) = position.piece_on(in_fen.flip_rank())
            && piece != Piece::King
        {
            write_bits(1 | (piece as u64) << 1 | (color as u64) << 4, 5);
        }
    }
    write_bits(0, 64 - next_in_fen);

    let rooks = standard_castling_rooks(position);
    losses.record(Loss::Chess960Rights, rooks != position.castling_rooks());
    for rook in CASTLING_ROOKS {
        write_bits(rooks.has(rook).into(), 1);
    }
    match position.en_passant() {
        Some(target) => write_bits(1 | (target as u64) << 1, 7),
        None => write_bits(0, 1),
    }
    losses.record(Loss::Clock, position.halfmove_clock() > MAX_CLOCK);
    let clock = u64::from(position.halfmove_clock().min(MAX_CLOCK));
    write_bits(clock % 64, 6);
    write_bits(position.fullmove_number().into(), 16);
    write_bits(clock / 64, 1);

    let kind = match mv.kind() {
        MoveKind::Ordinary => 0,
        MoveKind::Promotion(piece) => 1 << 14 | (piece as u64 - 1) << 12,
        MoveKind::EnPassant => 2 << 14,
        MoveKind::Castling => 3 << 14,
    };
    if entry.result == Outcome::Unknown {
        words[3] |= u64::from(NO_RESULT_FLAG) << 56;
    }
    words[4] = u64::from(entry.score as u16)
        | (kind | (mv.from() as u64) << 6 | mv.to() as u64) << 16
        | u64::from(entry.ply) << 32
        | u64::from(entry.result.sign() as u8) << 48
        | 0xFF << 56;
    out.extend(words.map(u64::to_le_bytes).as_flattened());
}
