//! Reading the main line of one game, with its comments.

use nnue_features::Position;

use super::comment::{Comment, Evaluation, Style, parse_comment};
use super::san;
use super::tokens::{Token, Tokens};
use crate::error::DecodeError;
use crate::formats::{Cause, text};
use crate::{Entry, Outcome};

/// In lower case, without spaces or dashes.
const VARIANTS: [&str; 11] = [
    "",
    "standard",
    "normal",
    "chess",
    "fromposition",
    "chess960",
    "fischerandom",
    "fischerrandom",
    "frc",
    "dfrc",
    "doublefischerandom",
];

/// What the comments after one move say.
#[derive(Clone, Copy, Default)]
pub(super) struct Annotation<'a> {
    pub(super) evaluation: Option<Evaluation>,
    /// The index and the text of a comment that may hold a score in an unknown syntax.
    pub(super) unreadable: Option<(usize, &'a [u8])>,
}

pub(super) struct Game<'a> {
    /// The index of its first token.
    pub(super) start: usize,
    /// One for each move, still without a score or a result.
    pub(super) entries: Vec<Entry>,
    /// One for each entry.
    pub(super) annotations: Vec<Annotation<'a>>,
    /// That of a comment before the first move.
    pub(super) initial_evaluation: Option<Evaluation>,
    /// The position that has been reached.
    pub(super) last: Entry,
    pub(super) white_result: Option<Outcome>,
    /// Why the game is skipped, and the index of the token in error.
    pub(super) rejection: Option<(usize, Cause)>,
    /// Whether it has a tag or a move, and is not just text between games.
    pub(super) has_content: bool,
    has_movetext: bool,
    has_null_move: bool,
}

impl<'a> Game<'a> {
    /// Reads the next game to its end, even if it is rejected.
    pub(super) fn read(tokens: &mut Tokens<'a>) -> Option<Self> {
        let mut game = None;
        loop {
            let (index, token) = match tokens.next() {
                Ok(Some((index, token))) => (index, Ok(token)),
                Ok(None) => break,
                Err(DecodeError(index, damage)) => (index, Err(damage)),
            };
            let game = game.get_or_insert_with(|| Self::new(index));
            let is_tag = tokens.is_tag_at(index);
            if is_tag && game.has_movetext {
                tokens.rewind(index);
                break;
            }
            let is_remark = matches!(token, Ok(Token::Comment(_) | Token::End(_)));
            game.has_content |= !is_remark;
            game.has_movetext |= !is_remark && !is_tag;
            let applied = match token {
                Ok(Token::End(result)) => {
                    game.white_result = result.or(game.white_result);
                    break;
                }
                _ if game.rejection.is_some() || game.has_null_move => Ok(()),
                Ok(token) => game.apply_token(index, token),
                Err(damage) => Err(damage.into()),
            };
            if let Err(cause) = applied {
                game.rejection = Some((index, cause));
            }
        }
        game.map(Self::drop_lone_integer)
    }

    fn new(start: usize) -> Self {
        Self {
            start,
            entries: Vec::new(),
            annotations: Vec::new(),
            initial_evaluation: None,
            last: Entry::unlabelled(Position::START),
            white_result: None,
            rejection: None,
            has_content: false,
            has_movetext: false,
            has_null_move: false,
        }
    }

    fn apply_token(&mut self, index: usize, token: Token<'a>) -> Result<(), Cause> {
        match token {
            Token::Tag(name, value) => self.apply_tag(name, value)?,
            Token::Comment(comment) => self.apply_comment(index, comment),
            Token::Move(san) => {
                let last = &mut self.last;
                let mv = san::parse_move(&last.position, san)
                    .ok_or_else(|| text::unexpected("a move that is legal and unambiguous", san))?;
                self.entries.push(Entry { mv, ..*last });
                self.annotations.push(Annotation::default());
                last.position.play_unchecked(mv);
                last.ply = last.ply.saturating_add(1);
            }
            Token::NullMove => self.has_null_move = true,
            Token::End(_) => {}
        }
        Ok(())
    }

    fn apply_tag(&mut self, name: &[u8], value: &[u8]) -> Result<(), Cause> {
        if name.eq_ignore_ascii_case(b"FEN") {
            self.last = Entry::unlabelled(text::parse_fen(value)?);
        } else if name.eq_ignore_ascii_case(b"Result") {
            self.white_result = text::parse_game_result(value.trim_ascii());
        } else if name.eq_ignore_ascii_case(b"Variant") {
            let variant = String::from_utf8_lossy(value);
            if !VARIANTS.contains(&&*variant.replace([' ', '-'], "").to_ascii_lowercase()) {
                return Err(Cause::Variant(text::excerpt(value)));
            }
        }
        Ok(())
    }

    fn apply_comment(&mut self, index: usize, comment: &'a [u8]) {
        match (parse_comment(comment), self.annotations.last_mut()) {
            (Comment::Evaluation(evaluation), Some(last)) => last.evaluation = Some(evaluation),
            (Comment::Evaluation(evaluation), None) => self.initial_evaluation = Some(evaluation),
            (Comment::Unreadable, Some(last)) => last.unreadable = Some((index, comment)),
            _ => {}
        }
    }

    /// An engine scores every move, so a single `1/2` or `40/120` is a remark.
    fn drop_lone_integer(mut self) -> Self {
        let mut integers = self.annotations.iter_mut().filter(|annotation| {
            annotation.evaluation.is_some_and(|evaluation| evaluation.style == Style::BareInteger)
        });
        if let (Some(lone), None) = (integers.next(), integers.next()) {
            lone.evaluation = None;
        }
        self
    }
}
