//! Decoding and filtering the slices of one task.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::cursor::Slice;
use super::options::LoaderOptions;
use super::split::{ChunkEdges, Split};
use crate::filter::{FileFilters, FilterPipeline, FilterState, RandomSkipping};
use crate::sink::Sink;
use crate::{Dataset, Entry, Error, FilterCounts, Format, mix_seed};

/// The inputs that all tasks share.
pub(super) struct TaskContext {
    pub(super) dataset: Dataset,
    pub(super) rules: FileFilters,
    pub(super) split: Split,
    pub(super) seed: u64,
}

/// The result of a task, without its entries.
#[derive(Serialize, Deserialize)]
pub(super) struct TaskSummary {
    /// The number of kept entries at the end of each slice.
    pub(super) kept_counts: Vec<u32>,
    /// The offset at which each slice ended.
    pub(super) ends: Vec<u64>,
    pub(super) filter_state: FilterState,
    pub(super) counts: FilterCounts,
    pub(super) game_count: u64,
}

impl TaskContext {
    pub(super) fn new(
        dataset: &Dataset,
        options: &LoaderOptions,
        random_skipping: RandomSkipping,
    ) -> Result<Self, Error> {
        options.split.validate()?;
        if let Some(file) = dataset.files().find(|file| !file.description.has_scores) {
            let name = file.name.to_owned();
            return Err(Error::Unlabeled { name });
        }
        Ok(Self {
            dataset: dataset.clone(),
            rules: FileFilters::new(dataset.resolve_filters(&options.filters)?, random_skipping),
            split: options.split,
            seed: options.seed,
        })
    }

    /// `kept_entries` is memory to reuse.
    pub(super) fn run_task(
        &self,
        slices: &[Slice],
        filter_state: FilterState,
        mut kept_entries: Vec<Entry>,
    ) -> Result<(Vec<Entry>, TaskSummary), Error> {
        kept_entries.clear();
        let mut collector = GameCollector {
            split: self.split,
            has_plies: true,
            continuation_offset: None,
            stop_offset: 0,
            game_offset: 0,
            game_count: 0,
            unfiltered: Vec::new(),
            game_start: 0,
            chain_start: 0,
            pipeline: FilterPipeline::new(&self.rules, filter_state),
            kept_entries,
        };
        let (mut bytes, mut ends, mut kept_counts) = (Vec::new(), Vec::new(), Vec::new());
        for slice in slices {
            let source = &self.dataset.sources()[slice.file];
            let (chunk, start) = (&slice.chunk, slice.range.start);
            let seed = mix_seed(&[self.seed, slice.file as u64, slice.pass, start]);
            collector.pipeline.start_range(slice.file, source, seed);
            let splits_games = source.format != Format::Pgn;
            collector.continuation_offset = splits_games.then_some(chunk.payload.start);
            (collector.has_plies, collector.stop_offset) = (source.has_plies, slice.range.end);
            let end = source.decode(chunk, start, &mut bytes, &mut collector)?;
            collector.finish_game(splits_games && end == chunk.payload.end && !chunk.is_last);
            collector.apply_filters();
            ends.push(end);
            kept_counts.push(collector.kept_entries.len() as u32);
        }
        // Otherwise every recycled part would in time be as large as the largest.
        collector.kept_entries.shrink_to(2 * collector.kept_entries.len());
        let summary = TaskSummary {
            kept_counts,
            ends,
            filter_state: collector.pipeline.state,
            counts: collector.pipeline.counts,
            game_count: collector.game_count,
        };
        Ok((collector.kept_entries, summary))
    }
}

/// Collects the kept entries of the games that start before `stop_offset`.
struct GameCollector<'a> {
    split: Split,
    has_plies: bool,
    /// Where a game starts that may be the rest of one in the chunk before.
    continuation_offset: Option<u64>,
    stop_offset: u64,
    /// The current game's offset in its file.
    game_offset: u64,
    game_count: u64,
    /// Games on the selected side of the split, and then the current game.
    unfiltered: Vec<Entry>,
    /// The indices in `unfiltered` of the first entries of the current game and of its current chain.
    game_start: usize,
    chain_start: usize,
    pipeline: FilterPipeline<'a>,
    kept_entries: Vec<Entry>,
}

impl GameCollector<'_> {
    #[inline(always)]
    fn is_same_game(&self, earlier: &Entry, later: &Entry) -> bool {
        if self.has_plies {
            later.may_follow(earlier)
        } else {
            // Only a split needs game boundaries, and on shuffled records the answer cannot be predicted.
            !matches!(self.split, Split::All) && later.may_follow_by_material(earlier)
        }
    }

    /// Drops the current game if it is on the other side of the split.
    #[inline(always)]
    fn finish_game(&mut self, may_continue: bool) {
        let edges = ChunkEdges { is_first: Some(self.game_offset) == self.continuation_offset, is_last: may_continue };
        if !self.split.includes(&self.unfiltered[self.game_start..], self.game_offset, edges) {
            self.unfiltered.truncate(self.game_start);
        }
        self.game_start = self.unfiltered.len();
    }

    fn apply_filters(&mut self) {
        self.pipeline.apply_filters(&self.unfiltered, |kept| self.kept_entries.extend_from_slice(kept));
        self.unfiltered.clear();
        (self.game_start, self.chain_start) = (0, 0);
    }
}

impl Sink for GameCollector<'_> {
    #[inline(always)]
    fn begin_chain(&mut self, offset: u64, first: &Entry, previous: Option<&Entry>) -> ControlFlow<()> {
        if !previous.is_some_and(|previous| self.is_same_game(previous, first)) {
            if offset >= self.stop_offset {
                return ControlFlow::Break(());
            }
            self.finish_game(false);
            if self.unfiltered.len() >= FilterPipeline::PREFERRED_BATCH_LEN || self.split.is_validation() {
                self.apply_filters();
            }
            self.game_offset = offset;
            self.game_count += 1;
        }
        self.chain_start = self.unfiltered.len();
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn get_buffer(&mut self) -> Option<&mut Vec<Entry>> {
        Some(&mut self.unfiltered)
    }

    fn discard_chain(&mut self) {
        self.unfiltered.truncate(self.chain_start);
    }

    #[inline(always)]
    fn push(&mut self, entry: &Entry) {
        self.unfiltered.push(*entry);
    }
}
