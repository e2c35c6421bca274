//! The dense layers and the biases.

use nnue_format::spec::{DenseLayerSpec, LayerInputs, SkipConnection, StackKey};
use nnue_format::{NetworkSpec, Part};

use super::{SCALE_TOP, format_piece_counts};
use crate::draw::{Anchor, Area, Chart, ColorScale, Figure, HeatMap, Line, MARGIN, Scale, Series, Svg, WIDTH};
use crate::weights::Weights;

/// More inputs than this are continued underneath, so that each has a pixel.
const MAX_MAP_COLUMNS: usize = 1024;
/// The width reserved to the left of a map for its row labels.
const ROW_LABEL_WIDTH: f64 = 24.0;

/// A heat map with a heading and numbered columns.
struct Panel {
    heading: String,
    first_column: usize,
    columns: usize,
    heat_map: HeatMap,
}

impl Panel {
    /// Columns `first_column..` of a matrix, as many as fit.
    fn new(heading: String, matrix: &[f32], width: usize, first_column: usize) -> Self {
        let columns = MAX_MAP_COLUMNS.min(width - first_column);
        let values = matrix.chunks(width).flat_map(|row| &row[first_column..][..columns]);
        Self { heading, first_column, columns, heat_map: HeatMap::new(columns, values.copied().collect()) }
    }
}

/// Draws panels of one height, side by side as far as they fit.
fn draw_panels(svg: &mut Svg, panels: &[Panel], scale: ColorScale) {
    let (columns, rows) = (panels[0].columns, panels[0].heat_map.rows());
    let available_width = WIDTH - 2.0 * MARGIN;
    let column_count = [4, 2].into_iter().find(|&n| n <= panels.len() && n * columns <= 256).unwrap_or(1);
    let pitch = available_width / column_count as f64;
    let width = ((pitch - 2.0 * ROW_LABEL_WIDTH) / columns as f64).floor().clamp(1.0, 16.0);
    let cell = [width, width.max(if rows <= 16 { 4.0 } else { 3.0 })];
    // Labels go on every so many cells, a power of two.
    let label_interval = |cell: f64, distance: f64| ((distance / cell).ceil() as usize).next_power_of_two();
    for line in panels.chunks(column_count) {
        let top = svg.bottom + 16.0;
        for (index, panel) in line.iter().enumerate() {
            let x = MARGIN + ROW_LABEL_WIDTH + pitch * index as f64;
            let area = panel.heat_map.draw(svg, [x, top], cell, scale);
            svg.draw_frame(area);
            svg.draw_heading(x, top - 7.0, &panel.heading);
            for row in (0..rows).step_by(label_interval(cell[1], 16.0)) {
                let y = top + cell[1] * (row as f64 + 0.5) + 4.0;
                svg.draw_text(x - 5.0, y, Anchor::End, &row.to_string());
            }
            for column in (0..panel.columns).step_by(label_interval(cell[0], 40.0)) {
                let (x, label) = (x + cell[0] * (column as f64 + 0.5), panel.first_column + column);
                svg.draw_text(x, top + area.height + 14.0, Anchor::Middle, &label.to_string());
            }
            svg.bottom = top + area.height + 26.0;
        }
    }
}

/// The weights of one layer in every bucket.
pub(crate) fn draw_dense_layer(weights: &Weights<'_>, index: usize) -> Figure {
    let spec = weights.network.to_spec();
    let layer = &spec.layers[index];
    let values = weights.values(Part::LayerWeights(index)).to_vec();
    let bucket_name = |bucket| format!("bucket {bucket}, {}", describe_stack(&spec, bucket));
    let (rows, matrices): (_, Vec<(String, &[f32])>) = if layer.outputs == 1 {
        ("bucket", vec![(String::new(), &values)])
    } else {
        ("output", (0..).map(bucket_name).zip(values.chunks(layer.inputs * layer.outputs)).collect())
    };
    let mut panels = Vec::new();
    for (mut heading, matrix) in matrices {
        for first in (0..layer.inputs).step_by(MAX_MAP_COLUMNS) {
            panels.push(Panel::new(std::mem::take(&mut heading), matrix, layer.inputs, first));
        }
    }
    let title = format!("{} weights: {} inputs to {}", layer.name, layer.inputs, layer.outputs);
    let note = format!("One row for each {rows}, one column for each input. {}", describe_connectivity(&spec, index));
    let mut svg = Svg::new(&title, &weights.name, &[&note]);
    let scale = ColorScale::fit(panels.iter().map(|panel| &panel.heat_map));
    draw_panels(&mut svg, &panels, scale);
    scale.draw(&mut svg, SCALE_TOP, "weight");
    svg.finish(layer.name)
}

/// The value of each stack key in a stored stack.
fn describe_stack(spec: &NetworkSpec, stack: usize) -> String {
    let selector = &spec.stack_selector;
    let describe_key = |(index, key): (usize, &StackKey)| {
        let value = selector.get_key_value(selector.get_raw_index(stack), index);
        match key {
            StackKey::PieceCount(buckets) => format_piece_counts(|pieces| buckets.get_bucket(pieces) == value),
            _ => format!("{key} {value}"),
        }
    };
    selector.keys().iter().enumerate().map(describe_key).collect::<Vec<_>>().join(", ")
}

/// A note on the order of a layer's rows and columns, where it is not obvious.
fn describe_connectivity(spec: &NetworkSpec, layer: usize) -> String {
    if layer == 0 {
        let skip =
            if spec.output.skip == SkipConnection::Neuron { " The last output skips the later layers." } else { "" };
        return format!("The side to move's inputs come first.{skip}");
    }
    let (first, previous) = (&spec.layers[0], &spec.layers[layer - 1]);
    let sources: &[&DenseLayerSpec] = match spec.layers[layer].source {
        LayerInputs::Previous => &[previous],
        LayerInputs::Concatenated => &[first, previous],
        LayerInputs::ConcatenatedReversed => &[previous, first],
        LayerInputs::Sum => return format!("The inputs are {} plus {}.", previous.name, first.name),
    };
    let names: Vec<_> = sources
        .iter()
        .flat_map(|source| source.activation.iter().map(|branch| format!("{} {}", source.name, branch.function.name())))
        .collect();
    if names.len() > 1 { format!("The inputs are, in order: {}.", names.join(", ")) } else { String::new() }
}

/// The transformer's bias by neuron, then each layer's by bucket.
pub(crate) fn draw_biases(weights: &Weights<'_>) -> Figure {
    let mut svg = Svg::new("Biases", &weights.name, &[]);
    let bias = weights.values(Part::TransformerBias).to_vec();
    let points = (0..).zip(bias).map(|(neuron, bias)| [f64::from(neuron), bias.into()]).collect();
    let chart = Chart {
        title: "transformer (a neuron is active between 0 and 1)",
        x_label: "neuron",
        y_scale: Scale::Linear,
        series: vec![Series { color: 0, line: Line::None, points }],
    };
    let area = Area { x: 0.0, y: svg.bottom - 8.0, width: WIDTH - 8.0, height: 260.0 };
    chart.draw(&mut svg, area);
    svg.bottom += area.height;
    for (index, layer) in weights.network.to_spec().layers.iter().enumerate() {
        let values = weights.values(Part::LayerBias(index)).to_vec();
        let (layout, width) = match layer.outputs {
            1 => ("one column for each bucket", values.len()),
            outputs => ("one row for each bucket, one column for each output", outputs),
        };
        let panel = Panel::new(format!("{}: {layout}", layer.name), &values, width, 0);
        let (scale, top) = (ColorScale::fit([&panel.heat_map]), svg.bottom);
        scale.draw(&mut svg, top + 16.0, "bias");
        draw_panels(&mut svg, &[panel], scale);
        svg.bottom += 16.0;
    }
    svg.finish("biases")
}
