use nnue_data::{Entry, Filter, FilterCounts, Filters, LoaderOptions, NO_SCORE, Outcome, Stats};
use nnue_features::cozy_chess::Board;
use nnue_features::{Move, Position};

use crate::support::{
    create_dataset, generate_numbered_games, generate_random_game, load_first_batch, unfiltered_options,
};

fn compute_stats(entries: &[Entry], filters: &Filters) -> Stats {
    Stats::compute_per_file(&create_dataset(entries), filters, |_| {}).unwrap().remove(0)
}

fn compute_filter_counts(entries: &[Entry], filters: &Filters) -> FilterCounts {
    compute_stats(entries, filters).filters
}

fn create_entry(score: i16, ply: u16, result: Outcome) -> Entry {
    Entry { position: Position::START, mv: Move::NONE, score, ply, result }
}

fn assert_fraction(part: u64, total: u64, expected: f64) {
    let fraction = part as f64 / total as f64;
    assert!((fraction - expected).abs() <= 0.02, "{fraction} is not near {expected}");
}

#[test]
fn placeholders_are_dropped_and_counted() {
    let mut game = generate_random_game(Board::default(), 1, 4);
    for (entry, score) in game.iter_mut().zip([300, 0, NO_SCORE, 310]) {
        entry.score = score;
    }
    let default = compute_filter_counts(&game, &Filters::default());
    assert_eq!([Filter::NoScore, Filter::PlaceholderZero].map(|filter| default.dropped(filter)), [1, 1]);
    let only = Filters { placeholder_filtered: Some(true), ..Filters::NONE };
    assert_eq!(
        compute_filter_counts(&game, &only).to_string(),
        "kept 50.0% of 4 positions (dropped: no score 25.0%, placeholder zero 25.0%)"
    );
    let batch =
        load_first_batch(&create_dataset(&game), &LoaderOptions { filters: only, ..unfiltered_options(100) }).unwrap();
    assert!(batch.iter().all(|entry| entry.score >= 300));
    assert_eq!(compute_filter_counts(&game, &Filters::NONE).kept(), 3);
}

#[test]
fn wld_filter_keeps_mostly_wins_for_a_winning_score() {
    let entries = [create_entry(800, 40, Outcome::Win), create_entry(800, 40, Outcome::Loss)].repeat(1000);
    let batch =
        load_first_batch(&create_dataset(&entries), &LoaderOptions { batch_size: 1000, ..Default::default() }).unwrap();
    assert!(batch.iter().filter(|entry| entry.result == Outcome::Win).count() > 980);
}

#[test]
fn each_exact_filter_works_on_its_own() {
    let entries = generate_numbered_games(0..100, 100);
    let check = |filters: Filters, filter, drops: &dyn Fn(&Entry) -> bool| {
        let filters = Filters { pc_filtered: Some(false), ..filters };
        let expected = entries.iter().filter(|entry| drops(entry)).count() as u64;
        let counts = compute_filter_counts(&entries, &filters);
        assert!(expected > 0);
        assert_eq!((counts.dropped(filter), counts.kept()), (expected, entries.len() as u64 - expected));
    };
    check(Filters { early_fen_skipping: 0, ..Filters::NONE }, Filter::Early, &|entry| entry.ply == 0);
    check(Filters { simple_eval_skipping: 208, ..Filters::NONE }, Filter::SimpleEval, &|entry| {
        entry.simple_eval().abs() < 208
    });
    check(Filters { filtered: true, ..Filters::NONE }, Filter::Smart, &|entry| {
        let board = Board::try_from(&entry.position).unwrap();
        !board.checkers().is_empty() || board.color_on(entry.mv.to()) == Some(!board.side_to_move())
    });
}

#[test]
fn random_filters_keep_the_expected_fractions() {
    let base = Filters { pc_filtered: Some(false), ..Filters::NONE };
    let kept = |ply, filters: &Filters| {
        compute_filter_counts(&[create_entry(0, ply, Outcome::Draw); 1].repeat(10_000), filters).kept()
    };
    assert_fraction(kept(0, &Filters { random_fen_skipping: 3, ..base.clone() }), 10_000, 0.25);
    let soft = Filters { soft_early_fen_skipping: 20, ..base };
    for (ply, fraction) in [(0, 0.1), (8, 0.2), (14, 0.5), (19, 0.875), (20, 1.0)] {
        assert_fraction(kept(ply, &soft), 10_000, fraction);
    }
}

#[test]
fn piece_counts_approach_their_target() {
    let endgame =
        Entry { position: "4k3/ppp5/8/8/8/8/PPP5/4K3 w".parse().unwrap(), ..create_entry(0, 0, Outcome::Draw) };
    let mut entries = vec![create_entry(0, 0, Outcome::Draw); 9];
    entries.push(endgame);
    let filters = Filters { pc_filtered: Some(true), ..Filters::NONE };
    let batch = load_first_batch(
        &create_dataset(&entries.repeat(5000)),
        &LoaderOptions { filters, ..unfiltered_options(20_000) },
    )
    .unwrap();
    let endgames = batch.iter().filter(|entry| entry.position.piece_count() == 8).count();
    assert_fraction(endgames as u64, 20_000, 0.4 / (0.4 + 0.75));
}

#[test]
fn scores_from_whites_point_of_view_are_detected() {
    let game = generate_random_game(Board::default(), 1, 60);
    let scored = |score: fn(&Entry) -> i16| -> Vec<_> {
        game.iter().map(|entry| Entry { score: score(entry), ..*entry }).collect()
    };
    assert!(compute_stats(&scored(|_| 500), &Filters::NONE).signs_disagree());
    assert!(!compute_stats(&scored(|entry| 500 * entry.result as i16), &Filters::NONE).signs_disagree());
}

#[test]
fn totals_exceed_32_bits() {
    let one = compute_stats(&generate_numbered_games(1..2, 10), &Filters::NONE);
    let total = (0..32).fold(one, |stats, _| stats.clone() + stats);
    assert_eq!([total.positions, total.filters.kept(), total.magnitude_sum], [10 << 32; 3]);
}

#[test]
fn options_are_validated_and_deserialized() {
    let filters: Filters = serde_json::from_str(r#"{"ply_y2": 1.5}"#).unwrap();
    assert_eq!(filters.validate().unwrap_err().to_string(), "ply-y2 is 1.5, expected a fraction from 0 to 1");
    assert!(filters.wld_filtered);
    assert!(serde_json::from_str::<Filters>(r#"{"ply_y5": 1}"#).is_err());
}

#[test]
fn quiet_filter_keeps_only_quiet_moves() {
    let entries = crate::support::generate_varied_games(40);
    let filters = Filters { quiet_filtered: true, min_ply: 16, max_score: 10000, ..Filters::NONE };
    let is_expected = |entry: &&Entry| {
        entry.mv.kind() == nnue_features::MoveKind::Ordinary
            && !entry.position.occupied().has(entry.mv.to())
            && !entry.position.in_check()
            && entry.ply >= 16
            && (-10000..=10000).contains(&entry.score)
    };
    let (bytes, mut kept) = (crate::support::encode("a.vf", &entries).0, Vec::new());
    let keep = |entries: &[Entry], _| {
        kept.extend_from_slice(entries);
        Ok::<_, nnue_data::Error>(())
    };
    let dataset = nnue_data::Dataset::from_bytes("a.vf", bytes).unwrap();
    dataset.read_all(Some(&filters), 0, keep).unwrap();
    assert!(kept.len() > 1000 && kept.iter().eq(entries.iter().filter(is_expected)));
}

#[test]
fn tree_samples_bypass_the_other_filters() {
    let mut entries = vec![create_entry(3000, nnue_data::TREE_SAMPLE_PLY, Outcome::Draw); 10_000];
    entries[0].score = NO_SCORE;
    let strict = Filters { max_score: 10, decided_score: 1, ..Filters::default() };
    for (filters, expected) in [(strict, 0.12), (Filters::NONE, 1.0)] {
        let counts = compute_filter_counts(&entries, &filters);
        assert_fraction(counts.kept(), 10_000, expected);
        assert_eq!(counts.dropped(Filter::NoScore), 1);
        assert_eq!(counts.kept() + counts.dropped(Filter::TreeSample), 9999);
    }
}

#[test]
fn decided_scores_are_subsampled_from_the_threshold() {
    let filters = Filters { decided_score: 1000, ..Filters::NONE };
    for (score, expected) in [(999, 1.0), (1000, 0.3), (-1000, 0.3)] {
        let entries = vec![create_entry(score, 40, Outcome::Win); 10_000];
        assert_fraction(compute_filter_counts(&entries, &filters).kept(), 10_000, expected);
    }
}

fn create_endgame_entry(ply: u16) -> Entry {
    Entry { position: "4k3/ppp5/8/8/8/8/PPP5/4K3 w".parse().unwrap(), ..create_entry(0, ply, Outcome::Draw) }
}

#[test]
fn every_option_can_be_set_from_text_and_is_a_serde_field() {
    let all_set = serde_json::to_value(Filters::NONE).unwrap();
    assert_eq!(all_set.as_object().unwrap().len(), Filters::OPTIONS.len());
    let mut filters = Filters { pc_scale: 3.0, min_pieces: 9, ..Filters::SFNNV17 };
    for option in Filters::OPTIONS {
        filters.set(&option.key(), &Filters::NONE.format_value(option.name).unwrap()).unwrap();
    }
    assert_eq!(filters, Filters::NONE);
    assert_eq!(filters.set("min-ply", "-1").unwrap_err().to_string(), "expected an integer from 0 to 65535");
    assert_eq!(filters.set("max-ply", "1"), Err(nnue_data::ParseFilterError::UnknownKey));
    for (key, value) in [("wld-offset", "100"), ("wld-scaling", "0.5"), ("pc-scale", "nan"), ("min-pieces", "33")] {
        let mut filters = Filters::NONE;
        filters.set(key, value).unwrap();
        assert!(filters.validate().unwrap_err().to_string().starts_with(key));
    }
}

#[test]
fn contradicting_scores_and_small_piece_counts_are_dropped() {
    use Outcome::{Draw, Loss, Unknown, Win};
    let filters = Filters { max_contradicting_score: 2500, ..Filters::NONE };
    for (result, expected) in [(Draw, [0, 1, 1, 0]), (Win, [0, 1, 1, 1]), (Loss, [1, 1, 1, 0]), (Unknown, [1; 4])] {
        let count_kept = |score| compute_filter_counts(&[create_entry(score, 40, result)], &filters).kept();
        assert_eq!([-2501, -2500, 2500, 2501].map(count_kept), expected, "{result:?}");
    }
    for (min_pieces, expected) in [(8, 0), (9, 1)] {
        let counts = compute_filter_counts(&[create_endgame_entry(40)], &Filters { min_pieces, ..Filters::NONE });
        assert_eq!(counts.dropped(Filter::MinPieces), expected);
    }
}

#[test]
fn random_skip_probability_and_fixed_piece_count_scale_keep_the_expected_fractions() {
    let mut entries = vec![create_entry(0, 40, Outcome::Draw); 3];
    entries.push(create_endgame_entry(40));
    let count_kept = |filters: &Filters| compute_filter_counts(&entries.repeat(20_000), filters).kept();
    let random = Filters { random_skip_probability: 0.15, ..Filters::NONE };
    assert_fraction(count_kept(&random), 80_000, 0.85);
    assert_fraction(count_kept(&Filters { random_fen_skipping: 1, ..random }), 80_000, 0.425);
    // The parabola is 1.75 at 8 pieces and 1 at 32, and its 33 values sum to 54.3125.
    let parabola =
        Filters { pc_filtered: Some(true), pc_parabola: true, pc_y0: 1.0, pc_y2: 2.0, pc_y4: 1.0, ..Filters::NONE };
    assert_fraction(count_kept(&Filters { pc_scale: 5.0, ..parabola.clone() }), 80_000, 5.0 * 2.75 / 54.3125);
    assert_fraction(count_kept(&Filters { pc_scale: 20.0, ..parabola }), 80_000, 0.25 + 20.0 / 54.3125);
}

#[test]
fn constant_wld_model_ignores_the_ply() {
    let filters = Filters { wld_filtered: true, wld_offset: 100.0, wld_scaling: 32.25, ..Filters::NONE };
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x / 32.25).exp());
    for (score, ply, result, expected) in [
        (100, 10, Outcome::Win, 0.5),
        (-130, 200, Outcome::Loss, sigmoid(30.0)),
        (20, 60, Outcome::Draw, 1.0 - sigmoid(-80.0) - sigmoid(-120.0)),
        (30_000, 60, Outcome::Draw, 0.0),
    ] {
        let entries = vec![create_entry(score, ply, result); 10_000];
        assert_fraction(compute_filter_counts(&entries, &filters).kept(), 10_000, expected);
    }
}

/// The share of each of a stream's kinds of entries, by score, and the fraction of the decoded entries that it keeps.
fn measure_stream(dataset: &nnue_data::Dataset, filters: &Filters, is_single_pass: bool) -> ([f64; 4], f64) {
    let options = LoaderOptions { filters: filters.clone(), ..unfiltered_options(150_000) };
    let stream = nnue_data::StreamOptions { is_single_pass, ..Default::default() };
    let build = |entries: &[Entry], _: &[u32], shares: &mut [f64; 4]| {
        let count = |score| entries.iter().filter(|entry| entry.score == score).count();
        *shares = [0, 1, 2, 3].map(|score| count(score) as f64 / entries.len() as f64);
    };
    let ranks = nnue_ranks::Ranks::single_process();
    let mut loader = nnue_data::Loader::start_stream(&ranks, dataset, &options, stream, build).unwrap();
    // The tree samples' filter overshoots once, when its targets change from the curve to the kept games.
    for _ in 0..3 * usize::from(filters.tree_pc_filter && !is_single_pass) {
        loader.next_batch().unwrap();
    }
    let shares = *loader.next_batch().unwrap();
    (shares, loader.filter_counts().kept() as f64 / loader.filter_counts().seen() as f64)
}

#[test]
fn scaled_shuffle_buffer_keeps_the_distribution_of_random_skipping() {
    let label = |entry, score| Entry { score, ..entry };
    let tree_sample = create_entry(2, nnue_data::TREE_SAMPLE_PLY, Outcome::Draw);
    // The tree samples' endgames are so scarce that their scaled acceptance exceeds 1.
    let mut entries = vec![tree_sample; 7];
    entries.extend([label(create_endgame_entry(nnue_data::TREE_SAMPLE_PLY), 3), create_entry(0, 40, Outcome::Draw)]);
    entries.extend([label(create_endgame_entry(40), 1); 3]);
    let dataset = create_dataset(&entries.repeat(20_000));
    // The curve has the games' proportions, so tree samples have one target from the start.
    let base = Filters { pc_y0: 3.0, pc_y1: 3.0, pc_y2: 0.0, pc_y3: 0.0, pc_y4: 1.0, ..Filters::NONE };
    for (random_fen_skipping, tree_sample_accept, tree_pc_filter) in
        [(3, 0.12, true), (3, 1.0, false), (1, 0.12, false), (9, 0.12, false)]
    {
        let tree_sample_accept = Some(tree_sample_accept);
        let filters = Filters { random_fen_skipping, tree_sample_accept, tree_pc_filter, ..base.clone() };
        let [(expected, _), (actual, _)] = [true, false].map(|flag| measure_stream(&dataset, &filters, flag));
        let is_close = expected.iter().zip(actual).all(|(expected, actual)| (expected - actual).abs() < 0.015);
        assert!(is_close, "{random_fen_skipping}: {actual:?} is not near {expected:?}");
    }
}

#[test]
fn only_an_endless_stream_keeps_up_to_four_times_what_random_skipping_would() {
    let dataset = create_dataset(&vec![create_entry(0, 40, Outcome::Draw); 20_000]);
    for (random_fen_skipping, random_skip_probability, expected) in
        [(1, 0.0, [0.5, 1.0]), (3, 0.0, [0.25, 1.0]), (7, 0.0, [0.125, 0.5]), (0, 0.75, [0.25, 0.25])]
    {
        let filters = Filters { random_fen_skipping, random_skip_probability, ..Filters::NONE };
        for (is_single_pass, expected) in [true, false].into_iter().zip(expected) {
            let actual = measure_stream(&dataset, &filters, is_single_pass).1;
            assert!((actual - expected).abs() < 0.02, "{random_fen_skipping}: {actual} is not near {expected}");
        }
    }
}

#[test]
fn a_stream_that_was_saved_while_dropping_entries_goes_on_dropping_them() {
    let dataset = create_dataset(&vec![create_entry(0, 40, Outcome::Draw); 20_000]);
    let filters = Filters { random_fen_skipping: 3, ..Filters::NONE };
    let options = LoaderOptions { filters, ..unfiltered_options(1000) };
    let start_loader = |position| nnue_data::Loader::start(&dataset, &options, position, |_, _: &mut ()| {}).unwrap();
    let mut saved = serde_json::to_value(start_loader(None).position()).unwrap();
    saved["round"].as_object_mut().unwrap().remove("scales_shuffle_buffer").unwrap();
    let saved: nnue_data::DataPosition = serde_json::from_value(saved).unwrap();
    let transferred = saved.transfer_to(&dataset, 1).unwrap();
    for position in [&saved, &transferred] {
        let mut loader = start_loader(Some(position));
        loader.next_batch().unwrap();
        let kept_fraction = loader.filter_counts().kept() as f64 / loader.filter_counts().seen() as f64;
        assert!((kept_fraction - 0.25).abs() < 0.02, "{kept_fraction}");
    }
}

#[test]
fn files_that_skip_differently_keep_their_proportions() {
    let directory = tempfile::tempdir().unwrap();
    let paths = [(0, 1), (1, 5)].map(|(score, skipping)| {
        let path = directory.path().join(format!("{score}.binpack"));
        let entries = vec![create_entry(score, 40, Outcome::Draw); 5000];
        std::fs::write(&path, crate::support::encode_binpack(&entries)).unwrap();
        format!("{}:random-fen-skipping={skipping}", path.display())
    });
    let (shares, kept_fraction) = measure_stream(&nnue_data::Dataset::open(paths).unwrap(), &Filters::NONE, false);
    assert!((shares[0] - 0.75).abs() < 0.01 && (kept_fraction - 2.0 / 3.0).abs() < 0.01, "{shares:?}, {kept_fraction}");
}

#[test]
fn tree_samples_get_the_piece_counts_of_kept_game_positions() {
    let create_mix = |ply, start_count, endgame_count| {
        let starts = vec![create_entry(0, ply, Outcome::Draw); start_count];
        let entries = [starts, vec![create_endgame_entry(ply); endgame_count]].concat().repeat(5000);
        crate::support::encode_binpack(&entries)
    };
    let directory = tempfile::tempdir().unwrap();
    let paths = ["tree.binpack", "games.binpack"].map(|name| directory.path().join(name));
    std::fs::write(&paths[0], create_mix(nnue_data::TREE_SAMPLE_PLY, 7, 3)).unwrap();
    std::fs::write(&paths[1], create_mix(40, 1, 4)).unwrap();
    let dataset = nnue_data::Dataset::open(paths).unwrap();
    for (tree_pc_filter, endgame_fraction) in [(true, 0.8), (false, 0.3)] {
        let filters = Filters { tree_sample_accept: Some(0.2), tree_pc_filter, ..Filters::NONE };
        let options = LoaderOptions { filters, ..unfiltered_options(140_000) };
        let start = |position| nnue_data::Loader::start(&dataset, &options, position, crate::support::copy_entries);
        let mut loader = start(None).unwrap();
        // The first rounds follow the curve, since no game position has been kept yet.
        loader.next_batch().unwrap();
        let saved = serde_json::from_str(&serde_json::to_string(&loader.position()).unwrap()).unwrap();
        let batch = loader.next_batch().unwrap();
        assert!(batch == start(Some(&saved)).unwrap().next_batch().unwrap());
        let samples: Vec<_> = batch.iter().filter(|entry| entry.is_tree_sample()).collect();
        let endgame_count = samples.iter().filter(|entry| entry.position.piece_count() == 8).count();
        assert_fraction(samples.len() as u64, 140_000, 10.0 / 35.0);
        assert_fraction(endgame_count as u64, samples.len() as u64, endgame_fraction);
    }
}
