//! Comparing a net with the float weights that it was exported from.

use std::path::Path;

use anyhow::{Context, Result};
use nnue_check::{CheckedNet, compute_transformer_norm};
use nnue_features::Position;
use nnue_model::{Model, Source};
use nnue_sparse_kernels::{Backend, Batch, Buffer, Cpu, Precision};
use nnue_train::Recipe;
use serde_json::json;

use super::report::Report;
use crate::nets;

const BATCH_SIZE: usize = 4096;

/// Prints the quantization error, and returns a cause if it far exceeds that of a fresh export.
pub(super) fn check_quantization_error(
    path: &Path,
    net: &CheckedNet<'_>,
    positions: &[Position],
    report: &mut Report,
) -> Result<Option<String>> {
    let (model, source) = Recipe::default().stages[0].open_float_weights(path)?;
    let floats = evaluate_floats(&model, &*source, positions)?;
    let export = model.export(&*source).with_context(|| path.display().to_string())?;
    let exported = CheckedNet::new(&export.network)?;
    let compute_errors = |net: &CheckedNet<'_>| -> Vec<f64> {
        let pairs = net.evaluate_all(positions).into_iter().zip(&floats);
        pairs.map(|(integer, float)| (f64::from(integer.value) - float).abs()).collect()
    };
    let mean = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>() / values.len() as f64;
    let errors = compute_errors(net);
    let (mean_error, max_error, mean_evaluation) =
        (mean(&errors), errors.iter().copied().fold(0.0, f64::max), mean(&floats));
    report.set_key(
        "quantization",
        json!({
            "mean_error": mean_error,
            "max_error": max_error,
            "mean_evaluation": mean_evaluation,
            "clamped": nets::describe_clamped(&export.clamped),
        }),
    );
    report.print_field(
        "quantizing",
        format_args!(
            "changes an evaluation by {:.1} internal units on average and {:.0} at most; the mean evaluation is ±{:.0}",
            mean_error, max_error, mean_evaluation
        ),
    );

    report.print_field("clamped", nets::format_clamped(&export.clamped));
    let baseline_error = mean(&compute_errors(&exported));
    if mean_error <= 2.0 * baseline_error + 1.0 {
        return Ok(None);
    }
    let (path, scale) = (path.display(), net.spec().transformer.max);
    let ratio = compute_transformer_norm(net) / compute_transformer_norm(&exported);
    let cause = if (1.9..2.1).contains(&ratio.max(ratio.recip())) {
        format!(
            "wrong scale: the transformer is quantized at about {:.0}, and the engine takes it at {scale}",
            ratio * f64::from(scale)
        )
    } else {
        format!("the net is not an export of {path}")
    };
    Ok(Some(format!(
        "{cause}. It is off by {mean_error:.1} units on average, and one from `nnue-cli serialize {path}` by {baseline_error:.1}"
    )))
}

/// The forward pass without any rounding, in internal units.
fn evaluate_floats(model: &Model, source: &dyn Source, positions: &[Position]) -> Result<Vec<f64>> {
    let topology = model.topology(Precision::FLOAT);
    let mut backend = Cpu::new(topology.clone(), 0)?;
    model.load(source, &mut backend, &[Buffer::Weights])?;
    let (mut values, mut batcher) = (Vec::new(), model.batcher());
    for positions in positions.chunks(BATCH_SIZE) {
        let mut batch = Batch::default();
        positions.iter().for_each(|position| batcher.push(&mut batch, position, 0.0, 0.5));
        let outputs = backend.evaluate(&batch, Buffer::Weights)?;
        values.extend(outputs.iter().map(|output| f64::from(output.score(&topology))));
    }
    Ok(values)
}
