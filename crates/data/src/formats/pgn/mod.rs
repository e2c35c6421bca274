//! PGN: the main line of each game, with the scores that its comments give.

mod comment;
mod game;
mod san;
mod sign_conventions;
mod tokens;

use std::iter;

use nnue_features::Color;

use self::comment::{Evaluation, Style};
use self::game::Game;
pub(super) use self::san::parse_move;
use self::sign_conventions::GameEvidence;
pub(super) use self::sign_conventions::SignConventions;
use self::tokens::{Token, Tokens};
use super::emitter::ChainEmitter;
use super::{Cause, text};
use crate::error::DecodeError;
use crate::sink::Sink;
use crate::{Outcome, PointOfView};

/// What the user stated about a file, and what its first chunk showed.
pub(super) struct Dialect<'a> {
    pub(super) explicit_score_pov: Option<PointOfView>,
    pub(super) final_positions_only: bool,
    pub(super) conventions: &'a SignConventions,
}

/// The length of the whole games at the start of some whole lines.
pub(super) fn measure_complete_games(bytes: &[u8]) -> usize {
    find_last_tag_section(bytes).unwrap_or_else(|| find_last_game_start(bytes))
}

/// Fast path: the length of all before the last run of tags, if those clearly follow a game's result.
fn find_last_tag_section(bytes: &[u8]) -> Option<usize> {
    let mut first_tag = None;
    for (byte_index, line) in text::split_lines_reversed(bytes) {
        let line = text::trim(line);
        if tokens::parse_tag(line).is_some() {
            first_tag = Some(byte_index);
        } else if let (Some(start), [_, ..]) = (first_tag, line) {
            let (mut tokens, mut ended) = (Tokens::new(line), false);
            while let Some((_, token)) = tokens.next().ok()? {
                ended = matches!(token, Token::End(_));
            }
            let brace = memchr::memrchr2(b'{', b'}', &bytes[..start]);
            return (ended && brace.is_none_or(|byte_index| bytes[byte_index] == b'}')).then_some(start);
        }
    }
    None
}

/// Slow path: tokenizes the input, so a comment line that looks like a tag is handled correctly.
fn find_last_game_start(bytes: &[u8]) -> usize {
    let (mut tokens, mut start) = (Tokens::with_partial_input(bytes), 0);
    let (mut has_movetext, mut ended) = (false, false);
    loop {
        let (index, token) = match tokens.next() {
            Ok(Some((index, token))) => (index, Some(token)),
            Ok(None) => return start,
            Err(DecodeError(index, _)) => (index, None),
        };
        let is_tag = tokens.is_tag_at(index);
        if ended || has_movetext && is_tag {
            (start, has_movetext) = (index, false);
        }
        ended = matches!(token, Some(Token::End(_)));
        has_movetext |= !is_tag && !matches!(token, Some(Token::Comment(_)));
    }
}

/// The first line that has a tag or a first move and follows a line that ends in a result.
pub(super) fn find_game_start(bytes: &[u8]) -> Option<usize> {
    let mut follows_result = false;
    text::split_lines(bytes).find_map(|(start, line)| {
        let starts_game = follows_result && (line.starts_with(b"1.") || tokens::parse_tag(line).is_some());
        let last_word = line.rsplit(u8::is_ascii_whitespace).next()?;
        follows_result = last_word == b"*" || text::parse_game_result(last_word).is_some();
        starts_game.then_some(start)
    })
}

/// From the games of a file's first chunk.
pub(super) fn infer_conventions(bytes: &[u8]) -> SignConventions {
    let mut tokens = Tokens::new(bytes);
    let games = iter::from_fn(|| Game::read(&mut tokens)).filter(|game| game.rejection.is_none());
    let evidence: Vec<_> = games.map(|game| GameEvidence::collect(&game)).collect();
    SignConventions::infer(&evidence)
}

/// Returns the number of bytes consumed. A bad game is reported and skipped.
pub(super) fn decode(dialect: &Dialect<'_>, bytes: &[u8], mut emitter: ChainEmitter<'_, impl Sink>) -> usize {
    let mut tokens = Tokens::new(bytes);
    while let Some(mut game) = Game::read(&mut tokens) {
        if let Some((index, cause)) = game.rejection {
            emitter.report(index, tokens.index() - game.start, cause);
            continue;
        }
        if dialect.final_positions_only {
            if game.has_content && !emitter.begin(game.start, &game.last) {
                return game.start;
            }
            continue;
        }
        let has_known_pov = label_entries(dialect, &mut game);
        let Some((first, rest)) = game.entries.split_first() else {
            continue;
        };
        if !emitter.begin(game.start, first) {
            return game.start;
        }
        rest.iter().for_each(|entry| emitter.push(entry));
        if !has_known_pov {
            emitter.report(game.start, 0, Cause::UnknownPointOfView);
        }
        let unscored = game.annotations.iter().filter(|annotation| annotation.evaluation.is_none());
        for (index, comment) in unscored.filter_map(|annotation| annotation.unreadable) {
            emitter.report(index, 0, Cause::UnreadableScore(text::excerpt(comment)));
        }
    }
    bytes.len()
}

/// Sets the scores and results. Returns false if Black's scores lack a point of view, and so are
/// left out.
fn label_entries(dialect: &Dialect<'_>, game: &mut Game<'_>) -> bool {
    let (evidence, explicit_pov) = (GameEvidence::collect(game), dialect.explicit_score_pov);
    let ambiguous_pov = explicit_pov.or(dialect.conventions.choose_pov(&evidence));
    let is_after_move = |evaluation: &Evaluation| evaluation.style == Style::WhiteAfterMove;
    let mut previous = game.initial_evaluation;
    for (entry, annotation) in game.entries.iter_mut().zip(&game.annotations) {
        let side_to_move = entry.position.side_to_move();
        let result = game.white_result.unwrap_or(Outcome::Unknown);
        entry.result = result.for_side(side_to_move);
        let current = annotation.evaluation.filter(|current| !is_after_move(current));
        if let Some(Evaluation { score, style }) = current.or(previous.filter(is_after_move)) {
            let pov = match style {
                Style::White | Style::WhiteAfterMove => explicit_pov.or(Some(PointOfView::White)),
                _ if side_to_move == Color::White || !evidence.has_black_scores => Some(PointOfView::SideToMove),
                _ => ambiguous_pov,
            };
            entry.score = pov.map_or(entry.score, |pov| score.to_entry_score(pov, side_to_move));
        }
        previous = annotation.evaluation;
    }
    ambiguous_pov.is_some() || !evidence.has_black_scores
}
