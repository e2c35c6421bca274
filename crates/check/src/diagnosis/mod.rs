//! Naming the mistake that makes an engine's evaluations differ.
//!
//! Each file tests one kind of hypothesis: it evaluates the net as an engine with that mistake would.

mod buckets;
mod experiment;
mod output;
mod perspectives;
mod piece_indices;
mod transposition;

use std::path::Path;

use nnue_features::select_stack;

use crate::releases::find_matching_architecture;
use crate::{CheckedNet, Comparison, ComparisonResult};
use experiment::{Experiment, MIN_POSITIONS};

/// The likely cause of the mismatches in `result`, if they show one. `file` is the net as the engine was given it.
///
/// The text starts with the kind of mistake, such as `wrong flip`, `wrong king map`, `wrong bucket`,
/// `wrong perspective order`, `wrong transposition` or `wrong scale`.
pub fn diagnose(
    net: &CheckedNet<'_>,
    file: &Path,
    comparison: &Comparison<'_>,
    result: &ComparisonResult,
) -> Option<String> {
    let experiment = Experiment { net, comparison, result };
    // The fitted hypotheses come last, as they cost the most and can imitate the others.
    let tests = [
        output::diagnose_sign,
        output::diagnose_scale,
        perspectives::diagnose_order,
        piece_indices::diagnose_formula,
        perspectives::diagnose_missing_block,
        transposition::diagnose_order,
        buckets::diagnose_stack,
        buckets::diagnose_king_map,
        describe_partial_mismatch,
    ];
    find_matching_architecture(net.network, file, comparison).or_else(|| {
        let has_enough_positions = result.pairs.len() >= MIN_POSITIONS;
        tests.into_iter().filter(|_| has_enough_positions).find_map(|test| test(&experiment))
    })
}

/// Half of the positions agree, too many for chance, so the net is loaded.
fn describe_partial_mismatch(&Experiment { net, comparison, result }: &Experiment<'_>) -> Option<String> {
    let mismatch_count = result.mismatch_count();
    let mut mismatches_by_bucket = vec![0; net.spec.stack_selector.stack_count()];
    for pair in result.mismatches() {
        mismatches_by_bucket[select_stack(&net.spec, &comparison.positions()[pair.index])] += 1;
    }
    (2 * mismatch_count <= result.pairs.len()).then(|| {
        format!(
            "the engine plays this net, but differs on {mismatch_count} of the positions, by bucket \
             {mismatches_by_bucket:?}. If they are in a few buckets, it chooses buckets by another rule; if not, it \
             rounds differently (--tolerance allows for that), or a sum overflows (see `nnue-cli inspect`)"
        )
    })
}
