//! Applying the filters to a stream of entries.
//!
//! Each filter makes one pass over 64 entries and clears bits in a keep mask. So no branch depends on
//! whether a single entry is dropped. The first, which need only scores and plies, test all entries in vector lanes,
//! and the others only those that earlier filters kept.

use std::iter;

use fearless_simd::{Level, dispatch};
use nnue_features::MoveKind;
use rand::{Rng as _, SeedableRng};

use super::compiled::{CompiledFilters, FileFilters};
use super::labels::{BLOCK_LEN, BlockLabels, PlaceholderDetector, compute_mask};
use super::probability::{PROBABILITY_BITS, PROBABILITY_ONE};
use super::state::FilterState;
use super::{Filter, FilterCounts};
use crate::{Entry, NO_SCORE, Outcome, Rng, SourceDescription, TREE_SAMPLE_PLY};

pub(crate) struct FilterPipeline<'a> {
    file_filters: &'a FileFilters,
    /// Those of the current file.
    rules: &'a CompiledFilters,
    /// The enabled filters that the current file supports.
    filters: Vec<Filter>,
    rng: Rng,
    placeholders: PlaceholderDetector,
    /// The indices in the current block of the tree samples' copies beyond the first.
    extra_copies: Vec<usize>,
    pub(crate) state: FilterState,
    pub(crate) counts: FilterCounts,
}

impl<'a> FilterPipeline<'a> {
    /// Enough entries for one call of [`FilterPipeline::apply_filters`], and few enough to stay in cache.
    pub(crate) const PREFERRED_BATCH_LEN: usize = 192;

    /// Call [`FilterPipeline::start_range`] before the first entry.
    pub(crate) fn new(file_filters: &'a FileFilters, state: FilterState) -> Self {
        Self {
            file_filters,
            rules: file_filters.get(0),
            filters: Vec::new(),
            rng: Rng::seed_from_u64(0),
            placeholders: PlaceholderDetector::default(),
            extra_copies: Vec::new(),
            state,
            counts: FilterCounts::default(),
        }
    }

    /// Starts a new, non-contiguous range of entries, from the file with index `file` and `description`.
    pub(crate) fn start_range(&mut self, file: usize, description: &SourceDescription, seed: u64) {
        self.rules = self.file_filters.get(file);
        self.filters.clear();
        self.filters.extend(Filter::ALL.iter().filter(|&&filter| match filter {
            Filter::TreeSample if self.file_filters.buffer_scale > 1 => true,
            Filter::Random => self.rules.random_limit < u64::MAX,
            _ => self.rules.options.applies_to(filter, description),
        }));
        self.rng = Rng::seed_from_u64(seed);
        self.placeholders.last_score_large = false;
    }

    /// Filters the stream's next entries, and gives the kept entries to `keep`.
    pub(crate) fn apply_filters(&mut self, entries: &[Entry], mut keep: impl FnMut(&[Entry])) {
        for block in entries.chunks(BLOCK_LEN) {
            let keep_mask = dispatch!(Level::new(), _ => self.compute_keep_mask(block));
            if keep_mask == u64::MAX {
                keep(block);
            } else {
                iter_set_bits(keep_mask).for_each(|index| keep(&block[index..=index]));
            }
            self.extra_copies.drain(..).for_each(|index| keep(&block[index..=index]));
        }
    }

    /// Filters the stream's next entries in place.
    pub(crate) fn retain_kept(&mut self, entries: &mut Vec<Entry>) {
        let unfiltered = std::mem::take(entries);
        self.apply_filters(&unfiltered, |kept| entries.extend_from_slice(kept));
    }

    #[inline(always)]
    fn compute_keep_mask(&mut self, block: &[Entry]) -> u64 {
        let mut remaining = u64::MAX >> (BLOCK_LEN - block.len());
        let labels = BlockLabels::new(block);
        let BlockLabels { scores, plies, .. } = &labels;
        macro_rules! mask {
            ($test:expr) => {
                compute_mask(
                    #[inline(always)]
                    $test,
                )
            };
        }
        let tree_samples = mask!(|index| plies[index] == TREE_SAMPLE_PLY);
        let unscored = mask!(|index| scores[index] == NO_SCORE);
        let options = &self.rules.options;
        for index in 0..self.filters.len() {
            let (filter, games) = (self.filters[index], remaining & !tree_samples);
            let dropped = match filter {
                Filter::NoScore => unscored,
                Filter::TreeSample => self.subsample_tree_samples(block, remaining & tree_samples),
                Filter::PlaceholderZero if tree_samples == 0 => self.placeholders.scan_labels(&labels, unscored),
                Filter::PlaceholderZero => self.placeholders.scan_entries(block),
                Filter::Early => games & mask!(|index| i32::from(plies[index]) <= options.early_fen_skipping),
                Filter::MinPly => games & mask!(|index| plies[index] < options.min_ply),
                Filter::MaxScore => games & mask!(|index| i32::from(scores[index].unsigned_abs()) > options.max_score),
                _ => self.compute_drop_mask(filter, block, games),
            };
            self.counts.add_dropped(filter, dropped.count_ones());
            remaining &= !dropped;
        }
        self.counts.add_kept(remaining.count_ones());
        if self.file_filters.counts_kept_pieces {
            for index in iter_set_bits(remaining & !tree_samples) {
                self.state.kept_games.record(block[index].position.piece_count() as usize);
            }
        }
        remaining
    }

    /// Returns the mask of the dropped `samples`.
    ///
    /// They bypass the random filter, so a scaled buffer must scale their acceptance. Where that exceeds 1, as it does
    /// for a scarce piece count, only further copies keep their distribution.
    #[inline(always)]
    fn subsample_tree_samples(&mut self, block: &[Entry], samples: u64) -> u64 {
        let CompiledFilters { options, piece_count_targets, tree_sample_threshold, .. } = self.rules;
        let FilterState { tree_history, kept_games, .. } = &mut self.state;
        let follows_piece_counts = options.tree_pc_filter && options.is_enabled(Filter::TreeSample);
        let (scale, mut dropped) = (self.file_filters.buffer_scale, 0);
        for index in iter_set_bits(samples) {
            // Stratified sampling: a second copy is made only where the first is certain.
            let random_value = draw_random_value(&mut self.rng);
            let random_values = (0..scale).map(|stratum| (stratum * PROBABILITY_ONE + random_value) / scale);
            let copy_count = match follows_piece_counts {
                true => tree_history.count_tree_sample_copies(
                    |piece_count| kept_games.get_target(piece_count_targets, piece_count),
                    *tree_sample_threshold,
                    block[index].position.piece_count() as usize,
                    random_values,
                ),
                false => random_values.filter(|value| value < tree_sample_threshold).count(),
            };
            dropped |= u64::from(copy_count == 0) << index;
            self.extra_copies.extend((1..copy_count).map(|_| index));
        }
        dropped
    }

    #[inline(always)]
    fn compute_drop_mask(&mut self, filter: Filter, block: &[Entry], remaining: u64) -> u64 {
        let CompiledFilters { options, wld, soft_early, piece_count_targets, random_limit, decided_threshold, .. } =
            self.rules;
        let mut rng = self.rng.clone();
        let mut random_value = || draw_random_value(&mut rng);
        macro_rules! drop_if {
            ($test:expr) => {
                compute_match_mask(
                    block,
                    remaining,
                    #[inline(always)]
                    $test,
                )
            };
        }
        let dropped = match filter {
            Filter::NoScore
            | Filter::TreeSample
            | Filter::PlaceholderZero
            | Filter::Early
            | Filter::MinPly
            | Filter::MaxScore => {
                unreachable!("compute_keep_mask applies {filter:?}")
            }
            Filter::Decided => {
                drop_if!(|entry| i32::from(entry.score).abs() >= options.decided_score
                    && random_value() >= *decided_threshold)
            }
            Filter::Random => drop_if!(|_| rng.next_u64() > *random_limit),
            Filter::MinPieces => drop_if!(|entry| entry.position.piece_count() < options.min_pieces.into()),
            Filter::Contradiction => drop_if!(|entry| measure_contradiction(entry) > options.max_contradicting_score),
            Filter::Smart | Filter::NotQuiet => {
                let mut moves = drop_if!(|entry| entry.is_capture());
                if filter == Filter::NotQuiet {
                    moves |= drop_if!(|entry| entry.mv.kind() != MoveKind::Ordinary);
                }
                moves
                    | compute_match_mask(
                        block,
                        remaining & !moves,
                        #[inline(always)]
                        |entry| entry.position.in_check(),
                    )
            }
            Filter::Wld => {
                drop_if!(|entry| (random_value() >= wld.get_keep_threshold(entry)) & (entry.result != Outcome::Unknown))
            }
            Filter::SimpleEval => {
                drop_if!(|entry| entry.simple_eval().abs() < options.simple_eval_skipping)
            }
            Filter::SoftEarly => {
                drop_if!(|entry| soft_early
                    .get(usize::from(entry.ply))
                    .is_some_and(|&threshold| random_value() >= threshold))
            }
            Filter::PieceCount => {
                let fixed_alpha = (options.pc_scale > 0.0).then_some(options.pc_scale as f32);
                drop_if!(|entry| !self.state.history.should_keep(
                    piece_count_targets,
                    fixed_alpha,
                    entry.position.piece_count() as usize,
                    random_value()
                ))
            }
        };
        self.rng = rng;
        dropped
    }
}

/// A number below [`PROBABILITY_ONE`].
#[inline(always)]
fn draw_random_value(rng: &mut Rng) -> u32 {
    (rng.next_u64() >> (u64::BITS - PROBABILITY_BITS)) as u32
}

/// By how much the score favors a side that did not win.
#[inline(always)]
fn measure_contradiction(entry: &Entry) -> i32 {
    let score = i32::from(entry.score);
    match entry.result {
        Outcome::Win => -score,
        Outcome::Loss => score,
        Outcome::Draw => score.abs(),
        Outcome::Unknown => 0,
    }
}

/// The bits of `candidates` whose entries satisfy `test`.
#[inline(always)]
fn compute_match_mask(block: &[Entry], candidates: u64, mut test: impl FnMut(&Entry) -> bool) -> u64 {
    let mut mask = 0;
    for index in iter_set_bits(candidates) {
        mask |= u64::from(test(&block[index])) << index;
    }
    mask
}

#[inline(always)]
fn iter_set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let index = mask.trailing_zeros() as usize;
        mask &= mask.checked_sub(1)?;
        Some(index)
    })
}
