//! The histograms of several nets, overlaid.

use nnue_format::Part;

use crate::Distributions;
use crate::draw::{Area, Chart, Figure, Line, Scale, Series, Svg, WIDTH, draw_legend};

const COLUMN_COUNT: usize = 3;
const HEIGHT: f64 = 230.0;

pub(crate) fn draw_histograms(nets: &[Distributions]) -> Figure {
    let note = "Density on a logarithmic axis, so that rare outliers and peaks at a clip limit show.";
    let mut svg = Svg::new("Histograms", "", &[note]);
    draw_legend(&mut svg, nets.iter().map(|net| &*net.name));
    let mut names: Vec<&str> = Vec::new();
    for (name, _) in nets.iter().flat_map(|net| &net.tensors) {
        if !names.contains(&&**name) {
            names.push(name);
        }
    }
    for line in names.chunks(COLUMN_COUNT) {
        for (index, &name) in line.iter().enumerate() {
            let matching = nets.iter().enumerate().filter_map(|(color, net)| {
                let (_, distribution) = net.tensors.iter().find(|tensor| tensor.0 == name)?;
                Some((color, distribution))
            });
            let x_label = match (
                matching.clone().all(|(_, tensor)| tensor.rms == 0.0),
                matching.clone().all(|(_, tensor)| matches!(tensor.part, Part::Psqt(_))),
            ) {
                (true, _) => "every value is 0",
                (false, true) => "internal units",
                (false, false) => "",
            };
            let series =
                matching.map(|(color, tensor)| Series { color, line: Line::Filled, points: tensor.compute_outline() });
            let chart = Chart { title: name, x_label, y_scale: Scale::Log, series: series.collect() };
            let width = (WIDTH - 12.0) / COLUMN_COUNT as f64;
            let area = Area { x: width * index as f64, y: svg.bottom, width, height: HEIGHT };
            chart.draw(&mut svg, area);
        }
        svg.bottom += HEIGHT;
    }
    svg.finish("histograms")
}

#[cfg(test)]
mod tests {
    use nnue_format::Network;

    use super::*;
    use crate::Weights;

    #[test]
    fn psqt_values_have_their_unit() {
        let mut network = Network::zeroed("small,l1=8".parse().unwrap()).unwrap();
        network.tables_mut()[0].psqt_mut()[0] = 1600;
        network.bias_mut()[0] = 1;
        let figure = draw_histograms(&[Distributions::from_weights(&Weights::of("", &network.into()))]);
        assert_eq!(figure.svg().matches("internal units").count(), 1);
    }
}
