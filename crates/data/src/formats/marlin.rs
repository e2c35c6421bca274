//! marlinformat: 32-byte records, laid out as the start of a viriformat game. Labels are White's.

use super::{ConversionLosses, Loss, lines, viri};
use crate::entry::to_side_score;
use crate::select::Select;
use crate::{Entry, FormatError, Outcome};

pub(super) const BYTES: usize = 32;

#[inline(always)]
pub(super) fn read(select: impl Select, record: &[u8; BYTES]) -> Result<Entry, FormatError> {
    let [position @ .., low, high, result, _] = record;
    let position = viri::read_position(select, position)?;
    let side_to_move = position.side_to_move();
    Ok(Entry {
        score: to_side_score(side_to_move, i16::from_le_bytes([*low, *high])),
        result: Outcome::from_half_points(*result)?.for_side(side_to_move),
        ..Entry::unlabelled(position)
    })
}

pub(super) fn write(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) {
    let position = lines::with_move_number(entry, losses);
    let clock = position.halfmove_clock().min(u8::MAX.into());
    losses.record(Loss::Clock, clock != position.halfmove_clock());
    let position = position.with_clocks(clock, position.fullmove_number());
    let result = entry.result.for_side(position.side_to_move());
    out.extend(viri::write_position(&position));
    out.extend(losses.encode_white_score(entry).to_le_bytes());
    out.extend([result.half_points(), 0]);
}
