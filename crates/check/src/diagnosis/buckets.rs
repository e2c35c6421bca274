//! Mistakes in a table of buckets, found by fitting the engine's table one entry at a time.

use std::collections::{BTreeMap, BTreeSet};

use nnue_eval::{NetInputs, Position};
use nnue_features::{Color, Square, select_stack};
use rayon::prelude::*;

use super::experiment::{Experiment, select_best};
use super::piece_indices::{PieceBlock, VERTICAL};

const SAMPLES_PER_ENTRY: usize = 6;
/// One position can match by chance.
const MIN_VOTES: usize = 2;
const MAX_LISTED_ENTRIES: usize = 8;

pub(super) fn diagnose_stack(experiment: &Experiment<'_>) -> Option<String> {
    let spec = &experiment.net.spec;
    let get_key = |position: &Position| (position.piece_count(), select_stack(spec, position));
    let set_stack = |inputs: &mut NetInputs, stack| {
        // An engine with as many PSQT buckets as stacks has one rule for both.
        if spec.psqt_buckets() == spec.stack_selector.stack_count() && inputs.psqt_bucket == inputs.stack {
            inputs.psqt_bucket = stack;
        }
        inputs.stack = stack;
    };
    let stack_count = spec.stack_selector.stack_count();
    let entries = fit_entries(
        experiment,
        |position| [get_key(position)],
        stack_count,
        |_, stack, _, inputs| set_stack(inputs, stack),
    );
    let list = format_entries(
        entries
            .iter()
            .map(|((pieces, expected), actual)| format!("{actual} instead of {expected} with {pieces} pieces")),
    )?;
    let description = format!("wrong bucket: the engine takes the output bucket {list}");
    select_best([experiment.test_inputs(&description, |position, inputs| {
        if let Some(&stack) = entries.get(&get_key(position)) {
            set_stack(inputs, stack);
        }
    })])
}

pub(super) fn diagnose_king_map(experiment: &Experiment<'_>) -> Option<String> {
    let correct = PieceBlock::find(experiment)?;
    let white_first_rows = correct.tables.first_rows[Color::White as usize];
    let first_row_by_bucket = Vec::from_iter(BTreeSet::from(white_first_rows));
    let set_bucket = |block: &mut PieceBlock, square: Square, bucket: usize| {
        for (first_rows, flip) in block.tables.first_rows.iter_mut().zip([0, VERTICAL]) {
            first_rows[square as usize ^ flip] = first_row_by_bucket[bucket];
        }
    };
    let list_kings = |position: &Position| Color::ALL.map(|color| position.king(color).relative_to(color));
    let entries = fit_entries(experiment, list_kings, first_row_by_bucket.len(), |square, bucket, position, inputs| {
        let mut block = correct.clone();
        set_bucket(&mut block, square, bucket);
        block.replace_rows(position, inputs);
    });
    let list = format_entries(entries.iter().map(|(&square, actual)| {
        let expected = first_row_by_bucket.partition_point(|&row| row < white_first_rows[square as usize]);
        format!("{actual} instead of {expected} on {square}")
    }))?;
    let mut block = correct.clone();
    entries.iter().for_each(|(&square, &bucket)| set_bucket(&mut block, square, bucket));
    let description =
        format!("wrong king map: with the own side at the bottom, the engine takes the king bucket {list}");
    select_best([experiment.test_inputs(&description, |position, inputs| block.replace_rows(position, inputs))])
}

/// For each key, the bucket with which most of the key's positions agree, unless the correct one does as well.
///
/// `list_keys` gives the entries that a position reads, and `set_entry` changes its inputs as one entry would.
fn fit_entries<Key: Copy + Ord + Send + Sync, const KEYS: usize>(
    experiment: &Experiment<'_>,
    list_keys: impl Fn(&Position) -> [Key; KEYS],
    bucket_count: usize,
    set_entry: impl Fn(Key, usize, &Position, &mut NetInputs) + Sync,
) -> BTreeMap<Key, usize> {
    let Experiment { comparison, result, .. } = *experiment;
    let mut samples_by_key: BTreeMap<Key, Vec<_>> = BTreeMap::new();
    for pair in &result.pairs {
        for key in list_keys(&comparison.positions()[pair.index]) {
            let samples = samples_by_key.entry(key).or_default();
            if samples.len() < SAMPLES_PER_ENTRY && samples.last() != Some(&(pair.index, pair.agrees)) {
                samples.push((pair.index, pair.agrees));
            }
        }
    }
    let fit_entry = |(key, samples): (Key, Vec<(usize, bool)>)| {
        let min_votes = MIN_VOTES.max(1 + samples.iter().filter(|(_, agrees)| *agrees).count());
        let count_votes = |bucket| {
            let agrees = |&&(index, _): &&(usize, bool)| {
                let position = &comparison.positions()[index];
                let evaluation =
                    experiment.evaluate_changed(position, |inputs| set_entry(key, bucket, position, inputs));
                comparison.compare_position(index, &evaluation, result.scaling.as_ref()).is_some_and(|pair| pair.agrees)
            };
            (samples.iter().filter(agrees).count(), bucket)
        };
        let (votes, bucket) = (0..bucket_count).filter(|_| min_votes <= samples.len()).map(count_votes).max()?;
        (votes >= min_votes).then_some((key, bucket))
    };
    samples_by_key.into_par_iter().filter_map(fit_entry).collect()
}

/// `None` without `entries`.
fn format_entries(entries: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let count = entries.len();
    let list = entries.take(MAX_LISTED_ENTRIES).collect::<Vec<_>>().join(", ");
    match count.saturating_sub(MAX_LISTED_ENTRIES) {
        0 => (count > 0).then_some(list),
        unlisted_count => Some(format!("{list}, and differs in {unlisted_count} more cases")),
    }
}
