//! A FEN or an EPD line, with the labels that tuning sets add to it.

use std::iter;

use super::score::TextScore;
use super::text;
use crate::{Entry, FormatError, Outcome, PointOfView};

/// The board, the side to move, the castling rights and the en-passant square.
const FEN_FIELDS: usize = 4;

/// What follows the first four fields.
#[derive(Default)]
struct Labels {
    halfmove_clock: Option<u16>,
    move_number: Option<u16>,
    white_result: Option<Outcome>,
    score: Option<(TextScore, PointOfView)>,
}

/// Reads a FEN or an EPD line, with the clocks, result and score that its operations give.
///
/// # Errors
///
/// If `line` has an invalid FEN or a malformed operation.
pub fn parse_epd(line: &[u8]) -> Result<Entry, FormatError> {
    parse_line(text::trim(line), None)
}

/// `explicit_pov` overrides the point of view that the kind of score implies.
pub(super) fn parse_line(line: &[u8], explicit_pov: Option<PointOfView>) -> Result<Entry, FormatError> {
    if line.contains(&b'\r') {
        return Err(text::unexpected("one position a line, and lines that end in LF or CRLF", line));
    }
    let (fen, rest) = line.split_at(measure_fen(line));
    let (position, labels) = (text::parse_fen(fen)?, Labels::parse(rest)?);
    let position = position.with_clocks(
        labels.halfmove_clock.unwrap_or(position.halfmove_clock()),
        labels.move_number.unwrap_or(position.fullmove_number()),
    );
    let (mut entry, side_to_move) = (Entry::unlabelled(position), position.side_to_move());
    if let Some(result) = labels.white_result {
        entry.result = result.for_side(side_to_move);
    }
    if let Some((score, pov)) = labels.score {
        entry.score = score.to_entry_score(explicit_pov.unwrap_or(pov), side_to_move);
    }
    Ok(entry)
}

/// The length of the FEN that starts `line`, with its clocks if it has any.
fn measure_fen(line: &[u8]) -> usize {
    let mut length = line.iter().take_while(|&&byte| byte == b'"').count();
    for index in 0..FEN_FIELDS + 2 {
        let rest = line[length..].trim_ascii_start();
        let is_end = |byte: &u8| byte.is_ascii_whitespace() || b";|,\"[".contains(byte);
        let field = &rest[..rest.iter().position(is_end).unwrap_or(rest.len())];
        let is_label = || {
            let is_integer = field.iter().all(u8::is_ascii_digit);
            field[0].is_ascii_alphabetic() || !is_integer && text::parse_points(field).is_some()
        };
        if field.is_empty() || index >= FEN_FIELDS && is_label() {
            break;
        }
        length = line.len() - rest.len() + field.len();
    }
    length + usize::from(line.starts_with(b"\"") && line[length..].starts_with(b"\""))
}

/// Words, semicolons, and whole strings in quotes or brackets.
fn split_tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let (first, tail) = rest.split_first()?;
        let after = |closing| memchr::memchr(closing, tail).map(|index| index + 1);
        let tail_length = match first {
            b';' => Some(0),
            b'"' => after(b'"'),
            b'[' => after(b']'),
            _ => tail.iter().position(|&byte| byte.is_ascii_whitespace() || byte == b';'),
        };
        rest.split_off(..1 + tail_length.unwrap_or(tail.len()))
    })
}

impl Labels {
    fn parse(text: &[u8]) -> Result<Self, FormatError> {
        let mut labels = Self::default();
        let mut tokens = split_tokens(text).peekable();
        while let Some(opcode) = tokens.next() {
            if opcode == b";" {
                continue;
            }
            // Some writers omit the semicolon between a bracketed result and the operations.
            let is_operand = |token: &&[u8]| *token != b";" && !token.starts_with(b"[");
            let operand = tokens.next_if(is_operand);
            labels.apply_operation(opcode, operand)?;
            while tokens.next_if(is_operand).is_some() {}
        }
        Ok(labels)
    }

    fn apply_operation(&mut self, opcode: &[u8], operand: Option<&[u8]>) -> Result<(), FormatError> {
        let value = operand.unwrap_or_default();
        let invalid = |expected| text::unexpected(expected, value);
        let parse_clock = || text::parse(value).ok_or_else(|| invalid("a count from 0 to 65535"));
        match opcode {
            b"hmvc" => self.halfmove_clock = Some(parse_clock()?),
            b"fmvn" => self.move_number = Some(parse_clock()?),
            // It is a comment by the standard, so it may hold other text.
            b"c9" => self.white_result = text::parse_points(value).or(self.white_result),
            b"ce" => {
                let score = TextScore::parse_centipawns(value);
                let score = score.ok_or_else(|| invalid("whole centipawns after `ce`"))?;
                self.score = Some((score, PointOfView::SideToMove));
            }
            [b'[', ..] => {
                let result = text::parse_points(opcode);
                let expected = "White's result: [1.0], [0.5] or [0.0]";
                self.white_result = Some(result.ok_or_else(|| text::unexpected(expected, opcode))?);
                let score = TextScore::parse_centipawns(value);
                self.score = score.map(|score| (score, PointOfView::White)).or(self.score);
            }
            b"1.0" | b"0.5" | b"0.0" | [b'"', ..] => {
                self.white_result = text::parse_points(opcode).or(self.white_result);
            }
            // Any other bare number could be a score.
            _ => self.white_result = text::parse_game_result(opcode).or(self.white_result),
        }
        Ok(())
    }
}
