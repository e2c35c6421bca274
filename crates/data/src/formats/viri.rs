//! viriformat: games of a 32-byte start, a move and a score for each position, and four zeros.
//! Scores and results are White's.

use nnue_features::{Color, Move, MoveKind, Piece, Position, Square};

use super::emitter::ChainEmitter;
use super::{ConversionLosses, Loss, nibbles};
use crate::entry::{compute_ply, is_legal, to_side_score};
use crate::error::DecodeError;
use crate::select::{Portable, Select};
use crate::sink::Sink;
use crate::{Entry, FormatError, NO_SCORE, Outcome, TREE_SAMPLE_PLY};

pub(crate) const POSITION_BYTES: usize = 28;
const START_BYTES: usize = 32;
pub(super) const END_OF_GAME: [u8; 4] = [0; 4];
const EXTENSION_HEADER_BYTES: usize = 12;
const NO_SQUARE: u8 = 64;

#[inline(always)]
pub(crate) fn read_position(select: impl Select, bytes: &[u8; POSITION_BYTES]) -> Result<Position, FormatError> {
    let [board @ .., side_and_en_passant, clock, low, high] = bytes;
    let (position, rooks) = nibbles::read(select, board, Color::index(usize::from(side_and_en_passant >> 7)))?;
    let en_passant = side_and_en_passant % 128;
    if en_passant > NO_SQUARE {
        return Err(FormatError::Record("an invalid en-passant square"));
    }
    Ok(position
        .with_castling_rooks(rooks)
        .with_usable_en_passant(Square::try_index(en_passant.into()))
        .with_clocks((*clock).into(), u16::from_le_bytes([*low, *high]).max(1)))
}

/// It keeps the low byte of the half-move clock.
pub(crate) fn write_position(position: &Position) -> [u8; POSITION_BYTES] {
    let planes = nibbles::compute_planes(position, position.castling_rooks());
    let en_passant = position.en_passant().map_or(NO_SQUARE, |square| square as u8);
    let side_and_en_passant = (position.side_to_move() as u8) << 7 | en_passant;
    let [low, high] = position.fullmove_number().to_le_bytes();
    let mut bytes = [0; POSITION_BYTES];
    let (board, rest) = bytes.split_at_mut(nibbles::BYTES);
    board.copy_from_slice(&nibbles::write(position.occupied(), planes));
    rest.copy_from_slice(&[side_and_en_passant, position.halfmove_clock() as u8, low, high]);
    bytes
}

#[inline(always)]
fn read_move(bits: u16) -> Move {
    let bits = usize::from(bits);
    let kind = match bits >> 14 {
        0 => MoveKind::Ordinary,
        1 => MoveKind::EnPassant,
        2 => MoveKind::Castling,
        _ => MoveKind::Promotion(Piece::index((bits >> 12) % 4 + 1)),
    };
    Move::new(Square::index(bits % 64), Square::index((bits >> 6) % 64), kind)
}

fn write_move(mv: Move) -> u16 {
    let kind = match mv.kind() {
        MoveKind::Ordinary => 0,
        MoveKind::EnPassant => 1 << 14,
        MoveKind::Castling => 2 << 14,
        MoveKind::Promotion(piece) => 3 << 14 | (piece as u16 - 1) << 12,
    };
    kind | (mv.to() as u16) << 6 | mv.from() as u16
}

/// The length of the extension record that starts `bytes`, which may exceed theirs.
///
/// It has 8 zeros instead of a board, a 16-bit identifier and length, a payload, and 4 zeros.
fn get_extension_length(bytes: &[u8]) -> Option<usize> {
    let [0, 0, 0, 0, 0, 0, 0, 0, _, _, low, high, ..] = *bytes else {
        return None;
    };
    let end = EXTENSION_HEADER_BYTES + usize::from(u16::from_le_bytes([low, high]));
    let terminator = bytes.get(end..end + END_OF_GAME.len());
    // A longer run of zeros than one empty record makes is damage.
    let is_valid =
        terminator.is_none_or(|terminator| terminator == END_OF_GAME) && !bytes.starts_with(&[0; START_BYTES]);
    is_valid.then_some(end + END_OF_GAME.len())
}

/// A quick test of whether a game starts `bytes`, for finding the next one after damage.
pub(super) fn may_start_game(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|start: &[u8; START_BYTES]| {
        let [position @ .., _, _, result, _] = start;
        *result <= 2 && read_position(Portable, position).is_ok()
    })
}

/// The length of the whole games and extension records at the start of `bytes`.
pub(super) fn measure_complete_games(bytes: &[u8]) -> usize {
    let mut end = 0;
    while let rest = &bytes[end..]
        && rest.len() >= START_BYTES
    {
        let length = if let Some(length) = get_extension_length(rest) {
            length
        } else if may_start_game(rest) {
            let words = rest[START_BYTES..].as_chunks().0;
            let move_count = words.iter().position(|&word| word == END_OF_GAME);
            move_count.map_or(usize::MAX, |count| START_BYTES + 4 * count + END_OF_GAME.len())
        } else {
            // Damage, which decoding reports.
            let last_start = rest.len() - START_BYTES;
            let next_game = (1..=last_start).find(|&index| may_start_game(&rest[index..]));
            next_game.unwrap_or(last_start + 1)
        };
        if length > rest.len() {
            break;
        }
        end += length;
    }
    end
}

#[inline(always)]
pub(super) fn decode(
    select: impl Select,
    bytes: &[u8],
    mut emitter: ChainEmitter<'_, impl Sink>,
) -> Result<usize, DecodeError> {
    let mut byte_index = 0;
    while byte_index < bytes.len() {
        let to_error = move |damage| DecodeError(byte_index, damage);
        if let Some(length) = get_extension_length(&bytes[byte_index..]) {
            if length > bytes.len() - byte_index {
                return Err(to_error(FormatError::IncompleteItem));
            }
            byte_index += length;
            continue;
        }
        let (start, moves) = (bytes[byte_index..].split_first_chunk::<START_BYTES>())
            .ok_or_else(|| to_error(FormatError::IncompleteItem))?;
        let [position @ .., _, _, result, _] = start;
        let position = read_position(select, position).map_err(to_error)?;
        let result = Outcome::from_half_points(*result).map_err(to_error)?;
        let mut entry = Entry { result: result.for_side(position.side_to_move()), ..Entry::unlabelled(position) };
        let (moves, mut count) = (moves.as_chunks().0, 0);
        loop {
            let word = *moves.get(count).ok_or_else(|| to_error(FormatError::IncompleteItem))?;
            if word == END_OF_GAME {
                break;
            }
            let word = u32::from_le_bytes(word);
            entry.mv = read_move(word as u16);
            entry.score = to_side_score(entry.position.side_to_move(), (word >> 16) as i16);
            if !entry.position.is_pseudo_legal(entry.mv) {
                return Err(to_error(FormatError::Record("an impossible move")));
            }
            if count > 0 {
                emitter.push(&entry);
            } else if !emitter.begin(byte_index, &entry) {
                return Ok(byte_index);
            }
            entry.position.play_unchecked(entry.mv);
            (entry.ply, entry.result) = (entry.ply.saturating_add(1), -entry.result);
            count += 1;
        }
        byte_index += START_BYTES + 4 * count + END_OF_GAME.len();
    }
    Ok(byte_index)
}

/// Joins entries that follow one another into games.
#[derive(Default)]
pub(super) struct GameEncoder {
    /// The open game's last entry, as a reader will see it.
    previous: Option<Entry>,
}

impl GameEncoder {
    pub(super) fn write(&mut self, entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) {
        if entry.score == NO_SCORE {
            return losses.record(Loss::Unscored, true);
        }
        let mut stored = *entry;
        if !is_legal(&entry.position, entry.mv) {
            let Some(mv) = choose_substitute_move(&entry.position) else {
                return losses.record(Loss::NoLegalMove, true);
            };
            losses.record(Loss::SubstitutedMove, true);
            stored.mv = mv;
        }
        if let Some(next_position) = self.previous.and_then(|last| last.continued_by(&stored)) {
            stored.position = next_position;
        } else {
            self.finish(out);
            let clock = entry.position.halfmove_clock().min(u8::MAX.into());
            stored.position = entry.position.with_clocks(clock, entry.ply / 2 + 1);
            let result = entry.result.for_side(entry.position.side_to_move());
            out.extend(write_position(&stored.position));
            out.extend([0, 0, result.half_points(), 0]);
        }
        let clocks = [&stored, entry].map(|entry| entry.position.halfmove_clock());
        // The move number keeps the ply of a tree sample only with Black to move.
        let is_marked = compute_ply(&stored.position) == TREE_SAMPLE_PLY;
        losses.record(Loss::NoResult, !entry.has_result() && !is_marked);
        losses.record(Loss::Clock, clocks[0] != clocks[1]);
        losses.record(Loss::Ply, compute_ply(&stored.position) != entry.ply);
        out.extend(write_move(stored.mv).to_le_bytes());
        out.extend(losses.encode_white_score(entry).to_le_bytes());
        self.previous = Some(stored);
    }

    pub(super) fn finish(&mut self, out: &mut Vec<u8>) {
        if self.previous.take().is_some() {
            out.extend(END_OF_GAME);
        }
    }
}

/// A legal move, and if possible a quiet one, so that filters do not drop the position because of it.
fn choose_substitute_move(position: &Position) -> Option<Move> {
    let moves_from = |from| {
        let to_move = move |to| Move::new(from, to, position.move_kind(from, to, Piece::Queen));
        position.compute_targets(from).iter().map(to_move)
    };
    let moves = || position.colors(position.side_to_move()).iter().flat_map(moves_from);
    let is_quiet = |mv: &Move| mv.kind() == MoveKind::Ordinary && !position.occupied().has(mv.to());
    moves().filter(is_quiet).chain(moves()).find(|&mv| is_legal(position, mv))
}
