//! Heat maps and their colors.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Anchor, Area, MARGIN, Svg, WIDTH, format_number};

/// Shades on each side of zero. More would be hard to tell apart, and would compress worse.
const SHADES: u8 = 24;
/// From the most negative to the most positive. Blue and red suit color-blind readers.
const COLORS: [[f32; 3]; 7] = [
    [12.0, 54.0, 120.0],
    [48.0, 126.0, 190.0],
    [152.0, 198.0, 226.0],
    [243.0, 241.0, 238.0],
    [247.0, 176.0, 136.0],
    [214.0, 80.0, 58.0],
    [124.0, 8.0, 30.0],
];
/// Palette entry 0 is transparent.
const ZERO_INDEX: u8 = 1 + SHADES;
/// The quantile of the magnitudes that sets the scale's limit, so that outliers do not reduce the contrast.
const SCALE_QUANTILE: f64 = 0.995;

/// A grid of values, top row first. NaN is transparent.
pub(crate) struct HeatMap {
    columns: usize,
    values: Vec<f32>,
}

impl HeatMap {
    pub(crate) fn new(columns: usize, values: Vec<f32>) -> Self {
        Self { columns, values }
    }

    pub(crate) fn blank(columns: usize, rows: usize) -> Self {
        Self::new(columns, vec![f32::NAN; columns * rows])
    }

    pub(crate) fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// Copies `squares`, ordered from a1 to h8, so that a8 is at `column` and `row`.
    pub(crate) fn set_board(&mut self, column: usize, row: usize, squares: &[f32; 64]) {
        for (row, rank) in (row..).zip(squares.rchunks(8)) {
            self.values[row * self.columns + column..][..8].copy_from_slice(rank);
        }
    }

    /// Draws cells of the given width and height from a corner, and returns the area they fill.
    pub(crate) fn draw(&self, svg: &mut Svg, [x, y]: [f64; 2], cell: [f64; 2], scale: ColorScale) -> Area {
        let (width, height) = (self.columns as f64 * cell[0], self.rows() as f64 * cell[1]);
        let png = self.encode_png(scale).expect("the image is not empty and is written to memory");
        // The attribute is for editors and converters, the style for browsers.
        svg.push(format!(
            r#"<image x="{x}" y="{y}" width="{width}" height="{height}" preserveAspectRatio="none" image-rendering="optimizeSpeed" style="image-rendering:pixelated" href="data:image/png;base64,{}"/>"#,
            BASE64_STANDARD.encode(png)
        ));
        Area { x, y, width, height }
    }

    fn encode_png(&self, scale: ColorScale) -> Result<Vec<u8>, png::EncodingError> {
        let pixels: Vec<u8> = self.values.iter().map(|&value| scale.get_palette_index(value)).collect();
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.columns as u32, self.rows() as u32);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(build_palette());
        encoder.set_trns(vec![0]);
        encoder.set_deflate_compression(png::DeflateCompression::Level(3));
        encoder.set_filter(png::Filter::NoFilter);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(bytes)
    }
}

fn build_palette() -> Vec<u8> {
    let shade = |index: u8| {
        let position = f32::from(index) / f32::from(2 * SHADES) * (COLORS.len() - 1) as f32;
        let below = (position as usize).min(COLORS.len() - 2);
        let (from, to, fraction) = (COLORS[below], COLORS[below + 1], position - below as f32);
        [0, 1, 2].map(|channel| (from[channel] + fraction * (to[channel] - from[channel])) as u8)
    };
    [255; 3].into_iter().chain((0..=2 * SHADES).flat_map(shade)).collect()
}

/// Colors from `-limit` to `limit`; values beyond take the last color.
#[derive(Clone, Copy)]
pub(crate) struct ColorScale {
    pub(crate) limit: f32,
}

impl ColorScale {
    pub(crate) fn fit<'a>(maps: impl IntoIterator<Item = &'a HeatMap>) -> Self {
        let values = maps.into_iter().flat_map(|map| &map.values);
        let mut magnitudes: Vec<f32> = values.map(|value| value.abs()).filter(|&magnitude| magnitude > 0.0).collect();
        if magnitudes.is_empty() {
            return Self { limit: 0.0 };
        }
        let rank = (magnitudes.len() as f64 * SCALE_QUANTILE) as usize;
        Self { limit: *magnitudes.select_nth_unstable_by(rank, f32::total_cmp).1 }
    }

    fn get_palette_index(self, value: f32) -> u8 {
        let shade = (value / self.limit.max(f32::MIN_POSITIVE)).clamp(-1.0, 1.0) * f32::from(SHADES);
        // NaN is cast to 0.
        (shade + f32::from(ZERO_INDEX) + 0.5) as u8
    }

    /// Draws the scale at the right edge, from `top` down, with what it measures to its left.
    pub(crate) fn draw(self, svg: &mut Svg, top: f64, unit: &str) {
        const CELL: [f64; 2] = [4.0, 10.0];
        let shades = i16::from(SHADES);
        let value = |shade: i16| self.limit * f32::from(shade) / f32::from(shades);
        let bar = HeatMap::new(usize::from(2 * SHADES + 1), (-shades..=shades).map(value).collect());
        let x = WIDTH - MARGIN - CELL[0] * bar.columns as f64;
        let area = bar.draw(svg, [x, top], CELL, self);
        svg.draw_frame(area);
        svg.draw_text(x - 8.0, top + 9.0, Anchor::End, unit);
        let (limit, y) = (format_number(self.limit.into(), 2), top + 24.0);
        svg.draw_text(x, y, Anchor::Start, &format!("≤ -{limit}"));
        svg.draw_text(x + area.width / 2.0, y, Anchor::Middle, "0");
        svg.draw_text(x + area.width, y, Anchor::End, &format!("≥ {limit}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn board_is_drawn_from_whites_perspective() {
        let mut squares = [0.0; 64];
        (squares[0], squares[7], squares[56]) = (-2.0, 2.0, f32::NAN);
        let mut heat_map = HeatMap::blank(8, 8);
        heat_map.set_board(0, 0, &squares);
        let bytes = heat_map.encode_png(ColorScale::fit([&heat_map])).unwrap();

        let mut decoder = png::Decoder::new(std::io::Cursor::new(bytes));
        decoder.set_transformations(png::Transformations::EXPAND);
        let mut pixels = [[0; 4]; 64];
        decoder.read_info().unwrap().next_frame(pixels.as_flattened_mut()).unwrap();
        assert_eq!(pixels[0][3], 0, "a8 is transparent");
        assert_eq!(pixels[7], [243, 241, 238, 255], "h8 is zero");
        assert_eq!(pixels[56], [12, 54, 120, 255], "a1 is blue");
        assert_eq!(pixels[63], [124, 8, 30, 255], "h1 is red");
    }
}
