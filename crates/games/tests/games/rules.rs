use nnue_features::Color::{Black, White};
use nnue_games::{Adjudication, Adjudicator, Ending, Game, Opening};

/// The ending after the last of `moves`. There must be none before it.
fn play_to_ending(fen: &str, moves: &str) -> Option<Ending> {
    let mut game = Game::new(Opening::new(fen.parse().unwrap()).unwrap().board());
    for mv in moves.split_whitespace() {
        assert_eq!(game.ending(), None, "before {mv}");
        game.play_unchecked(mv.parse().unwrap());
    }
    game.ending()
}

#[test]
fn every_rule_ends_a_game() {
    use Ending::{Checkmate, FiftyMoves, InsufficientMaterial, Repetition, Stalemate};
    let move_cycle = "a1a2 h8g8 a2a1 g8h8 ";
    let twice = &move_cycle.repeat(2);
    for (fen, moves, expected) in [
        ("7k/8/6K1/8/8/8/8/R7 w - - 99 80", "a1a8", Some(Checkmate(White))),
        ("7k/8/6K1/8/8/8/8/R7 w - - 99 80", "a1a2", Some(FiftyMoves)),
        ("7k/8/6K1/8/8/8/P7/8 w - - 99 80", "a2a3", None),
        ("7k/8/6K1/8/8/8/8/5Q2 w", "f1f7", Some(Stalemate)),
        ("7k/8/8/8/8/8/8/R3K3 w", twice, Some(Repetition)),
        // The first of the three positions has a castling right that the others lack.
        ("7k/8/8/8/8/8/8/R3K3 w Q", twice, None),
        ("7k/8/8/8/8/8/8/K7 w", "", Some(InsufficientMaterial)),
        ("7k/8/8/8/8/8/8/KN6 w", "", Some(InsufficientMaterial)),
        ("6bk/8/8/8/8/8/8/KB6 w", "", Some(InsufficientMaterial)),
        ("5b1k/8/8/8/8/8/8/KB6 w", "", None),
        ("6nk/8/8/8/8/8/8/KN6 w", "", None),
        ("7k/8/8/8/8/8/P7/K7 w", "", None),
    ] {
        assert_eq!(play_to_ending(fen, moves), expected, "{fen} {moves}");
    }
}

#[test]
fn scores_decide_only_when_both_players_agree_for_long_enough() {
    const NO_SCORE: i32 = 7777;
    let adjudicate = |scores: &[i32]| {
        let mut adjudicator = Adjudicator::new(Adjudication {
            win_score: 500,
            win_plies: 3,
            draw_score: 5,
            draw_plies: 2,
            draw_after: 4,
            max_plies: 6,
        });
        for (&score, mover) in scores.iter().zip([White, Black].into_iter().cycle()) {
            assert_eq!(adjudicator.ending(), None);
            adjudicator.record_score(mover, Some(score).filter(|&score| score != NO_SCORE));
        }
        adjudicator.ending()
    };
    assert_eq!(adjudicate(&[-500, 500, i32::MIN]), Some(Ending::AdjudicatedWin(Black)));
    assert_eq!(adjudicate(&[900, 900, 900, 900]), None);
    assert_eq!(adjudicate(&[900, -900, NO_SCORE, -900, 900]), None);
    assert_eq!(adjudicate(&[0, 0, 5, -5]), Some(Ending::AdjudicatedDraw));
    assert_eq!(adjudicate(&[0, 0, 6, 0, NO_SCORE, 0]), Some(Ending::TooLong));
}
