//! The transformer's weights and PSQT values on chess boards.

use nnue_features::{File, Rank, Square};
use nnue_format::Part;

use super::{SCALE_TOP, format_piece_counts};
use crate::draw::{Anchor, Area, ColorScale, Figure, HeatMap, MARGIN, Svg, WIDTH, format_number};
use crate::views::{Board, SquareMeans, View};
use crate::weights::Weights;

const ORIENTATION: &str = "The own side plays up the board, with a1 at the bottom left; a set that mirrors has the own king on files e to h. White squares have no weights.";
/// A board and the gap after it, in squares.
const PITCH: usize = 9;
/// The x coordinate of the first board, after the labels of their rows.
const LEFT: f64 = 112.0;

/// The figures of one view.
pub(crate) struct Boards<'a> {
    weights: &'a Weights<'a>,
    view: View,
    means: SquareMeans,
}

impl<'a> Boards<'a> {
    pub(crate) fn new(weights: &'a Weights<'a>, view: View) -> Self {
        let means = view.means(&weights.values(Part::Table(view.table)), weights.architecture().l1());
        Self { weights, view, means }
    }

    /// The index of the table that the view shows.
    pub(crate) fn table(&self) -> usize {
        self.view.table
    }

    fn create_svg(&self, title: &str, notes: &[&str]) -> Svg {
        let block = &self.weights.architecture().inputs()[self.view.table];
        Svg::new(&format!("{block} {}: {title}", self.view.kind.name()), &self.weights.name, notes)
    }

    fn format_name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.view.name)
    }

    /// A row of boards for each of `neurons`. They differ too much in size to share a scale.
    pub(crate) fn draw_neurons(&self, neurons: &[usize]) -> Figure {
        let mut svg = self.create_svg("input weights by neuron", &[self.view.kind.explanation(), ORIENTATION]);
        let bias = self.weights.values(Part::TransformerBias);
        for (index, &neuron) in neurons.iter().enumerate() {
            let heat_map = self.build_strip(|board| self.means.board(board, neuron));
            let scale = ColorScale::fit([&heat_map]);
            let labels = [
                format!("neuron {neuron}"),
                format!("range ±{}", format_number(scale.limit.into(), 2)),
                format!("bias {}", format_number(bias.get(neuron).into(), 2)),
            ];
            self.draw_strip(&mut svg, index, &labels, &heat_map, scale, &[]);
        }
        ColorScale { limit: 1.0 }.draw(&mut svg, SCALE_TOP, "weight ÷ the neuron's range");
        svg.finish(&self.format_name(""))
    }

    /// A row of boards for each PSQT bucket. Each board's mean is subtracted, since material would dominate.
    pub(crate) fn draw_psqt(&self) -> Option<Figure> {
        let selector = self.weights.network.to_spec().psqt?;
        let buckets = selector.count();
        let means = self.view.means(&self.weights.values(Part::Psqt(self.view.table)), buckets);
        let strip = |bucket| self.build_strip(|board| means.centered_board(board, bucket));
        let strips: Vec<HeatMap> = (0..buckets).map(strip).collect();
        let scale = ColorScale::fit(&strips);

        let note = "Under each board is its mean; the colors show how far each square is from that.";
        let mut svg = self.create_svg("PSQT values", &[self.view.kind.explanation(), note]);
        for (bucket, heat_map) in strips.iter().enumerate() {
            let pieces = format_piece_counts(|pieces| selector.get_bucket(pieces) == bucket);
            let caption = |board| format!("{:.1}", means.board_mean(board, bucket));
            let captions: Vec<_> = (0..self.view.boards.len()).map(caption).collect();
            self.draw_strip(&mut svg, bucket, &[format!("bucket {bucket}"), pieces], heat_map, scale, &captions);
        }
        scale.draw(&mut svg, SCALE_TOP, "internal units");
        Some(svg.finish(&self.format_name("-psqt")))
    }

    /// All boards of the view, side by side.
    fn build_strip(&self, squares: impl Fn(usize) -> [f32; Square::NUM]) -> HeatMap {
        let mut heat_map = HeatMap::blank(PITCH * self.view.boards.len(), Rank::NUM);
        (0..self.view.boards.len()).for_each(|board| heat_map.set_board(PITCH * board, 0, &squares(board)));
        heat_map
    }

    /// Draws strip number `index` after those before; short ones share a line.
    fn draw_strip(
        &self,
        svg: &mut Svg,
        index: usize,
        labels: &[String],
        heat_map: &HeatMap,
        scale: ColorScale,
        captions: &[String],
    ) {
        const SQUARE: f64 = 10.0;
        const SIDE: f64 = 8.0 * SQUARE;
        let pitch = SQUARE * PITCH as f64;
        let per_line = (WIDTH / (LEFT + pitch * self.view.boards.len() as f64)).max(1.0) as usize;
        let height = pitch + if captions.is_empty() { 0.0 } else { 16.0 };
        if index.is_multiple_of(per_line) {
            svg.bottom += height + if index == 0 { 14.0 } else { 0.0 };
        }
        let (left, y) = (WIDTH / per_line as f64 * (index % per_line) as f64, svg.bottom - height);
        svg.draw_heading(left + MARGIN, y + 28.0, &labels[0]);
        for (line, label) in labels.iter().enumerate().skip(1) {
            svg.draw_text(left + MARGIN, y + 28.0 + 16.0 * line as f64, Anchor::Start, label);
        }
        heat_map.draw(svg, [left + LEFT, y], [SQUARE; 2], scale);
        for (board_index, board) in self.view.boards.iter().enumerate() {
            let x = left + LEFT + pitch * board_index as f64;
            svg.draw_frame(Area { x, y, width: SIDE, height: SIDE });
            if index < per_line {
                svg.draw_text(x + SIDE / 2.0, y - 8.0, Anchor::Middle, &board.label);
            }
            if let Some(caption) = captions.get(board_index) {
                svg.draw_text(x + SIDE / 2.0, y + SIDE + 15.0, Anchor::Middle, caption);
            }
        }
    }

    /// Every neuron as a small tile.
    pub(crate) fn draw_atlas(&self) -> Figure {
        let (l1, boards) = (self.weights.architecture().l1(), self.view.boards.len());
        let column_count = boards.div_ceil(2);
        let tile = [PITCH * column_count + 4, 2 * PITCH + 4];
        let square = 2.0;
        let max_tiles = (WIDTH - 3.0 * MARGIN) / (square * tile[0] as f64);
        let per_row = 1 << (max_tiles as usize).ilog2();
        let mut heat_map = HeatMap::blank(tile[0] * per_row, tile[1] * l1.div_ceil(per_row));
        for (neuron, board) in (0..l1).flat_map(|neuron| (0..boards).map(move |b| (neuron, b))) {
            let column = tile[0] * (neuron % per_row) + PITCH * (board % column_count);
            let row = tile[1] * (neuron / per_row) + PITCH * (board / column_count);
            heat_map.set_board(column, row, &self.means.board(board, neuron));
        }

        let labels: Vec<&str> = self.view.boards.iter().map(|board| &*board.label).collect();
        let [upper, lower] = [&labels[..column_count], &labels[column_count..]].map(|labels| labels.join(", "));
        let note = format!("One tile a neuron. Above: {upper}. Below: {lower}.");
        let mut svg = self.create_svg(&format!("all {l1} neurons"), &[self.view.kind.explanation(), &note]);
        let (left, top, scale) = (3.0 * MARGIN, svg.bottom + 14.0, ColorScale::fit([&heat_map]));
        for column in 0..per_row.min(l1) {
            let x = left + square * (tile[0] * column) as f64;
            svg.draw_text(x, top - 6.0, Anchor::Start, &format!("+{column}"));
        }
        for (row, first) in (0..l1).step_by(per_row).enumerate() {
            let y = top + square * (tile[1] * row + 8) as f64 + 4.0;
            svg.draw_text(left - 8.0, y, Anchor::End, &first.to_string());
        }
        svg.bottom = top + heat_map.draw(&mut svg, [left, top], [square; 2], scale).height;
        scale.draw(&mut svg, SCALE_TOP, "weight");
        svg.finish(&self.format_name("-all"))
    }

    /// Draws `neurons` without averaging: a small board for each square of the own king.
    pub(crate) fn draw_king_boards(&self, neurons: &[usize]) -> Option<Figure> {
        let boards = &self.view.boards;
        let square_rows = boards.iter().flat_map(|board| board.squares.iter().flatten());
        let first_file = square_rows.filter_map(|&(_, king)| Some(king?.file() as usize)).min()?;
        let files = &File::ALL[first_file..];
        let (square, column_count) = ((16 / files.len()) as f64, boards.len().div_ceil(2));
        let (left, pitch) = (2.0 * MARGIN, ((WIDTH - 2.0 * MARGIN) / column_count as f64).floor());
        let center = |index: usize| square * (PITCH * index + 4) as f64;

        let note =
            "Each small board holds the weights for one square of the own king, and lies where that king stands.";
        let mut svg = self.create_svg("input weights by king square", &[note]);
        for &neuron in neurons {
            let maps: Vec<HeatMap> = boards.iter().map(|board| self.build_king_map(board, neuron, files)).collect();
            let (scale, top) = (ColorScale::fit(&maps), svg.bottom);
            svg.draw_heading(MARGIN, top + 12.0, &format!("neuron {neuron}"));
            scale.draw(&mut svg, top, "weight");
            svg.bottom += 26.0;
            for (maps, boards) in maps.chunks(column_count).zip(boards.chunks(column_count)) {
                let top = svg.bottom + 24.0;
                for (index, rank) in Rank::ALL.iter().rev().enumerate() {
                    svg.draw_text(left - 8.0, top + center(index) + 4.0, Anchor::End, &rank.to_string());
                }
                for (index, (map, board)) in maps.iter().zip(boards).enumerate() {
                    let area = map.draw(&mut svg, [left + pitch * index as f64, top], [square; 2], scale);
                    svg.draw_frame(area);
                    svg.draw_text(area.x + area.width / 2.0, top - 6.0, Anchor::Middle, &board.label);
                    svg.bottom = top + area.height + 14.0;
                    for (index, file) in files.iter().enumerate() {
                        svg.draw_text(area.x + center(index), svg.bottom, Anchor::Middle, &file.to_string());
                    }
                }
            }
            svg.bottom += 20.0;
        }
        Some(svg.finish(&self.format_name("-kings")))
    }

    fn build_king_map(&self, board: &Board, neuron: usize, files: &[File]) -> HeatMap {
        let (values, l1) = (self.weights.values(Part::Table(self.view.table)), self.weights.architecture().l1());
        let mut heat_map = HeatMap::blank(PITCH * files.len() - 1, PITCH * Rank::NUM - 1);
        for (row, &rank) in Rank::ALL.iter().rev().enumerate() {
            for (column, &file) in files.iter().enumerate() {
                let weight = |square: usize| {
                    // A block with material states has a row for each. Without any row, the mean is NaN.
                    let rows = board.squares[square].iter().filter(|(_, king)| *king == Some(Square::new(file, rank)));
                    rows.clone().map(|(row, _)| values.get(row * l1 + neuron)).sum::<f32>() / rows.count() as f32
                };
                heat_map.set_board(PITCH * column, PITCH * row, &std::array::from_fn(weight));
            }
        }
        heat_map
    }

    /// A neuron's boards without their means, as one vector.
    pub(crate) fn pattern(&self, neuron: usize) -> impl Iterator<Item = f32> {
        let boards = (0..self.view.boards.len()).map(move |board| self.means.centered_board(board, neuron));
        boards.flatten().filter(|value| !value.is_nan())
    }
}
