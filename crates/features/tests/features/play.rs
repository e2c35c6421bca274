use nnue_features::cozy_chess::Board;
use nnue_features::{Move, MoveKind, Position};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

#[test]
fn random_chess960_games_match_cozy_chess() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let (mut castlings, mut en_passants, mut promotions) = (0, 0, 0);
    for _ in 0..400 {
        let mut board = Board::double_chess960_startpos(rng.random_range(0..960), rng.random_range(0..960));
        let mut position = Position::from(&board);
        while board.halfmove_clock() < 100 {
            assert_eq!(position, Position::from(&board));
            assert_eq!(position.to_string().parse(), Ok(position));
            assert_eq!(Position::from(&Board::try_from(&position).unwrap()), position);
            assert_eq!(position.in_check(), !board.checkers().is_empty());
            let mut moves = Vec::new();
            board.generate_moves(|batch| {
                moves.extend(batch);
                false
            });
            // Oversample the rare move kinds.
            let rare = |&mv: &_| position.convert_move(mv).kind() != MoveKind::Ordinary;
            if moves.iter().any(rare) && rng.random() {
                moves.retain(rare);
            }
            let Some(&choice) = moves.choose(&mut rng) else {
                break;
            };
            let mv = position.convert_move(choice);
            match mv.kind() {
                MoveKind::Castling => castlings += 1,
                MoveKind::EnPassant => en_passants += 1,
                MoveKind::Promotion(_) => promotions += 1,
                MoveKind::Ordinary => {}
            }
            position = position.try_play(mv).unwrap();
            board.play(choice);
        }
    }
    assert!(castlings > 10 && en_passants > 10 && promotions > 10);
}

#[test]
fn try_play_always_yields_a_valid_position() {
    for line in include_str!("../fixtures/positions.fen").lines() {
        let position: Position = line.parse().unwrap();
        for next in (0..=u16::MAX).filter_map(|bits| position.try_play(Move::from_bits(bits))) {
            assert_eq!(next.to_string().parse(), Ok(next), "after {position}");
        }
    }
}
