//! Line and dot charts.

use super::svg::truncate_start;
use super::{Anchor, Area, MARGIN, Svg, WIDTH, format_number};

pub(crate) const COLOR_COUNT: usize = 10;
const COLORS: [&str; COLOR_COUNT] =
    ["#1f6fb4", "#e0701a", "#2a9461", "#c8323c", "#8561c2", "#8a5a44", "#d664b0", "#6b7280", "#a3a31c", "#17a8c0"];
/// Padding for the labels to the left of, above and below the plot.
const PADDING: [f64; 3] = [56.0, 24.0, 44.0];
/// A line with more points than this is drawn without dots.
const MAX_DOTS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    Linear,
    /// Values that are not positive lie on the axis.
    Log,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Line {
    Solid,
    Dashed,
    Filled,
    /// Thin and light gray, whatever the color of its series.
    Gray,
    None,
}

pub(crate) struct Series {
    /// Its index in the [`draw_legend`].
    pub(crate) color: usize,
    pub(crate) line: Line,
    pub(crate) points: Vec<[f64; 2]>,
}

pub(crate) struct Chart<'a> {
    pub(crate) title: &'a str,
    pub(crate) x_label: &'a str,
    pub(crate) y_scale: Scale,
    pub(crate) series: Vec<Series>,
}

impl Chart<'_> {
    pub(crate) fn draw(&self, svg: &mut Svg, outer: Area) {
        let [left, top, bottom] = PADDING;
        let area = Area {
            x: outer.x + left,
            y: outer.y + top,
            width: outer.width - left - 12.0,
            height: outer.height - top - bottom,
        };
        let values = |axis: usize| self.series.iter().flat_map(|s| &s.points).map(move |p| p[axis]);
        let (x_axis, y_axis) = (Axis::fit(Scale::Linear, values(0)), Axis::fit(self.y_scale, values(1)));
        let (right, bottom_y) = (area.x + area.width, area.y + area.height);
        let to_x = |value| area.x + x_axis.to_fraction(value) * area.width;
        let to_y = |value| bottom_y - y_axis.to_fraction(value) * area.height;

        svg.draw_heading(area.x, area.y - 8.0, self.title);
        let mut grid = String::new();
        for tick in x_axis.compute_ticks(area.width / 70.0) {
            grid += &format!("M{:.1} {}V{bottom_y}", to_x(tick), area.y);
            svg.draw_text(to_x(tick), bottom_y + 15.0, Anchor::Middle, &format_number(tick, 6));
        }
        for tick in y_axis.compute_ticks(area.height / 32.0) {
            grid += &format!("M{} {:.1}H{right}", area.x, to_y(tick));
            svg.draw_text(area.x - 6.0, to_y(tick) + 4.0, Anchor::End, &format_number(tick, 6));
        }
        svg.push(format!(r##"<path d="{grid}" stroke="#ebebeb"/>"##));
        svg.draw_text(area.x + area.width / 2.0, bottom_y + 31.0, Anchor::Middle, self.x_label);
        svg.draw_frame(area);
        for series in &self.series {
            let format_point = |&[x, y]: &[f64; 2]| format!("{:.1},{:.1}", to_x(x), to_y(y));
            series.draw(svg, &series.points.iter().map(format_point).collect::<Vec<_>>());
        }
    }
}

impl Series {
    /// Keeps about `max_count` evenly spaced points, among them the first and the last.
    pub(crate) fn thin(mut self, max_count: usize) -> Self {
        let (len, mut indices) = (self.points.len(), 0_usize..);
        let stride = len.div_ceil(max_count);
        self.points.retain(|_| indices.next().is_some_and(|index| index.is_multiple_of(stride) || index + 1 == len));
        self
    }

    fn draw(&self, svg: &mut Svg, coordinates: &[String]) {
        let color = if self.line == Line::Gray { "#c9ccd1" } else { COLORS[self.color % COLOR_COUNT] };
        let style = match self.line {
            Line::Solid => Some(r#"fill="none" stroke-width="1.8""#.to_owned()),
            Line::Dashed => Some(r#"fill="none" stroke-width="1.8" stroke-dasharray="6 4""#.to_owned()),
            Line::Filled => Some(format!(r#"fill="{color}" fill-opacity="0.12" stroke-width="1.2""#)),
            Line::Gray => Some(r#"fill="none" stroke-width="0.8""#.to_owned()),
            Line::None => None,
        };
        if let Some(style) = style {
            let points = coordinates.join(" ");
            svg.push(format!(r#"<polyline points="{points}" stroke="{color}" stroke-linejoin="round" {style}/>"#));
        }
        let size = match self.line {
            Line::None => 3,
            Line::Gray if coordinates.len() == 1 => 3,
            Line::Solid | Line::Dashed if coordinates.len() <= MAX_DOTS => 5,
            _ => return,
        };
        let dots: String = coordinates.iter().map(|point| format!("M{point}h0")).collect();
        svg.push(format!(r#"<path d="{dots}" stroke="{color}" stroke-width="{size}" stroke-linecap="round"/>"#));
    }
}

/// Draws the color and name of each series, at `svg.bottom`.
pub(crate) fn draw_legend<'a>(svg: &mut Svg, names: impl Iterator<Item = &'a str>) {
    const CHARACTER_WIDTH: f64 = 6.6;
    let mut x = MARGIN;
    for (name, color) in names.zip(COLORS.iter().cycle()) {
        let name = truncate_start(name, 100);
        let width = 46.0 + CHARACTER_WIDTH * name.chars().count() as f64;
        if x > MARGIN && x + width > WIDTH {
            (x, svg.bottom) = (MARGIN, svg.bottom + 18.0);
        }
        let y = svg.bottom;
        svg.push(format!(r#"<path d="M{x:.1} {y}h20" stroke="{color}" stroke-width="5"/>"#));
        svg.draw_text(x + 26.0, y + 4.0, Anchor::Start, &name);
        x += width;
    }
    svg.bottom += 18.0;
}

/// The ends of a logarithmic axis are exponents of ten.
struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
}

impl Axis {
    fn fit(scale: Scale, values: impl Iterator<Item = f64> + Clone) -> Self {
        // A single count must be distinguishable from the zeros that lie on a logarithmic axis.
        let has_zeros = scale == Scale::Log && values.clone().any(|value| value <= 0.0);
        let (low, high) = values
            .map(|value| if scale == Scale::Log { value.log10() } else { value })
            .filter(|value| value.is_finite())
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or_default();
        let margin = match (high - low > 1e-6 * high.abs(), high == 0.0) {
            (true, _) => 0.05 * (high - low),
            (false, false) => 0.1 * high.abs(),
            (false, true) => 1.0,
        };
        Self { scale, low: low - margin - if has_zeros { 0.4 } else { 0.0 }, high: high + margin }
    }

    /// How far along the axis a value lies, from 0 to 1.
    fn to_fraction(&self, value: f64) -> f64 {
        let value = if self.scale == Scale::Log { value.max(0.0).log10() } else { value };
        ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    /// About `max_count` round values, or fewer.
    fn compute_ticks(&self, max_count: f64) -> Vec<f64> {
        let (low, high, power) = (self.low, self.high, |exponent: f64| 10f64.powf(exponent));
        match self.scale {
            Scale::Linear => list_multiples(low, high, round_step((high - low) / max_count)),
            Scale::Log if high - low < 1.0 => {
                let (low, high) = (power(low), power(high));
                list_multiples(low, high, round_step((high - low) / max_count.min(5.0)))
            }
            Scale::Log if 3.0 * (high - low) < max_count => {
                let decades = list_multiples(low.floor(), high, 1.0).into_iter();
                let ticks = decades.flat_map(|exponent| [1.0, 2.0, 5.0].map(|m| m * power(exponent)));
                ticks.filter(|tick| (low..=high).contains(&tick.log10())).collect()
            }
            Scale::Log => list_multiples(low, high, ((high - low) / max_count).ceil()).into_iter().map(power).collect(),
        }
    }
}

/// The smallest of 1, 2 or 5 times a power of ten that is at least `min_step`.
fn round_step(min_step: f64) -> f64 {
    let power = 10f64.powf(min_step.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|multiple| multiple * power);
    steps.find(|&step| step >= min_step).unwrap_or(10.0 * power)
}

fn list_multiples(low: f64, high: f64, step: f64) -> Vec<f64> {
    let indices = (low / step).ceil() as i64..=(high / step).floor() as i64;
    // The bound matters only if the range overflows.
    indices.take(50).map(|index| index as f64 * step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_for_any_range() {
        let compute_ticks = |scale, values: &[f64]| {
            let ticks = Axis::fit(scale, values.iter().copied()).compute_ticks(6.0);
            ticks.iter().map(|&tick| format_number(tick, 6)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(compute_ticks(Scale::Linear, &[-0.31, 0.52]), "-0.2 0 0.2 0.4");
        assert_eq!(compute_ticks(Scale::Linear, &[5e6]), "4.6M 4.8M 5M 5.2M 5.4M");
        assert_eq!(compute_ticks(Scale::Linear, &[]), "-1 -0.5 0 0.5 1");
        assert_eq!(compute_ticks(Scale::Log, &[0.0, 1e-6, 30.0]), "1e-6 0.0001 0.01 1");
        assert_eq!(compute_ticks(Scale::Log, &[0.004, 0.06]), "0.005 0.01 0.02 0.05");
    }
}
