//! The losses of many runs.

use std::cmp::Ordering;

use super::curves::{Metric, Run, build_series, select_loss_scale};
use crate::draw::{Area, COLOR_COUNT, Chart, Figure, Line, Svg, WIDTH, draw_legend};

/// These limits keep the figure of hundreds of long runs to about a megabyte.
const MAX_COLORED_POINTS: usize = 400;
const MAX_GRAY_POINTS: usize = 80;

impl Figure {
    /// The training and validation losses of `runs`. If there are more runs than colors, those with the lowest final
    /// losses have the colors, and the others are gray.
    pub fn compare_runs(runs: &[Run]) -> Self {
        let mut colored_runs: Vec<_> = runs.iter().collect();
        let mut notes = vec!["Losses compare only at the same lambda and on the same data.".to_owned()];
        if runs.len() > COLOR_COUNT {
            colored_runs.sort_by(|a, b| compare_final_losses(a, b));
            notes.push(format!(
                "The {COLOR_COUNT} runs with the lowest final validation loss, or else training loss, are in color, \
                 and the other {} in gray.",
                runs.len() - COLOR_COUNT
            ));
        }
        let gray_runs = colored_runs.split_off(runs.len().min(COLOR_COUNT));
        let mut svg = Svg::new("Runs", "", &Vec::from_iter(notes.iter().map(String::as_str)));
        draw_legend(&mut svg, colored_runs.iter().map(|run| &*run.name));

        let mut panels: Vec<(&str, Metric)> = vec![("training loss", |epoch| Some(epoch.train_loss))];
        if runs.iter().flat_map(|run| &run.epochs).any(|epoch| epoch.val_loss.is_some()) {
            panels.push(("validation loss", |epoch| epoch.val_loss));
        }
        let (y, width, height) = (svg.bottom, (WIDTH - 24.0) / panels.len() as f64, 480.0);
        for (index, (name, metric)) in panels.into_iter().enumerate() {
            let gray = gray_runs.iter().map(|run| build_series(run, metric, 0, Line::Gray).thin(MAX_GRAY_POINTS));
            // The first run is drawn last, and so on top.
            let colored = colored_runs.iter().enumerate().rev();
            let colored =
                colored.map(|(color, run)| build_series(run, metric, color, Line::Solid).thin(MAX_COLORED_POINTS));
            let series: Vec<_> = gray.chain(colored).collect();
            let (title, y_scale) = select_loss_scale(name, &series);
            let chart = Chart { title: &title, x_label: "positions", y_scale, series };
            chart.draw(&mut svg, Area { x: 12.0 + width * index as f64, y, width, height });
        }
        svg.bottom = y + height;
        svg.finish("runs")
    }
}

/// Runs without a validation loss come last.
fn compare_final_losses(first: &Run, second: &Run) -> Ordering {
    let [first, second] = [first, second].map(|run| {
        let find_last = |metric: Metric| run.epochs.iter().rev().find_map(metric).unwrap_or(f64::INFINITY);
        [find_last(|epoch| epoch.val_loss), find_last(|epoch| Some(epoch.train_loss))]
    });
    first[0].total_cmp(&second[0]).then(first[1].total_cmp(&second[1]))
}
