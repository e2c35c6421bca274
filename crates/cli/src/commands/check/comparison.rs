//! The report of a comparison with the engine.

use anyhow::{Result, ensure};
use nnue_check::{Comparison, ComparisonResult, ValuePair};
use nnue_uci::EvalUnits;
use serde_json::json;

use super::report::Report;

const MAX_EXAMPLES: usize = 3;

pub(super) fn report_comparison(
    comparison: &Comparison<'_>,
    result: &ComparisonResult,
    report: &mut Report,
) -> Result<()> {
    let (total, mismatch_count) = (result.pairs.len(), result.mismatch_count());
    ensure!(total > 0, "the small net decides none of the positions; give some with one side a rook ahead");
    let (units, decimals) = (comparison.units(), usize::from(comparison.units().decimal_count()));
    let precision = match (&result.scaling, comparison.tolerance()) {
        (Some(scaling), _) if 2 * mismatch_count <= total => format!("within 1% after the fitted scaling, {scaling}"),
        (Some(_), _) => "with the best scaling that could be fitted".to_owned(),
        (None, 0) if units.is_exact() => "exactly, in internal units".to_owned(),
        (None, tolerance) if units.is_exact() => format!("within {tolerance}, in internal units"),
        _ if matches!(units, EvalUnits::Matched { .. }) => format!("to the printed {:.decimals$}", units.step()),
        _ => "to the printed 0.01 pawns".to_owned(),
    };
    report.print_field("evaluations", format_args!("{} of {total} agree {precision}", total - mismatch_count));
    if comparison.uses_small_net() {
        report.print_field("", "the engine's final evaluation, where its small net decides it");
    }
    if let Some(release) = comparison.guessed_release() {
        report.print_field(
            "",
            format_args!("the engine is no known release; the pawn value of Stockfish {release} fits best"),
        );
    }
    let mut mismatches: Vec<&ValuePair> = result.mismatches().collect();
    let absolute_error = |pair: &ValuePair| (pair.expected - pair.actual).abs();
    mismatches.sort_by(|a, b| absolute_error(b).total_cmp(&absolute_error(a)));
    if mismatch_count > 0 {
        let mean = mismatches.iter().map(|pair| absolute_error(pair)).sum::<f64>() / mismatch_count as f64;
        report.print_field("", format_args!("the others differ by {mean:.decimals$} on average, and most here:"));
    }
    let mut examples = Vec::new();
    for ValuePair { index, expected, actual, .. } in mismatches.into_iter().take(MAX_EXAMPLES) {
        let position = comparison.positions()[*index];
        report.print_field("", format_args!("ours {expected:+.decimals$}, engine {actual:+.decimals$}: {position}"));
        examples.push(json!({"fen": position.to_string(), "expected": expected, "actual": actual}));
    }
    report.set_key(
        "evaluations",
        json!({"compared": total, "mismatches": mismatch_count, "precision": precision, "worst": examples}),
    );
    Ok(())
}
