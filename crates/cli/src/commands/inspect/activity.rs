//! Activation statistics on real positions.

use std::path::Path;

use anyhow::Context;
use nnue_data::OpenOptions;
use nnue_eval::{AccumulatorStack, ActivationStatistics, ActivationSummary, Evaluator, Position};
use nnue_features::CustomFeatureSets;
use nnue_format::AnyNetwork;

use crate::fens;
use crate::progress::Progress;

pub(super) fn measure_activations(
    network: AnyNetwork,
    data: &Path,
    max_positions: usize,
) -> anyhow::Result<ActivationSummary> {
    let evaluator = Evaluator::from_any(network, &CustomFeatureSets::default())?;
    let mut statistics = ActivationStatistics::new(evaluator.spec().clone());
    let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
    let progress = Progress::new("evaluating", "positions", None);
    // A .txt may hold bare FENs or bullet's text, and the FEN reader takes both.
    let is_list = data == "-" || data.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"));
    let dataset = (!is_list).then(|| fens::open_dataset(data, OpenOptions::default())).transpose()?;
    fens::for_each_position(data, dataset, max_positions, |position, _| {
        stack.reset(&position);
        stack.evaluate();
        statistics.add(&stack);
        progress.advance(1);
        Ok(())
    })?;
    statistics.summarize().with_context(|| format!("{}: expected positions, found none", data.display()))
}
