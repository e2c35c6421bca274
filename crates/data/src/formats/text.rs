//! Parsing helpers for the text formats.

use std::iter;
use std::str::FromStr;

use nnue_features::Position;

use crate::{FormatError, Outcome};

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

pub(super) const NO_BREAK_SPACE: &[u8] = "\u{A0}".as_bytes();
/// DOS ends a text file with it.
pub(super) const CONTROL_Z: u8 = 0x1A;

pub(super) fn trim(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
    line.strip_suffix(&[CONTROL_Z]).map_or(line, <[u8]>::trim_ascii_end)
}

/// The lines that are neither blank nor comments, trimmed, each with its offset.
pub(super) fn split_lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    split_nonblank_lines(bytes).filter(|(_, line)| !line.starts_with(b"#"))
}

/// [`split_lines`], with the comments.
pub(super) fn split_nonblank_lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let ends = memchr::memchr_iter(b'\n', bytes).chain([bytes.len()]);
    let mut next = 0;
    ends.filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        let line = trim(&bytes[start..end]);
        (!line.is_empty()).then_some((start, line))
    })
}

/// All up to the last line break.
pub(super) fn get_complete_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memrchr(b'\n', bytes).map_or(0, |byte_index| byte_index + 1)]
}

/// Whole lines from the last to the first, untrimmed, each with its offset.
pub(super) fn split_lines_reversed(mut bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    iter::from_fn(move || {
        let start = get_complete_lines(bytes.split_last()?.1).len();
        Some((start, bytes.split_off(start..)?))
    })
}

pub(super) fn unexpected(expected: &'static str, actual: &[u8]) -> FormatError {
    let actual = excerpt(actual);
    FormatError::Text { expected, actual }
}

/// The start of `bytes`, for a message.
pub(super) fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(80)]).into_owned()
}

pub(super) fn parse<T: FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field).ok()?.parse().ok()
}

pub(super) fn parse_score(field: &[u8]) -> Result<i16, FormatError> {
    parse_integer(field).ok_or_else(|| unexpected("a whole score from -32768 to 32767", field))
}

/// An integer, also as a program that holds it in a float prints it: `12.0` or `1.2E+01`.
pub(super) fn parse_integer<T: FromStr + TryFrom<i64>>(field: &[u8]) -> Option<T> {
    parse(field).or_else(|| {
        let number = parse::<f64>(field).filter(|number| number.fract() == 0.0)?;
        (number as i64).try_into().ok()
    })
}

/// A result as PGN writes it, such as `1-0` or `½-½`, in UTF-8 or Windows-1252.
pub(super) fn parse_game_result(field: &[u8]) -> Option<Outcome> {
    const DASHES: [&[u8]; 4] = [b"-", b":", "–".as_bytes(), b"\x96"];
    const HALVES: [&[u8]; 3] = [b"1/2", "½".as_bytes(), b"\xBD"];
    let is_pair = |white: &[u8], black: &[u8]| {
        let dash = field.strip_prefix(white).and_then(|rest| rest.strip_suffix(black));
        dash.is_some_and(|dash| DASHES.contains(&dash))
    };
    if is_pair(b"1", b"0") {
        Some(Outcome::Win)
    } else if is_pair(b"0", b"1") {
        Some(Outcome::Loss)
    } else {
        let is_draw = HALVES.iter().any(|&half| field == half || is_pair(half, half));
        is_draw.then_some(Outcome::Draw)
    }
}

/// A result as 0, 0.5 or 1 point or as PGN writes it, perhaps in brackets or quotes.
pub(super) fn parse_points(field: &[u8]) -> Option<Outcome> {
    let field = match field {
        [b'[', inner @ .., b']'] | [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        _ => field,
    };
    match field {
        b"1.0" => Some(Outcome::Win),
        b"0.5" => Some(Outcome::Draw),
        b"0.0" => Some(Outcome::Loss),
        _ => match parse_decimal(field) {
            Some(1.0) => Some(Outcome::Win),
            Some(0.5) => Some(Outcome::Draw),
            Some(0.0) => Some(Outcome::Loss),
            _ => parse_game_result(field),
        },
    }
}

/// A finite number with a decimal point or a decimal comma.
pub(super) fn parse_decimal(field: &[u8]) -> Option<f64> {
    let number = parse(field).or_else(|| str::from_utf8(field).ok()?.replace(',', ".").parse().ok());
    number.filter(|number: &f64| number.is_finite())
}

pub(super) fn parse_fen(fen: &[u8]) -> Result<Position, FormatError> {
    Ok(String::from_utf8_lossy(fen).parse()?)
}
