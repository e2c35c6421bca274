//! The range and histogram of each tensor.

use std::fmt::{self, Display, Formatter};

use nnue_format::{AnyNetwork, Values};
use serde::Serialize;

use crate::histogram::Histogram;

/// Floats are counted as integers at this scale.
const FLOAT_SCALE: f64 = 1024.0;

#[derive(Serialize)]
pub(crate) struct TensorSummary {
    name: String,
    #[serde(rename = "type")]
    value_type: &'static str,
    shape: Vec<usize>,
    /// The number in the histogram that represents 1.0.
    scale: f64,
    #[serde(flatten)]
    histogram: Histogram,
}

/// The layer stacks are pooled, without their padding.
pub(crate) fn summarize(network: &AnyNetwork) -> Vec<TensorSummary> {
    let architecture = network.architecture();
    let summarize_tensor = |tensor| {
        let scale = architecture.scale(tensor);
        let (value_type, scale, histogram) = match network.values(tensor) {
            Values::I8(values) => ("i8", scale, Histogram::from_values(&values)),
            Values::I16(values) => ("i16", scale, Histogram::from_values(&values)),
            Values::I32(values) => ("i32", scale, Histogram::from_values(&values)),
            floats @ Values::F32(_) => {
                let floats = floats.to_floats(scale / FLOAT_SCALE).into_iter();
                let rounded: Vec<_> = floats.map(|value| value.round() as i32).collect();
                ("f32", FLOAT_SCALE, Histogram::from_values(&rounded))
            }
        };
        Some(TensorSummary {
            name: architecture.format_tensor_name(tensor),
            value_type,
            shape: architecture.to_spec().get_dimensions(tensor),
            scale,
            histogram: histogram?,
        })
    };
    architecture.parts().into_iter().filter_map(summarize_tensor).collect()
}

/// A line for each tensor: its minimum, histogram and maximum.
pub(crate) fn format_overview(summaries: &[TensorSummary]) -> String {
    let width = summaries.iter().map(|s| s.name.len()).max().unwrap_or(0);
    let line = |summary: &TensorSummary| {
        let (name, histogram) = (&summary.name, &summary.histogram);
        let (min, bars, max) = (histogram.min, histogram.format_sparkline(), histogram.max);
        match summary.value_type {
            "f32" => {
                let [min, max] = [min, max].map(|end| f64::from(end) / FLOAT_SCALE);
                format!("{name:<width$} {min:>8.3} {bars} {max:.3}\n")
            }
            _ => format!("{name:<width$} {min:>8} {bars} {max}\n"),
        }
    };
    summaries.iter().map(line).collect()
}

/// A heading, and a line for each bin.
impl Display for TensorSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { name, value_type, shape, scale, histogram } = self;
        let scale = (scale * 100.0).round() / 100.0;
        let shown = if *value_type == "f32" { "shown at " } else { "" };
        writeln!(
            f,
            "{name}: {value_type} {shape:?}, {shown}scale {scale}, from {} to {}",
            histogram.min, histogram.max
        )?;
        histogram.fmt(f)
    }
}
