//! Whether scores whose syntax is written from both points of view are White's or the mover's.
//!
//! An advantage lasts from one ply to the next. So White's scores keep their sign, and the mover's
//! alternate.

use std::ops::AddAssign;

use nnue_features::Color;

use super::comment::Style;
use super::game::Game;
use crate::{Outcome, PointOfView};

/// Two engines that both favor themselves seldom do so by this many centipawns.
const CLEAR_SCORE: u16 = 80;
const SLIGHT_SCORE: u16 = 15;

#[derive(Clone, Copy, Default)]
struct Votes {
    white: u32,
    mover: u32,
}

impl Votes {
    fn add_vote(&mut self, is_for_white: bool) {
        self.white += u32::from(is_for_white);
        self.mover += u32::from(!is_for_white);
    }

    /// The point of view that has `min_count` votes, and `min_ratio` times those of the other.
    fn get_majority(self, min_count: u32, min_ratio: u32) -> Option<PointOfView> {
        let wins = |votes: u32, others: u32| votes >= min_count.max(min_ratio * others);
        let white = wins(self.white, self.mover).then_some(PointOfView::White);
        white.or(wins(self.mover, self.white).then_some(PointOfView::SideToMove))
    }
}

impl AddAssign for Votes {
    fn add_assign(&mut self, other: Self) {
        self.white += other.white;
        self.mover += other.mover;
    }
}

/// What the ambiguous scores of one game suggest.
#[derive(Default)]
pub(super) struct GameEvidence {
    has_signed: bool,
    has_unsigned: bool,
    /// Otherwise both points of view give the same entries.
    pub(super) has_black_scores: bool,
    clear_votes: Votes,
    slight_votes: Votes,
}

impl GameEvidence {
    pub(super) fn collect(game: &Game<'_>) -> Self {
        let (mut evidence, mut previous) = (Self::default(), None::<i16>);
        for (entry, annotation) in game.entries.iter().zip(&game.annotations) {
            let evaluation = annotation
                .evaluation
                .filter(|evaluation| !matches!(evaluation.style, Style::White | Style::WhiteAfterMove));
            let style = evaluation.map(|evaluation| evaluation.style);
            evidence.has_signed |= matches!(style, Some(Style::Signed | Style::BareInteger));
            evidence.has_unsigned |= style == Some(Style::Unsigned);
            let is_black = entry.position.side_to_move() == Color::Black;
            let stored =
                evaluation.map(|evaluation| evaluation.score.to_entry_score(PointOfView::SideToMove, Color::White));
            evidence.has_black_scores |= is_black && stored.is_some_and(|score| score != 0);
            // Where only Black's engine gives scores, the result substitutes for White's.
            let reference = previous.or(match game.white_result {
                Some(Outcome::Win) if is_black => Some(i16::MAX),
                Some(Outcome::Loss) if is_black => Some(-i16::MAX),
                _ => None,
            });
            if let (Some(score), Some(reference)) = (stored, reference) {
                let keeps_sign = (score > 0) == (reference > 0);
                match score.unsigned_abs().min(reference.unsigned_abs()) {
                    CLEAR_SCORE.. => evidence.clear_votes.add_vote(keeps_sign),
                    SLIGHT_SCORE.. if previous.is_some() => evidence.slight_votes.add_vote(keeps_sign),
                    _ => {}
                }
            }
            previous = stored;
        }
        evidence
    }
}

/// The points of view of a file's two ambiguous styles, from its first games.
#[derive(Clone, Copy, Default)]
pub(crate) struct SignConventions {
    /// `None` if no game has that style.
    signed: Option<PointOfView>,
    /// `None` if the evidence is too little or conflicts.
    unsigned: Option<PointOfView>,
    is_undetermined: bool,
}

impl SignConventions {
    pub(super) fn infer(games: &[GameEvidence]) -> Self {
        let [mut signed, mut clear, mut all] = [Votes::default(); 3];
        for game in games {
            if game.has_signed {
                signed += game.clear_votes;
            } else {
                clear += game.clear_votes;
                all += game.clear_votes;
                all += game.slight_votes;
            }
        }
        let has_signed = games.iter().any(|game| game.has_signed);
        let mut conventions = Self {
            signed: has_signed.then(|| signed.get_majority(8, 9).unwrap_or(PointOfView::SideToMove)),
            unsigned: clear.get_majority(2, 9).or(all.get_majority(3, 9)),
            is_undetermined: false,
        };
        let affected = games.iter().filter(|game| game.has_black_scores);
        let mut choices = affected.map(|game| conventions.choose_pov(game)).peekable();
        conventions.is_undetermined = choices.peek().is_some() && choices.all(|pov| pov.is_none());
        conventions
    }

    /// Whether Black has scores in the first games, and none of them has a known point of view.
    pub(crate) fn is_undetermined(self) -> bool {
        self.is_undetermined
    }

    /// A game's own evidence comes first, since a collection may join games of several programs.
    pub(super) fn choose_pov(self, game: &GameEvidence) -> Option<PointOfView> {
        match (game.has_signed, game.has_unsigned, self.signed) {
            (true, _, signed) => signed.or(Some(PointOfView::SideToMove)),
            (false, false, Some(signed)) => Some(signed),
            _ => game.clear_votes.get_majority(4, 9).or(self.unsigned),
        }
    }
}
