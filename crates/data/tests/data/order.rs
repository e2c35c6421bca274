//! The order in which a loader reads a file, single passes, and the split by content.

use std::collections::HashSet;

use nnue_data::{DataPosition, Dataset, Entry, Error, Loader, LoaderOptions, Split};
use nnue_ranks::Ranks;

use crate::support::{copy_entries, encode, encode_binpack, generate_numbered_games, unfiltered_options};

/// `part_count` parts of 12,000 entries, in each of which every score is the part's index.
fn encode_parts(name: &str, part_count: i16) -> Vec<u8> {
    let games = generate_numbered_games(0..200, 60);
    let encode_part = |score| encode(name, &Vec::from_iter(games.iter().map(|&entry| Entry { score, ..entry }))).0;
    (0..part_count).flat_map(encode_part).collect()
}

fn read_single_pass(ranks: &Ranks, dataset: &Dataset, options: &LoaderOptions) -> Vec<Entry> {
    let mut loader = Loader::start_single_pass(ranks, dataset, options, None, copy_entries).unwrap();
    let mut entries = Vec::new();
    loop {
        match loader.next_batch() {
            Err(Error::EndOfData) => return entries,
            batch => entries.extend_from_slice(batch.unwrap()),
        }
    }
}

fn read_first_scores(dataset: &Dataset, seed: u64, position: Option<&DataPosition>) -> (HashSet<i16>, DataPosition) {
    let options = LoaderOptions { seed, ..unfiltered_options(20_000) };
    let mut loader = Loader::start(dataset, &options, position, copy_entries).unwrap();
    let scores = loader.next_batch().unwrap().iter().map(|entry| entry.score).collect();
    (scores, loader.position())
}

#[test]
fn the_seed_chooses_where_a_short_run_reads() {
    let dataset = Dataset::from_bytes("a.binpack", encode_parts("a.binpack", 600)).unwrap();
    let samples = [1, 2, 3, 4].map(|seed| read_first_scores(&dataset, seed, None).0);
    assert!(samples.iter().all(|scores| scores.len() < 200) && samples[0] != samples[1]);
    let thirds: HashSet<_> = samples.iter().flatten().map(|score| score / 200).collect();
    assert_eq!(thirds.len(), 3);

    let file_order = DataPosition::start_in_file_order(&dataset).unwrap();
    let scores = read_first_scores(&dataset, 1, Some(&file_order)).0;
    assert_eq!(scores, (0..scores.len() as i16).collect());
}

#[test]
fn a_pass_in_seeded_order_has_every_entry_once() {
    for (name, part_count) in
        [("a.binpack", 130), ("a.vf", 40), ("a.bf", 25), ("a.plain", 20), ("a.txt", 20), ("a.bf.zst", 3)]
    {
        let dataset = Dataset::from_bytes(name, encode_parts(name, part_count)).unwrap();
        let compute_key = |entry: &Entry| (entry.score, entry.compute_position_hash());
        let mut expected: Vec<_> = dataset.entries().map(|entry| compute_key(&entry.unwrap())).collect();
        let mut actual: Vec<_> = read_single_pass(&Ranks::single_process(), &dataset, &unfiltered_options(70_001))
            .iter()
            .map(compute_key)
            .collect();
        expected.sort_unstable();
        actual.sort_unstable();
        assert!(actual == expected, "{name}: {} of {}", actual.len(), expected.len());
    }
}

#[test]
fn the_ranks_share_a_single_pass_with_a_short_last_batch() {
    let entries = generate_numbered_games(0..101, 10);
    let dataset = Dataset::from_bytes("a.binpack", encode_binpack(&entries)).unwrap();
    let counts = Ranks::on_threads(3, |ranks| read_single_pass(&ranks, &dataset, &unfiltered_options(300)).len());
    assert_eq!(counts, [400, 310, 300]);
}

#[test]
fn a_file_keeps_its_position_among_other_files() {
    let directory = tempfile::tempdir().unwrap();
    let paths = ["a.binpack", "b.binpack"].map(|name| directory.path().join(name));
    std::fs::write(&paths[0], encode_parts("a.binpack", 600)).unwrap();
    std::fs::write(&paths[1], encode_binpack(&generate_numbered_games(-9..0, 60))).unwrap();
    let [first, second, both] = [&paths[..1], &paths[1..], &paths[..]].map(|paths| Dataset::open(paths).unwrap());
    let (first_buffer, _) = read_first_scores(&first, 0, None);
    let mut loader = Loader::start(&first, &unfiltered_options(1 << 19), None, copy_entries).unwrap();
    for _ in 0..4 {
        loader.next_batch().unwrap();
    }
    let expected_passes = 4.0 * f64::from(1 << 19) / 7.2e6;
    assert!((loader.count_passes()[0] - expected_passes).abs() < 0.01);

    let position = loader.position().transfer_to(&second, 0).unwrap().transfer_to(&both, 0).unwrap();
    let (scores, _) = read_first_scores(&both, 0, Some(&position));
    // A round may end inside a part.
    assert!(scores.len() > 50 && scores.intersection(&first_buffer).count() <= 2);
}

#[test]
fn copies_of_a_game_are_on_one_side_of_a_split() {
    let mut entries = generate_numbered_games(0..500, 40);
    entries.extend_from_within(40..);
    let read_games = |name: &str, split| -> HashSet<i16> {
        let dataset = Dataset::from_bytes(name, encode(name, &entries).0).unwrap();
        let options = LoaderOptions { split, ..unfiltered_options(1000) };
        read_single_pass(&Ranks::single_process(), &dataset, &options).iter().map(|entry| entry.score).collect()
    };
    let held_out = read_games("a.binpack", Split::Validation(0.2));
    assert!((70..130).contains(&held_out.len()), "{}", held_out.len());
    for name in ["a.binpack", "a.vf"] {
        assert!(read_games(name, Split::Training(0.2)).is_disjoint(&held_out), "{name}");
    }
}
