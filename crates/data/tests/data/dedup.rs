use std::collections::HashSet;

use nnue_data::{DuplicateFinder, Entry, Error, NO_SCORE};
use nnue_features::Position;

use crate::support::generate_varied_games;

#[test]
fn duplicates_match_a_hash_set_at_every_memory_limit() {
    let games = generate_varied_games(100);
    let create_entry = |fen: &str| Entry { score: 1, ..Entry::unlabelled(fen.parse().unwrap()) };
    let near_duplicates = [
        "r3k3/8/8/3pP3/8/8/8/4K2R w Kq d6 0 9",
        "r3k3/8/8/3pP3/8/8/8/4K2R w Kq - 0 9",
        "r3k3/8/8/3pP3/8/8/8/4K2R w Kq - 7 30",
        "r3k3/8/8/3pP3/8/8/8/4K2R w K - 0 9",
        "r3k3/8/8/3pP3/8/8/8/4K2R b K - 0 9",
    ];
    // One position alone is several times the smaller limits.
    let unscored = vec![Entry::unlabelled(Position::START); 3000];
    let entries = [&unscored, &games[4000..9000], &near_duplicates.map(create_entry), &games, &unscored[..]].concat();
    let mut seen = HashSet::new();
    let is_duplicate = |entry: &Entry| !seen.insert((entry.position.with_clocks(0, 1), entry.score == NO_SCORE));
    let expected: Vec<_> = entries.iter().map(is_duplicate).collect();
    assert_eq!(expected[8000..8005], [false, false, true, false, false]);

    let directory = tempfile::tempdir().unwrap();
    // In memory; a tenth of the data; and two levels of partitions with two windows of the bitmap.
    for memory_bytes in [1 << 20, entries.len() * 32 / 10, 3000] {
        let mut finder = DuplicateFinder::new(memory_bytes, directory.path()).unwrap();
        entries.chunks(777).for_each(|chunk| finder.add(chunk).unwrap());
        let mut filter = finder.finish(|| Ok::<_, Error>(())).unwrap();
        assert_eq!(filter.duplicate_count(), (entries.len() - seen.len()) as u64);
        assert!(expected.iter().all(|&expected| filter.is_next_duplicate().unwrap() == expected), "{memory_bytes}");
        assert!(matches!(filter.is_next_duplicate(), Err(Error::InputChanged)));
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}
