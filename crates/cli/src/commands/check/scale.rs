//! The report of the scale test on the built-in sample.

use anyhow::Result;
use nnue_check::{CheckedNet, ScaleTest};
use nnue_data::{NO_SCORE, binpack};
use serde_json::json;

use super::report::Report;
use crate::commands::train::SAMPLE;

const POSITION_COUNT: usize = 2000;
/// The step between sampled entries, so that they come from many games.
const STRIDE: usize = 41;

/// Returns a cause if the net seems to be quantized at another scale than its engine's.
pub(super) fn check_scale(net: &CheckedNet<'_>, report: &mut Report) -> Result<Option<String>> {
    let (mut positions, mut scores) = (Vec::new(), Vec::new());
    for entry in binpack::Reader::new("the built-in sample", SAMPLE).step_by(STRIDE) {
        let entry = entry?;
        if entry.score != NO_SCORE && !entry.is_capture() && !entry.position.in_check() {
            positions.push(entry.position);
            scores.push(entry.score.into());
        }
        if positions.len() == POSITION_COUNT {
            break;
        }
    }
    let test = ScaleTest::run(net, &positions, &scores);
    let ([scale, other_scale], [original, rescaled]) =
        (test.scales, test.explained_variances.map(|fraction| 100.0 * fraction));
    report.set_key("scale", json!({"scales": test.scales, "explained_variances": test.explained_variances}));
    report.print_field(
        "scale",
        format_args!(
            "the net explains {original:.1}% of the built-in sample's scores; \
             taken as quantized at {other_scale} instead of {scale}, {rescaled:.1}%"
        ),
    );
    Ok(test.is_wrong_scale.then(|| {
        format!(
            "wrong scale: the transformer seems to be quantized at {other_scale}, and the engine takes it at {scale}. \
             Export it again with `nnue-cli serialize`; --source CHECKPOINT settles any doubt"
        )
    }))
}
