//! The figures themselves.

mod boards;
mod comparison;
mod curves;
mod histograms;
mod layers;

pub(crate) use boards::Boards;
pub(crate) use curves::draw_curves;
pub use curves::{Epoch, Run};
pub(crate) use histograms::draw_histograms;
pub(crate) use layers::{draw_biases, draw_dense_layer};

/// The y coordinate of a figure's color scale.
const SCALE_TOP: f64 = 22.0;

/// The piece counts that select a bucket, in words.
fn format_piece_counts(selects: impl Fn(usize) -> bool) -> String {
    let counts: Vec<usize> = (2..=32).filter(|&pieces| selects(pieces)).collect();
    match counts[..] {
        [] => "never used".to_owned(),
        [only] => format!("{only} pieces"),
        [first, .., last] => format!("{first}–{last} pieces"),
    }
}
