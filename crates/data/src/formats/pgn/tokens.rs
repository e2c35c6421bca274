//! Splitting PGN into tags, moves, comments and results.

use memchr::memchr;

use crate::Outcome;
use crate::error::DecodeError;
use crate::formats::text::{self, BYTE_ORDER_MARK, CONTROL_Z, NO_BREAK_SPACE, unexpected};

/// Without a limit, a file of one line would take quadratic time.
const MAX_TAG_BYTES: usize = 4096;
/// A comment that is still open after this much is treated as unterminated.
const MAX_OPEN_COMMENT_BYTES: usize = 64 << 10;
const ELLIPSIS: &[u8] = "…".as_bytes();

pub(super) enum Token<'a> {
    Tag(&'a [u8], &'a [u8]),
    Comment(&'a [u8]),
    Move(&'a [u8]),
    NullMove,
    /// With White's result, if the game was finished.
    End(Option<Outcome>),
}

/// It skips move numbers, annotation glyphs and variations, and can continue after an error.
pub(super) struct Tokens<'a> {
    bytes: &'a [u8],
    offset: usize,
    /// Whether the file continues after `bytes`.
    is_partial: bool,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0, is_partial: false }
    }

    pub(super) fn with_partial_input(bytes: &'a [u8]) -> Self {
        Self { is_partial: true, ..Self::new(bytes) }
    }

    pub(super) fn index(&self) -> usize {
        self.offset
    }

    pub(super) fn rewind(&mut self, offset: usize) {
        self.offset = offset;
    }

    /// Whether the token or error at `index` is a tag, valid or not.
    pub(super) fn is_tag_at(&self, index: usize) -> bool {
        self.bytes[index] == b'['
    }

    /// The next token and its offset.
    pub(super) fn next(&mut self) -> Result<Option<(usize, Token<'a>)>, DecodeError> {
        let (mut depth, mut variation) = (0usize, 0);
        while let rest @ [first, ..] = &self.bytes[self.offset..] {
            let start = self.offset;
            let (length, token) = match *first {
                b' ' | b'\t' | b'\r' | b'\n' | b'.' | CONTROL_Z => (1, None),
                b'{' => match self.measure_comment(rest) {
                    Ok(length) => (length, Some(Token::Comment(&rest[1..length - 1]))),
                    Err(length) => return Err(self.skip_invalid(length, "a comment that ends")),
                },
                b';' | b'%' => (first_line(rest).len(), None),
                b'[' if depth > 0 => break,
                b'[' => match parse_tag_line(rest) {
                    Some((name, value, length)) => (length, Some(Token::Tag(name, value))),
                    None => {
                        let length = first_line(rest).len();
                        return Err(self.skip_invalid(length, "a tag: [Name \"value\"]"));
                    }
                },
                b'(' => {
                    variation = if depth == 0 { start } else { variation };
                    depth += 1;
                    (1, None)
                }
                b')' if depth > 0 => {
                    depth -= 1;
                    (1, None)
                }
                _ => match measure_unicode_separator(rest) {
                    Some(length) => (length, None),
                    None => split_word(rest),
                },
            };
            self.offset += length;
            if let Some(token) = token.filter(|_| depth == 0) {
                return Ok(Some((start, token)));
            }
        }
        if depth > 0 {
            let actual = first_line(truncate_to_tag_limit(&self.bytes[variation..]));
            return Err(DecodeError(variation, unexpected("a variation that ends", actual)));
        }
        Ok(None)
    }

    fn skip_invalid(&mut self, length: usize, expected: &'static str) -> DecodeError {
        let start = self.offset;
        self.offset += length;
        DecodeError(start, unexpected(expected, first_line(&self.bytes[start..self.offset])))
    }

    /// The length of the comment that starts `rest`. If it is never closed, the error is the length up
    /// to the next game's tags, which the next comment's brace would otherwise absorb.
    fn measure_comment(&self, rest: &[u8]) -> Result<usize, usize> {
        let mut start = 1;
        loop {
            let brace = memchr::memchr2(b'{', b'}', &rest[start..]).map(|index| start + index);
            match brace {
                Some(end) if rest[end] == b'}' => return Ok(end + 1),
                None if self.is_partial && rest.len() < MAX_OPEN_COMMENT_BYTES => {
                    return Err(rest.len());
                }
                _ => {}
            }
            let end = brace.unwrap_or(rest.len());
            let mut line_starts = memchr::memchr2_iter(b'\n', b'\r', &rest[start..end]);
            let next_tag = line_starts.find(|index| parse_tag_line(&rest[start + index + 1..]).is_some());
            match (next_tag, brace) {
                (Some(index), _) => return Err(start + index + 1),
                (None, None) => return Err(rest.len()),
                (None, Some(nested)) => start = nested + 1,
            }
        }
    }
}

fn truncate_to_tag_limit(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(MAX_TAG_BYTES)]
}

fn first_line(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())]
}

fn parse_tag_line(bytes: &[u8]) -> Option<(&[u8], &[u8], usize)> {
    parse_tag(first_line(truncate_to_tag_limit(bytes)))
}

fn measure_unicode_separator(bytes: &[u8]) -> Option<usize> {
    if bytes[0].is_ascii() {
        return None;
    }
    let mut separators = [BYTE_ORDER_MARK, NO_BREAK_SPACE, ELLIPSIS].into_iter();
    separators.find(|separator| bytes.starts_with(separator)).map(<[u8]>::len)
}

/// The length of the word that starts `bytes`, and its token if it has one.
fn split_word(bytes: &[u8]) -> (usize, Option<Token<'_>>) {
    let is_end = |&index: &usize| {
        b" \t\r\n.{(;)$\x1A".contains(&bytes[index]) || measure_unicode_separator(&bytes[index..]).is_some()
    };
    let (word, rest) = bytes.split_at((1..bytes.len()).find(is_end).unwrap_or(bytes.len()));
    match word.strip_suffix(b"e") {
        // `e.p.`, attached to a move or not.
        Some(before) if rest.starts_with(b".p") => (word.len() + 2, classify_word(before)),
        _ => (word.len(), classify_word(word)),
    }
}

fn classify_word(word: &[u8]) -> Option<Token<'_>> {
    let is_glyph = |byte: &u8| !byte.is_ascii() || b"+-=/!?~#<>&".contains(byte);
    match word {
        [] | [b'$' | b'!' | b'?', ..] | b"N" | b"TN" | b"ep" | b"ep+" | b"ep#" => None,
        b"*" => Some(Token::End(None)),
        b"--" | b"Z0" | b"0000" | b"@@@@" => Some(Token::NullMove),
        [b'A'..=b'Z' | b'a'..=b'z', ..] => Some(Token::Move(word)),
        _ if word.iter().all(u8::is_ascii_digit) => None,
        _ => match text::parse_game_result(word) {
            Some(result) => Some(Token::End(Some(result))),
            None => (!word.iter().all(is_glyph)).then_some(Token::Move(word)),
        },
    }
}

/// The name, value and length of the tag with which a line starts.
pub(super) fn parse_tag(line: &[u8]) -> Option<(&[u8], &[u8], usize)> {
    let inner = line.strip_prefix(b"[")?;
    let (name, quoted) = inner.split_at(memchr(b'"', inner)?);
    let name = name.trim_ascii();
    name.first().filter(|first| first.is_ascii_alphabetic())?;
    // Not every program escapes quotes, so a value ends at the first one that a bracket follows.
    memchr::memchr_iter(b'"', quoted).skip(1).find_map(|end| {
        let after = quoted[end + 1..].trim_ascii_start().strip_prefix(b"]")?;
        Some((name, &quoted[1..end], line.len() - after.len()))
    })
}
