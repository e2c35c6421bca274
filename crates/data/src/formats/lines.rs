//! The formats with one entry a line: bullet's text, and lists of FENs.

use std::io::{self, Write};

use nnue_features::Position;

use super::emitter::ParsedEntry;
use super::{ConversionLosses, Loss, text};
use crate::entry::{compute_ply, to_side_score};
use crate::error::DecodeError;
use crate::{Entry, FormatError};

/// Lines of `FEN | score | result`, both labels being White's.
pub(super) fn parse_labeled(bytes: &[u8]) -> impl Iterator<Item = ParsedEntry> {
    parse_each(bytes, move |line| {
        let mut bars = memchr::memchr_iter(b'|', line);
        let (Some(first), Some(second), None) = (bars.next(), bars.next(), bars.next()) else {
            return Err(text::unexpected("one `FEN | score | result` a line, ended by LF or CRLF", line));
        };
        let position = text::parse_fen(&line[..first])?;
        let (us, result) = (position.side_to_move(), text::trim(&line[second + 1..]));
        check_result_is_complete(bytes, line, result)?;
        let result =
            text::parse_points(result).ok_or_else(|| text::unexpected("White's result: 1.0, 0.5 or 0.0", result))?;
        Ok(Entry {
            score: to_side_score(us, text::parse_score(text::trim(&line[first + 1..second]))?),
            result: result.for_side(us),
            ..Entry::unlabelled(position)
        })
    })
}

/// Rejects a `result` at the very end of `bytes` that may be the start of a draw.
pub(super) fn check_result_is_complete(bytes: &[u8], line: &[u8], result: &[u8]) -> Result<(), FormatError> {
    if line.as_ptr_range().end != bytes.as_ptr_range().end || !line.ends_with(result) {
        return Ok(());
    }
    let has_fractions = || text::split_lines(bytes).any(|(_, line)| line.ends_with(b"1/2"));
    let is_ambiguous = match result {
        b"0" | b"0." => !has_fractions(),
        b"1" => has_fractions(),
        _ => false,
    };
    match is_ambiguous {
        true => {
            Err(text::unexpected("a line break after the last result, which may be a draw that was cut off", result))
        }
        false => Ok(()),
    }
}

/// Parses each line that is neither blank nor a comment.
pub(super) fn parse_each<'a>(
    bytes: &'a [u8],
    parse: impl Fn(&'a [u8]) -> Result<Entry, FormatError>,
) -> impl Iterator<Item = ParsedEntry> {
    text::split_lines(bytes)
        .map(move |(byte_index, line)| Ok((byte_index, parse(line).map_err(|damage| DecodeError(byte_index, damage))?)))
}

/// The position, with the move number that stands for the entry's ply.
pub(super) fn with_move_number(entry: &Entry, losses: &mut ConversionLosses) -> Position {
    let position = entry.position;
    let position = position.with_clocks(position.halfmove_clock(), entry.ply / 2 + 1);
    losses.record(Loss::Ply, compute_ply(&position) != entry.ply);
    position
}

pub(super) fn write_labeled(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) -> io::Result<()> {
    let (position, score) = (with_move_number(entry, losses), losses.encode_white_score(entry));
    let result = entry.result.for_side(position.side_to_move());
    let result = ["0.0", "0.5", "1.0"][usize::from(result.half_points())];
    writeln!(out, "{position} | {score} | {result}")
}

pub(super) fn write_unlabeled(entry: &Entry, out: &mut Vec<u8>, losses: &mut ConversionLosses) -> io::Result<()> {
    writeln!(out, "{}", with_move_number(entry, losses))
}
