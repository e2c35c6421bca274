//! Filtering of training entries.

mod compiled;
mod counts;
mod declaration;
mod labels;
mod options;
mod piece_count;
mod pipeline;
mod probability;
mod state;
mod wld;

pub(crate) use compiled::{FileFilters, RandomSkipping};
pub use counts::{Filter, FilterCounts};
pub use declaration::{FilterOption, FilterOptionKind, ParseFilterError};
pub use options::Filters;
pub(crate) use pipeline::FilterPipeline;
pub(crate) use state::FilterState;
pub use wld::wld_keep_probability;
