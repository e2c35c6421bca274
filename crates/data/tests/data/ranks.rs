use nnue_data::{DataPosition, Dataset, Entry, FilterCounts, Loader, LoaderOptions};
use nnue_ranks::Ranks;

use crate::support::{copy_entries, encode_binpack, generate_varied_games, unfiltered_options};

type Step = Result<(Vec<Entry>, DataPosition, FilterCounts), String>;

/// One rank's steps, up to the first that fails.
fn collect_steps(
    ranks: &Ranks,
    (dataset, options): (&Dataset, &LoaderOptions),
    from: Option<&DataPosition>,
    count: usize,
) -> Vec<Step> {
    let mut loader = Loader::start_distributed(ranks, dataset, options, from, copy_entries).unwrap();
    let mut steps = Vec::new();
    while steps.len() < count && steps.last().is_none_or(Step::is_ok) {
        let batch = loader.next_batch().cloned();
        let step = batch.map(|batch| (batch, loader.position(), loader.filter_counts()));
        steps.push(step.map_err(|error| error.to_string()));
    }
    steps
}

/// Returns the steps of a single loader.
fn assert_shards_match_single_loader(
    counts: &[usize],
    data: (&Dataset, &LoaderOptions),
    from: Option<&DataPosition>,
    length: usize,
) -> Vec<Step> {
    let reference = collect_steps(&Ranks::single_process(), data, from, length);
    for &count in counts {
        Ranks::on_threads(count, |ranks| {
            let expected = reference.iter().cloned().map(|step| {
                let (batch, position, counts) = step?;
                Ok((batch[ranks.get_local_shard(batch.len())].to_vec(), position, counts))
            });
            let actual = collect_steps(&ranks, data, from, length);
            assert!(expected.eq(actual), "rank {} of {count}", ranks.rank());
        });
    }
    reference
}

#[test]
fn shards_of_any_world_size_match_single_loader_batches() {
    let games = encode_binpack(&generate_varied_games(200));
    // A round has several tasks, and the batches span several rounds.
    let large = Dataset::from_bytes("large.binpack", games.repeat(9)).unwrap();
    let options = LoaderOptions { batch_size: 1003, ..LoaderOptions::default() };
    let reference = assert_shards_match_single_loader(&[2, 5], (&large, &options), None, 40);
    let [middle, last] = [7, 39].map(|step| reference[step].as_ref().unwrap());
    assert!(last.2.seen() > 2 * middle.2.seen() - 1, "{}", last.2);
    assert_shards_match_single_loader(&[3], (&large, &options), Some(&middle.1), 20);

    // Fewer tasks than ranks, and batches that are longer than a shuffle buffer.
    let small = Dataset::from_bytes("small.binpack", games).unwrap();
    assert_shards_match_single_loader(&[3], (&small, &unfiltered_options(70_001)), None, 3);
}

#[test]
fn damage_reaches_all_ranks_at_the_same_batch() {
    let games = encode_binpack(&generate_varied_games(200));
    let mut bytes = games.repeat(40);
    let end = 39 * games.len();
    bytes[end - games.len() + 8..end].fill(0xFF);
    let dataset = Dataset::from_bytes("damaged.binpack", bytes).unwrap();
    let start = DataPosition::start_in_file_order(&dataset).unwrap();
    let reference =
        assert_shards_match_single_loader(&[2, 3], (&dataset, &unfiltered_options(100_000)), Some(&start), 99);
    let message = reference.last().unwrap().as_ref().unwrap_err();
    assert!(reference.len() > 1 && message.starts_with("damaged.binpack, offset"));
}

#[test]
fn batch_size_below_world_size_is_rejected() {
    let dataset = Dataset::from_bytes("games.binpack", encode_binpack(&generate_varied_games(1))).unwrap();
    Ranks::on_threads(3, |ranks| {
        let error = Loader::start_distributed(&ranks, &dataset, &unfiltered_options(2), None, copy_entries).err();
        let expected = "batch-size is 2, expected at least the number of ranks";
        assert_eq!(error.unwrap().to_string(), expected);
    });
}
