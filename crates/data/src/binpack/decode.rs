//! The decoder of chains.
//!
//! Each entry depends on the one before, so speed comes from a short path without unpredictable
//! branches, compiled together with its [`Sink`] for the processor's bit instructions.

use std::hint::{cold_path, select_unpredictable};

use nnue_features::{BitBoard, Move, MoveKind, Piece, Position, Square};

use super::bit_reader::BitReader;
use super::plain_moves::decode_plain_moves;
use super::stem;
use crate::error::DecodeError;
use crate::select::{Select, with_select};
use crate::sink::Sink;
use crate::{Entry, FormatError};

// Messages for `FormatError::Chain`. A `FormatError` has a destructor, which the inner loop would have to call.
const OVERRUN: &str = "runs past the end of its chunk";
const IMPOSSIBLE_MOVE: &str = "has an impossible move";
/// A shorter run does not repay the call of the fast path.
const MIN_PLAIN_RUN_LEN: u16 = 4;

/// Decodes `bytes`, which reach from the chain at `offset` of a file to its chunk's end. Returns the
/// number of bytes consumed.
pub(crate) fn decode(bytes: &[u8], offset: u64, sink: &mut impl Sink) -> Result<usize, DecodeError> {
    with_select!(select => decode_chains(select, bytes, offset, sink))
}

#[inline(always)]
fn decode_chains(select: impl Select, bytes: &[u8], offset: u64, sink: &mut impl Sink) -> Result<usize, DecodeError> {
    let (mut consumed_bytes, mut previous) = (0, None);
    while consumed_bytes < bytes.len() {
        let offset = offset + consumed_bytes as u64;
        let locate = move |damage| DecodeError(consumed_bytes, damage);
        let (stem, text) =
            bytes[consumed_bytes..].split_first_chunk().ok_or_else(|| locate(FormatError::Chain(OVERRUN)))?;
        let stem = stem::read(stem).map_err(locate)?;
        if sink.begin_chain(offset, &stem.entry, previous.as_ref()).is_break() {
            break;
        }
        let (last, text_bytes) =
            decode_chain(select, &stem, text, sink).map_err(|text| locate(FormatError::Chain(text)))?;
        previous = Some(last);
        consumed_bytes += stem::BYTES + text_bytes;
    }
    Ok(consumed_bytes)
}

/// Returns the last entry and the length of the move text.
#[inline(always)]
fn decode_chain(
    select: impl Select,
    stem: &stem::Stem,
    text: &[u8],
    sink: &mut impl Sink,
) -> Result<(Entry, usize), &'static str> {
    let (mut entry, mut corners, mut remaining_count) = (stem.entry, stem.corners, stem.continuation_count);
    if remaining_count > 0 && !stem.entry.position.is_pseudo_legal(entry.mv) {
        return Err(IMPOSSIBLE_MOVE);
    }
    let mut bits = BitReader::new(text);
    bits.refill().ok_or(OVERRUN)?;
    loop {
        sink.push(&entry);
        if remaining_count == 0 {
            bits.refill().ok_or(OVERRUN)?;
            return Ok((entry, bits.offset.div_ceil(8)));
        }
        remaining_count -= 1;
        entry.position.play_unchecked(entry.mv);
        corners.play(entry.mv);
        (entry.ply, entry.result) = (entry.ply.wrapping_add(1), -entry.result);
        if remaining_count >= MIN_PLAIN_RUN_LEN
            && let Some(out) = sink.get_buffer()
        {
            // Lending copies lets the originals stay in registers.
            let (mut next_entry, mut next_bits) = (entry, bits);
            remaining_count -= decode_plain_moves(&mut next_entry, corners, &mut next_bits, remaining_count, out);
            (entry, bits) = (next_entry, next_bits);
            bits.refill().ok_or(OVERRUN)?;
        }

        let position = &entry.position;
        let stm_pieces = position.colors(position.side_to_move());
        let from = select.nth_square(stm_pieces, bits.read_choice(stm_pieces.len()).ok_or(IMPOSSIBLE_MOVE)?);
        bits.refill().ok_or(OVERRUN)?;
        let is_king = position.pieces(Piece::King).has(from);
        let castlings = select_unpredictable(is_king, corners.for_color(position.side_to_move()), BitBoard::EMPTY);
        entry.mv = read_move(select, position, from, castlings, &mut bits).ok_or(IMPOSSIBLE_MOVE)?;
        let score_delta = bits.read_score_delta().ok_or("has a score beyond 16 bits")?;
        entry.score = score_delta.wrapping_sub(entry.score);
    }
}

#[inline(always)]
fn read_move(
    select: impl Select,
    position: &Position,
    from: Square,
    castlings: BitBoard,
    bits: &mut BitReader,
) -> Option<Move> {
    let targets = position.compute_targets(from);
    let kings = position.pieces(Piece::King);
    let seventh_rank = BitBoard(0xFF << 48 >> (40 * position.side_to_move() as u32));
    if (position.pieces(Piece::Pawn) & seventh_rank).has(from) {
        cold_path();
        let choice = bits.read_choice(4 * targets.len())?;
        let to = select.nth_square(targets, choice / 4);
        let promotion = MoveKind::Promotion(Piece::index(choice as usize % 4 + 1));
        return (!kings.has(to)).then(|| Move::new(from, to, promotion));
    }
    let choice = bits.read_choice(targets.len() + castlings.len())?;
    if choice >= targets.len() {
        cold_path();
        let to = select.nth_square(castlings, choice - targets.len());
        let mv = Move::new(from, to, MoveKind::Castling);
        // Borrowing a copy lets `position` stay in registers.
        return (mv.is_standard_castling() && { *position }.is_pseudo_legal(mv)).then_some(mv);
    }
    let to = select.nth_square(targets, choice);
    if kings.has(to) | position.en_passant().is_some() {
        cold_path();
        let kind = position.move_kind(from, to, Piece::Queen);
        return (!kings.has(to)).then(|| Move::new(from, to, kind));
    }
    Some(Move::new(from, to, MoveKind::Ordinary))
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::select::Portable;
    use crate::sink::Collector;

    /// Has no buffer, so the decoder takes no fast path.
    struct GeneralSink(Collector);

    impl Sink for GeneralSink {
        fn begin_chain(&mut self, offset: u64, first: &Entry, previous: Option<&Entry>) -> ControlFlow<()> {
            self.0.begin_chain(offset, first, previous)
        }

        fn push(&mut self, entry: &Entry) {
            self.0.push(entry);
        }

        fn discard_chain(&mut self) {
            self.0.discard_chain();
        }
    }

    #[test]
    fn fast_path_matches_the_general_decoder_on_valid_and_damaged_bytes() {
        let corner_cases = &include_bytes!("../../tests/fixtures/corner-cases.binpack")[8..];
        let games = &include_bytes!("../../../cli/assets/sample.binpack")[8..];
        let (mut rng, mut entry_count) = (crate::Rng::seed_from_u64(1), 0);
        for (payload, trial_count) in [(corner_cases, 2000), (&games[..1000], 2000), (&games[..300_000], 1)] {
            for trial in 0..trial_count {
                let mut bytes = payload.to_vec();
                if trial > 0 {
                    bytes[rng.random_range(0..payload.len())] ^= 1 << rng.random_range(0..8);
                    bytes.truncate(rng.random_range(payload.len() / 2..=payload.len()));
                }
                let [mut fast, general] = [usize::MAX; 2].map(Collector::with_min_count);
                let mut general = GeneralSink(general);
                let results = [decode(&bytes, 8, &mut fast), decode_chains(Portable, &bytes, 8, &mut general)];
                let [actual, expected] = results.map(|result| format!("{result:?}"));
                assert_eq!(actual, expected, "trial {trial}");
                assert!(fast.entries == general.0.entries, "trial {trial}");
                entry_count += fast.entries.len();
            }
        }
        assert!(entry_count > 1_000_000, "{entry_count}");
    }

    #[test]
    fn portable_and_dispatched_decoders_match_the_text_file() {
        let payload = &include_bytes!("../../tests/fixtures/corner-cases.binpack")[8..];
        let [mut portable, mut dispatched] = [usize::MAX; 2].map(Collector::with_min_count);
        decode_chains(Portable, payload, 8, &mut portable).unwrap();
        decode(payload, 8, &mut dispatched).unwrap();
        let text = &include_bytes!("../../tests/fixtures/corner-cases.plain")[..];
        let expected: Vec<_> =
            crate::Dataset::from_bytes("a.plain", text).unwrap().entries().map(Result::unwrap).collect();
        assert_eq!(expected.len(), 860);
        // The text's move numbers are one too low for White.
        let renumber = |entry: Entry| Entry {
            position: entry.position.with_clocks(entry.position.halfmove_clock(), entry.ply.div_ceil(2)),
            ..entry
        };
        for collector in [portable, dispatched] {
            assert_eq!(Vec::from_iter(collector.entries.into_iter().map(renumber)), expected);
        }
    }
}
