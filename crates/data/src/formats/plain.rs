//! Stockfish's `.plain`: lines of a key and a value, and `e` after each entry.

use std::io::{self, Write};
use std::iter;

use nnue_features::{File, Move, MoveKind, Piece, Position, Square};

use super::emitter::ParsedEntry;
use super::text::{self, unexpected};
use crate::entry::compute_ply;
use crate::error::DecodeError;
use crate::{Entry, FormatError, Outcome};

const KEYS: [&str; 5] = ["fen", "move", "score", "ply", "result"];

/// The value of each key, and its line's offset.
type Fields<'a> = [Option<(usize, &'a [u8])>; KEYS.len()];

pub(super) fn is_end(line: &[u8]) -> bool {
    text::trim(line).eq_ignore_ascii_case(b"e")
}

/// The length of the whole entries at the start of some whole lines.
pub(super) fn measure_complete_entries(bytes: &[u8]) -> usize {
    let last_end = text::split_lines_reversed(bytes).find(|(_, line)| is_end(line));
    last_end.map_or(0, |(byte_index, line)| byte_index + line.len())
}

/// The index after the first line `e`.
pub(super) fn find_entry_end(bytes: &[u8]) -> Option<usize> {
    let (start, _) = text::split_lines(bytes).find(|(_, line)| is_end(line))?;
    Some(start + memchr::memchr(b'\n', &bytes[start..])? + 1)
}

pub(super) fn parse_entries(bytes: &[u8]) -> impl Iterator<Item = ParsedEntry> {
    let mut lines = text::split_lines(bytes);
    iter::from_fn(move || {
        let first = lines.next()?;
        let fields = parse_fields(first.0, iter::once(first).chain(&mut lines));
        Some(fields.and_then(|fields| Ok((first.0, parse_entry(first.0, fields)?))))
    })
}

fn parse_fields<'a>(start: usize, lines: impl Iterator<Item = (usize, &'a [u8])>) -> Result<Fields<'a>, DecodeError> {
    let mut fields = Fields::default();
    for (byte_index, line) in lines {
        if is_end(line) {
            return Ok(fields);
        }
        let separator_index = line.iter().position(u8::is_ascii_whitespace);
        let (key, value) = line.split_at(separator_index.unwrap_or(line.len()));
        let index = KEYS.iter().position(|name| key.eq_ignore_ascii_case(name.as_bytes()));
        let to_error = |expected| DecodeError(byte_index, unexpected(expected, line));
        let index = index.ok_or_else(|| to_error("fen, move, score, ply, result or e"))?;
        if fields[index].replace((byte_index, value.trim_ascii_start())).is_some() {
            return Err(to_error("a line `e` before the next entry"));
        }
    }
    let joined = fields.into_iter().flatten().find(|(_, value)| value.contains(&b'\r'));
    Err(match joined {
        Some((byte_index, value)) => DecodeError(byte_index, unexpected("lines that end in LF or CRLF", value)),
        None => DecodeError(start, FormatError::IncompleteItem),
    })
}

fn parse_entry(start: usize, [fen, mv, score, ply, result]: Fields<'_>) -> Result<Entry, DecodeError> {
    fn parse_field<T>(
        field: Option<(usize, &[u8])>,
        parse: impl Fn(&[u8]) -> Result<T, FormatError>,
    ) -> Result<Option<T>, DecodeError> {
        let parsed = field.map(|(byte_index, value)| parse(value).map_err(|damage| DecodeError(byte_index, damage)));
        parsed.transpose()
    }
    let missing = |key| DecodeError(start, FormatError::MissingKey(key));
    let position = parse_field(fen, text::parse_fen)?.ok_or_else(|| missing("fen"))?;
    let mv = parse_field(mv, |mv| {
        parse_uci_move(&position, mv).ok_or_else(|| unexpected("a move such as e2e4 or e7e8q", mv))
    })?;
    let ply = parse_field(ply, |ply| text::parse(ply).ok_or_else(|| unexpected("a ply from 0 to 65535", ply)))?;
    let result = parse_field(result, |result| match text::parse_integer::<i8>(result) {
        Some(-1) => Ok(Outcome::Loss),
        Some(0) => Ok(Outcome::Draw),
        Some(1) => Ok(Outcome::Win),
        _ => Err(unexpected("the mover's result: -1, 0 or 1", result)),
    })?;
    Ok(Entry {
        position,
        mv: mv.unwrap_or(Move::NONE),
        score: parse_field(score, text::parse_score)?.ok_or_else(|| missing("score"))?,
        ply: ply.unwrap_or_else(|| compute_ply(&position)),
        result: result.unwrap_or(Outcome::Unknown),
    })
}

/// Castling is the king's two-square move, or the king taking its rook.
pub(super) fn parse_uci_move(position: &Position, uci: &[u8]) -> Option<Move> {
    if let b"0000" | b"(none)" = uci {
        return Some(Move::NONE);
    }
    let (squares, promotion) = uci.split_first_chunk::<4>()?;
    let squares = squares.map(|letter| letter.to_ascii_lowercase());
    let (from, to): (Square, Square) = (text::parse(&squares[..2])?, text::parse(&squares[2..])?);
    let us = position.side_to_move();
    let kind = match promotion {
        [] if from == position.king(us) && from.rank() == to.rank() => {
            let rook = match (from.file(), to.file()) {
                _ if position.colored_pieces(us, Piece::Rook).has(to) => to,
                (File::E, File::G) => Square::new(File::H, to.rank()),
                (File::E, File::C) => Square::new(File::A, to.rank()),
                _ => return Some(Move::new(from, to, MoveKind::Ordinary)),
            };
            return Some(Move::new(from, rook, MoveKind::Castling));
        }
        [] => position.move_kind(from, to, Piece::Queen),
        [letter] => {
            let index = b"nbrq".iter().position(|&piece| piece == letter.to_ascii_lowercase())?;
            MoveKind::Promotion(Piece::index(index + 1))
        }
        _ => return None,
    };
    Some(Move::new(from, to, kind))
}

pub(super) fn write(entry: &Entry, out: &mut Vec<u8>) -> io::Result<()> {
    let Entry { position, mv, score, ply, result } = entry;
    writeln!(out, "fen {position}\nmove {mv}\nscore {score}\nply {ply}")?;
    match result {
        Outcome::Unknown => writeln!(out, "e"),
        _ => writeln!(out, "result {}\ne", result.sign()),
    }
}
