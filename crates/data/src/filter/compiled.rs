//! [`Filters`], turned into thresholds and tables.

use std::sync::Arc;

use super::piece_count::{self, Distribution};
use super::probability::to_threshold;
use super::wld::WldTable;
use super::{Filter, Filters};

/// It bounds a shuffle buffer's memory, and the factor by which a run shorter than one pass sees fewer games.
const MAX_BUFFER_SCALE: u32 = 4;

/// How `random-fen-skipping` is applied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RandomSkipping {
    /// All that it asks for is dropped, as a single pass requires.
    Drop,
    /// Up to [`MAX_BUFFER_SCALE`] times as many entries are kept, for a shuffle buffer that is as much larger.
    ScaleBuffer,
}

pub(super) struct CompiledFilters {
    pub(super) options: Filters,
    pub(super) wld: WldTable,
    /// The keep threshold for each ply that is subsampled.
    pub(super) soft_early: Vec<u32>,
    pub(super) piece_count_targets: Distribution,
    pub(super) random_limit: u64,
    pub(super) tree_sample_threshold: u32,
    pub(super) decided_threshold: u32,
}

impl CompiledFilters {
    fn new(options: Filters, buffer_scale: u32) -> Self {
        let soft_plies = options.soft_early_fen_skipping.min(1 << u16::BITS);
        let ratio_limit = u128::from(u64::MAX) * u128::from(buffer_scale);
        let ratio_limit = (ratio_limit / (u128::from(options.random_fen_skipping) + 1)) as u64;
        Self {
            wld: WldTable::new(options.get_wld_model()),
            soft_early: (0..soft_plies).map(|ply| to_threshold(options.compute_soft_early_probability(ply))).collect(),
            piece_count_targets: piece_count::compute_target_distribution(
                options.list_piece_count_weights(),
                options.pc_parabola,
            ),
            tree_sample_threshold: to_threshold(options.get_tree_sample_probability()),
            decided_threshold: to_threshold(options.decided_accept),
            random_limit: ratio_limit.saturating_sub((ratio_limit as f64 * options.random_skip_probability) as u64),
            options,
        }
    }
}

/// The filters of each file of a data set. Files with equal options share their tables.
pub(crate) struct FileFilters {
    by_file: Vec<Arc<CompiledFilters>>,
    /// Whether any file's tree samples follow the piece counts of the kept game positions.
    pub(super) counts_kept_pieces: bool,
    /// The factor on every entry's expected number of copies. All files share it, so their proportions stay.
    pub(crate) buffer_scale: u32,
}

impl FileFilters {
    /// `options` has one valid item for each file.
    pub(crate) fn new(options: Vec<Filters>, random_skipping: RandomSkipping) -> Self {
        let buffer_scale = match random_skipping {
            RandomSkipping::Drop => 1,
            RandomSkipping::ScaleBuffer => {
                options.iter().map(|options| options.random_fen_skipping).fold(MAX_BUFFER_SCALE - 1, u32::min) + 1
            }
        };
        let counts_kept_pieces = options.iter().any(|options| options.tree_pc_filter);
        let mut distinct: Vec<Arc<CompiledFilters>> = Vec::new();
        let compile = |options: Filters| {
            let index = distinct.iter().position(|compiled| compiled.options == options).unwrap_or_else(|| {
                distinct.push(Arc::new(CompiledFilters::new(options, buffer_scale)));
                distinct.len() - 1
            });
            distinct[index].clone()
        };
        Self { by_file: options.into_iter().map(compile).collect(), counts_kept_pieces, buffer_scale }
    }

    pub(super) fn get(&self, file: usize) -> &CompiledFilters {
        &self.by_file[file]
    }

    /// Whether the filters of `file` depend on the entries that they have seen.
    pub(crate) fn is_adaptive(&self, file: usize) -> bool {
        let options = &self.get(file).options;
        options.is_enabled(Filter::PieceCount) || (options.tree_pc_filter && options.is_enabled(Filter::TreeSample))
    }
}
