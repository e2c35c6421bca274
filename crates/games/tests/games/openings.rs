use std::collections::HashSet;

use nnue_games::{BalancedOpenings, Book, Game, Opening, Variant};

#[test]
fn built_in_openings_are_distinct_playable_and_determined_by_the_seed() {
    for variant in [Variant::Standard, Variant::Chess960] {
        let take = |seed, count| BalancedOpenings::new(variant, seed).take(count);
        let openings: Vec<_> = take(1, 1000).collect();
        let boards: HashSet<_> = openings.iter().map(|o| o.board().hash()).collect();
        assert_eq!(boards.len(), 1000);
        assert!(openings.iter().all(|o| Game::new(o.board()).ending().is_none()));
        assert!(take(1, 10).eq(openings[..10].iter().copied()));
        assert!(take(2, 10).ne(take(1, 10)));
        assert_eq!(Book::new(openings, 0).unwrap().variant(), variant);
    }
}

#[test]
fn a_book_removes_duplicate_positions() {
    let fens = ["7k/8/8/8/8/8/P7/K7 w", "7k/8/8/8/8/8/P7/K7 w - - 3 9", "7k/8/8/8/8/8/P7/K7 b"];
    let openings = fens.map(|fen| Opening::new(fen.parse().unwrap()).unwrap());
    assert_eq!(Book::new(openings.to_vec(), 0).unwrap().openings().len(), 2);
    assert!(Book::new(Vec::new(), 0).is_none());
}
