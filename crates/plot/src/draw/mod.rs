//! Drawing primitives, independent of nets.

mod chart;
mod heat_map;
mod svg;

pub(crate) use chart::{COLOR_COUNT, Chart, Line, Scale, Series, draw_legend};
pub(crate) use heat_map::{ColorScale, HeatMap};
pub use svg::Figure;
pub(crate) use svg::{Anchor, Area, MARGIN, Svg, WIDTH, escape, format_number};
