//! Training curves.

use crate::draw::{Area, Chart, Figure, Line, Scale, Series, Svg, WIDTH, draw_legend};

/// A loss that spans more than this factor gets a logarithmic axis.
const MAX_LINEAR_RATIO: f64 = 4.0;

/// The metrics of one epoch.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    /// Positions trained on so far.
    pub positions: u64,
    /// The mean training loss.
    pub train_loss: f64,
    /// The validation loss, if there was one.
    pub val_loss: Option<f64>,
    /// The learning rate.
    pub lr: f64,
    /// The fraction of the score in the targets.
    pub lambda: f64,
    /// The training throughput.
    pub positions_per_second: f64,
}

/// A training run.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its name in the legend.
    pub name: String,
    /// Its epochs, in order.
    pub epochs: Vec<Epoch>,
}

pub(super) type Metric = fn(&Epoch) -> Option<f64>;

pub(super) fn build_series(run: &Run, metric: Metric, color: usize, line: Line) -> Series {
    let point = |epoch: &Epoch| Some([epoch.positions as f64, metric(epoch).filter(|y| y.is_finite())?]);
    Series { color, line, points: run.epochs.iter().filter_map(point).collect() }
}

fn build_chart<'a>(title: &'a str, runs: &[Run], metrics: &[(Metric, Line)]) -> Chart<'a> {
    let mut series = Vec::new();
    for (color, run) in runs.iter().enumerate() {
        series.extend(metrics.iter().map(|&(metric, line)| build_series(run, metric, color, line)));
    }
    Chart { title, x_label: "positions", y_scale: Scale::Linear, series }
}

/// The title and the scale for a chart of the losses in `series`, which are called `name`.
pub(super) fn select_loss_scale(name: &str, series: &[Series]) -> (String, Scale) {
    let losses = series.iter().flat_map(|series| &series.points).map(|point| point[1]);
    let (min_loss, max_loss) = (losses.clone().fold(f64::MAX, f64::min), losses.fold(0.0, f64::max));
    match min_loss > 0.0 && max_loss > MAX_LINEAR_RATIO * min_loss {
        true => (format!("{name} (logarithmic)"), Scale::Log),
        false => (name.to_owned(), Scale::Linear),
    }
}

pub(crate) fn draw_curves(runs: &[Run]) -> Figure {
    let note = "Solid lines are the training loss, dashed ones the validation loss. Losses compare only at the same lambda and on the same data.";
    let mut svg = Svg::new("Training", "", &[note]);
    draw_legend(&mut svg, runs.iter().map(|run| &*run.name));

    let mut loss = build_chart("loss", runs, &[(|e| Some(e.train_loss), Line::Solid), (|e| e.val_loss, Line::Dashed)]);
    let (title, y_scale) = select_loss_scale(loss.title, &loss.series);
    (loss.title, loss.y_scale) = (&title, y_scale);
    let area = Area { x: 12.0, y: svg.bottom, width: WIDTH - 24.0, height: 420.0 };
    loss.draw(&mut svg, area);

    let others: [(&str, Metric); 3] = [
        ("learning rate", |epoch| Some(epoch.lr)),
        ("lambda", |epoch| Some(epoch.lambda)),
        ("positions per second", |epoch| Some(epoch.positions_per_second)),
    ];
    let (y, width, height) = (area.y + area.height, area.width / others.len() as f64, 220.0);
    for (index, (title, metric)) in others.into_iter().enumerate() {
        let x = area.x + width * index as f64;
        build_chart(title, runs, &[(metric, Line::Solid)]).draw(&mut svg, Area { x, y, width, height });
    }
    svg.bottom = y + height;
    svg.finish("loss")
}
