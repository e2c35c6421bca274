//! The fast path of the decoder, for runs of moves that have no effect but to move and capture a piece.
//!
//! Nine moves in ten are such. The loop stops before any other move and before any damage, and leaves them to the
//! general decoder.

use nnue_features::{BitBoard, Color, File, Move, MoveKind, Piece, Position, Rank};

use super::bit_reader::BitReader;
use super::stem::Corners;
use crate::Entry;
use crate::select::{Select, with_select};

/// Appends up to `max_count` entries to `out`, and returns their count.
///
/// Before and after, `entry` has the position, ply and result of the next entry, and the score of the one before.
/// Afterwards `bits` needs a refill. A function of its own keeps the loop's state in registers.
#[inline(never)]
pub(super) fn decode_plain_moves(
    entry: &mut Entry,
    corners: Corners,
    bits: &mut BitReader,
    max_count: u16,
    out: &mut Vec<Entry>,
) -> u16 {
    with_select!(select => decode_run(select, entry, corners, bits, max_count, out))
}

#[inline(always)]
fn decode_run(
    select: impl Select,
    next_entry: &mut Entry,
    corners: Corners,
    reader: &mut BitReader,
    max_count: u16,
    out: &mut Vec<Entry>,
) -> u16 {
    if next_entry.position.en_passant().is_some() {
        return 0;
    }
    let mut entry = Entry { position: next_entry.position.with_en_passant(None), ..*next_entry };
    let (mut bits, end_ply) = (*reader, entry.ply.wrapping_add(max_count));
    let castling_squares = find_castling_squares(&entry.position, corners);
    let white_result = entry.result.for_side(entry.position.side_to_move());
    let results = [white_result, -white_result];
    // With one copy of the body for each side, all that depends on the side is constant.
    loop {
        if entry.position.side_to_move() == Color::White {
            entry.result = results[0];
            if entry.ply == end_ply || decode_move(select, &mut entry, castling_squares, &mut bits, out).is_none() {
                break;
            }
            reader.offset = bits.offset;
        }
        entry.result = results[1];
        if entry.ply == end_ply || decode_move(select, &mut entry, castling_squares, &mut bits, out).is_none() {
            break;
        }
        reader.offset = bits.offset;
    }
    let count = entry.ply.wrapping_sub(next_entry.ply);
    *next_entry = entry;
    count
}

/// Completes `entry`, appends it to `out` and plays its move. On `None`, only `bits` has changed.
#[inline(always)]
fn decode_move(
    select: impl Select,
    entry: &mut Entry,
    castling_squares: BitBoard,
    bits: &mut BitReader,
    out: &mut Vec<Entry>,
) -> Option<()> {
    let (position, us) = (&entry.position, entry.position.side_to_move());
    let from = select.nth_square(position.colors(us), bits.read_choice(position.colors(us).len())?);
    // Here the load overlaps with finding the piece's targets.
    bits.refill()?;
    let targets = position.compute_ordinary_targets(from);
    let to = select.nth_square(targets, bits.read_choice(targets.len())?);

    // A superset of the double pushes that allow a capture en passant.
    let enemy_pawns = (position.pieces(Piece::Pawn) - position.colors(us)).0;
    let double_step = from.bitboard().0.rotate_left(16 + 32 * us as u32) & Rank::Fourth.relative_to(us).bitboard().0;
    let special_targets = BitBoard(double_step & (enemy_pawns << 1 | enemy_pawns >> 1)) | position.pieces(Piece::King);
    if castling_squares.has(from) || (special_targets | castling_squares).has(to) {
        return None;
    }
    entry.score = bits.read_score_delta()?.wrapping_sub(entry.score);
    entry.mv = Move::new(from, to, MoveKind::Ordinary);
    out.push(*entry);
    entry.position.move_piece_unchecked(from, to);
    entry.ply = entry.ply.wrapping_add(1);
    Some(())
}

/// The squares from or to which a move may castle, or change `corners` or the castling rights.
#[inline(always)]
fn find_castling_squares(position: &Position, corners: Corners) -> BitBoard {
    let rooks = position.castling_rooks() | corners.all();
    let mut squares = rooks;
    for color in Color::ALL {
        let home_rank = BitBoard(0xFF << (56 * color as u32));
        if !rooks.is_disjoint(home_rank) {
            squares |= position.king(color).bitboard() | home_rank & File::E.bitboard();
        }
    }
    squares
}
