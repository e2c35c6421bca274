//! The scores that programs write into comments.

use std::borrow::Cow;

use memchr::memchr_iter;

use crate::formats::score::TextScore;
use crate::formats::text;

/// The syntax of a score, which decides or suggests its point of view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// `+0.35/18`, from Cute Chess, fastchess, OpenBench and CCRL, or `35/18 5ms` from c-chess-cli.
    Signed,
    /// `0.35/18` from Fritz, or `[%eval 35,18]` from ChessBase and ChessGUI.
    Unsigned,
    /// `-0.35/18` or `0.00/18`, which could be either of those.
    NotPositive,
    /// `35/18` alone, which could also be a remark such as `1/2`.
    BareInteger,
    /// `wv=0.35` or `ev=0.35`, from TCEC.
    White,
    /// `[%eval 0.35]`, from Lichess. Only this one is for the position after the move.
    WhiteAfterMove,
}

#[derive(Clone, Copy)]
pub(super) struct Evaluation {
    pub(super) score: TextScore,
    pub(super) style: Style,
}

pub(super) enum Comment {
    Evaluation(Evaluation),
    /// It has a number that may be a score, in an unknown syntax.
    Unreadable,
    /// A remark, a time, or the dummy score of a book move.
    Other,
}

pub(super) fn parse_comment(comment: &[u8]) -> Comment {
    let comment = &*join_wrapped_numbers(comment);
    parse_leading_score(comment)
        .or_else(|| parse_tcec_keys(comment))
        .or_else(|| parse_eval_command(comment))
        .unwrap_or_else(|| match has_possible_score(comment) {
            true => Comment::Unreadable,
            false => Comment::Other,
        })
}

fn make_evaluation(score: TextScore, style: Style) -> Comment {
    Comment::Evaluation(Evaluation { score, style })
}

/// Removes the line breaks that Fritz and ChessBase put inside a number or a command.
fn join_wrapped_numbers(comment: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'\n', b'\r', comment).is_none() {
        return comment.into();
    }
    let mut joined = Vec::with_capacity(comment.len());
    for line in comment.split(|byte| b"\r\n".contains(byte)) {
        let line = line.trim_ascii();
        let continues = matches!(
            (&joined[..], line),
            (_, [] | [b'.' | b'/' | b',', ..])
                | ([.., b'+' | b'-' | b'#' | b'/' | b'%' | b'['], _)
                | ([.., b'0'..=b'9', b'.' | b','], [b'0'..=b'9', ..])
                | ([.., b'.', b'0'..=b'9'], [b'0'..=b'9', b'/', ..])
        );
        if !continues {
            joined.push(b' ');
        }
        joined.extend(line);
    }
    joined.into()
}

/// The first word up to one of `delimiters` or a space, and the rest.
fn split_word<'a>(text: &'a [u8], delimiters: &[u8]) -> (&'a [u8], &'a [u8]) {
    let text = text.trim_ascii_start();
    let is_end = |byte: &u8| byte.is_ascii_whitespace() || delimiters.contains(byte);
    text.split_at(text.iter().position(is_end).unwrap_or(text.len()))
}

fn find_after<'a>(comment: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    memchr_iter(key[0], comment)
        .filter(|&index| !comment[..index].last().is_some_and(u8::is_ascii_alphabetic))
        .find_map(|index| comment[index..].strip_prefix(key))
}

/// `SCORE/DEPTH` or `SCORE DEPTH/SELDEPTH`, perhaps after an expected move in parentheses.
fn parse_leading_score(comment: &[u8]) -> Option<Comment> {
    let comment = match comment.trim_ascii_start() {
        [b'(', rest @ ..] => &rest[memchr::memchr(b')', rest)? + 1..],
        comment => comment,
    };
    let (word, rest) = split_word(comment, b"/");
    if let Some(centipawns) = text::parse::<i32>(word) {
        let (depth, rest) = split_word(rest.strip_prefix(b"/")?, b",");
        text::parse::<u16>(depth)?;
        let style = match split_word(rest, b",").0.ends_with(b"ms") {
            true => Style::Signed,
            false => Style::BareInteger,
        };
        return Some(make_evaluation(TextScore::from_centipawns(centipawns.into()), style));
    }
    if !rest.starts_with(b"/") && !split_word(rest, b"/").1.starts_with(b"/") {
        return None;
    }
    let score = TextScore::parse_pawns(word)?;
    let style = match word {
        [b'+', ..] => Style::Signed,
        _ if word.contains(&b'-') || word[0] == b'M' => Style::NotPositive,
        _ if score == TextScore::Centipawns(0) => Style::NotPositive,
        _ => Style::Unsigned,
    };
    Some(make_evaluation(score, style))
}

fn parse_tcec_keys(comment: &[u8]) -> Option<Comment> {
    let get_value = |key| Some(split_word(find_after(comment, key)?, b",").0);
    let score = TextScore::parse_pawns(get_value(b"wv=").or_else(|| get_value(b"ev="))?)?;
    Some(match score == TextScore::Centipawns(0) && get_value(b"d=") == Some(b"1") {
        true => Comment::Other,
        false => make_evaluation(score, Style::White),
    })
}

fn parse_eval_command(comment: &[u8]) -> Option<Comment> {
    let (word, rest) = split_word(find_after(comment, b"%eval")?, b",]");
    let depth = rest.strip_prefix(b",").map(|rest| split_word(rest, b",]").0);
    Some(match (text::parse::<i32>(word), depth) {
        (Some(0), Some(b"0" | b"1")) => Comment::Other,
        (Some(centipawns), Some(_)) => make_evaluation(TextScore::from_centipawns(centipawns.into()), Style::Unsigned),
        _ => make_evaluation(TextScore::parse_pawns(word)?, Style::WhiteAfterMove),
    })
}

/// Whether the comment has the key of a score, or a number that is not a time or a move number.
fn has_possible_score(comment: &[u8]) -> bool {
    let is_number = |word: &[u8]| {
        let digits = word.strip_prefix(b"+").or(word.strip_prefix(b"-")).unwrap_or(word);
        digits.first().is_some_and(u8::is_ascii_digit)
            && !word.ends_with(b"s")
            && !word.ends_with(b".")
            && !word.contains(&b':')
            && text::parse_game_result(word).is_none()
    };
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || b"=,()[]".contains(byte);
    let contains = |key: &[u8]| find_after(comment, key).is_some();
    contains(b"%eval") || !contains(b"book") && comment.split(is_separator).any(is_number)
}
