//! Counting what a data set holds.

use std::ops::{Add, ControlFlow};
use std::sync::{Mutex, PoisonError};

use nnue_features::{Color, Piece};
use rayon::prelude::*;

use crate::dataset::Task;
use crate::filter::{FileFilters, FilterPipeline};
use crate::hyperloglog::Observation;
use crate::sink::Sink;
use crate::{Dataset, Entry, Error, FilterCounts, Filters, HyperLogLog, NO_SCORE, Outcome};

/// A score beyond this predicts a winner.
const CLEAR_SCORE: u16 = 100;

/// Totals over entries. Those of several files can be added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stats {
    /// All entries.
    pub positions: u64,
    /// Runs of entries whose plies, results and piece counts fit one game, in formats with plies.
    pub games: u64,
    /// Entries with White to move.
    pub white_to_move: u64,
    /// The sum of the plies.
    pub ply_sum: u64,
    /// Losses, draws and wins of the side to move, of the entries that have a result.
    pub results: [u64; 3],
    /// Entries by their number of pieces.
    pub piece_counts: [u64; 33],
    /// Both kings of each entry by their squares, a1 first, with the ranks flipped for Black.
    pub king_squares: [u64; 64],
    /// The lowest and highest score, `NO_SCORE` aside, as everywhere below.
    pub score_range: Option<(i16, i16)>,
    /// The sum of the scores.
    pub score_sum: i64,
    /// The sum of their magnitudes.
    pub magnitude_sum: u64,
    /// Scores by the bits in their magnitude: 0, 1, 2 to 3, 4 to 7, and so on.
    pub magnitudes: [u64; 17],
    /// Entries of decisive games whose score clearly favors one side.
    pub predictions: u64,
    /// Those of them in which the other side won.
    pub wrong_predictions: u64,
    /// What the filters would do in one pass.
    pub filters: FilterCounts,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            positions: 0,
            games: 0,
            white_to_move: 0,
            ply_sum: 0,
            results: [0; _],
            piece_counts: [0; _],
            king_squares: [0; _],
            score_range: None,
            score_sum: 0,
            magnitude_sum: 0,
            magnitudes: [0; _],
            predictions: 0,
            wrong_predictions: 0,
            filters: FilterCounts::default(),
        }
    }
}

impl Stats {
    /// Decodes every entry, on all of rayon's threads, and gives the totals of each file.
    ///
    /// `progress` is called with the stored bytes of each finished task.
    ///
    /// # Errors
    ///
    /// If `filters` is invalid, or a file cannot be read.
    pub fn compute_per_file(
        dataset: &Dataset,
        filters: &Filters,
        progress: impl Fn(u64) + Sync,
    ) -> Result<Vec<Self>, Error> {
        Self::compute(dataset, filters, None, &progress)
    }

    /// As [`Stats::compute_per_file`], and also sketches the distinct positions of all files, whatever their clocks.
    ///
    /// # Errors
    ///
    /// As [`Stats::compute_per_file`].
    pub fn compute_with_unique(
        dataset: &Dataset,
        filters: &Filters,
        progress: impl Fn(u64) + Sync,
    ) -> Result<(Vec<Self>, HyperLogLog), Error> {
        let unique = Mutex::default();
        let stats = Self::compute(dataset, filters, Some(&unique), &progress)?;
        Ok((stats, unique.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    fn compute(
        dataset: &Dataset,
        filters: &Filters,
        unique: Option<&Mutex<HyperLogLog>>,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Vec<Self>, Error> {
        let rules = dataset.compile_filters(filters)?;
        let compute_file_stats = |file: usize| {
            dataset
                .file_tasks(file, Some(&rules))
                .par_bridge()
                .map_init(Vec::new, |buffer, task| {
                    let task = task?;
                    let stats = compute_task_stats(&task, &rules, unique, buffer)?;
                    progress(task.stored_bytes());
                    Ok(stats)
                })
                .try_reduce(Self::default, |left, right| Ok(left + right))
        };
        (0..dataset.sources().len()).into_par_iter().map(compute_file_stats).collect()
    }

    /// Whether scores predict the loser so often that they, or the results, are probably not from the
    /// point of view of the side to move. That makes half or all of them wrong.
    pub fn signs_disagree(&self) -> bool {
        self.predictions >= 20 && self.wrong_predictions > self.predictions / 5 * 2
    }
}

impl Add for Stats {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        fn add_each<const N: usize>(left: [u64; N], right: [u64; N]) -> [u64; N] {
            std::array::from_fn(|index| left[index] + right[index])
        }
        self.filters += other.filters;
        Self {
            positions: self.positions + other.positions,
            games: self.games + other.games,
            white_to_move: self.white_to_move + other.white_to_move,
            ply_sum: self.ply_sum + other.ply_sum,
            results: add_each(self.results, other.results),
            piece_counts: add_each(self.piece_counts, other.piece_counts),
            king_squares: add_each(self.king_squares, other.king_squares),
            score_range: self
                .score_range
                .into_iter()
                .chain(other.score_range)
                .reduce(|left, right| (left.0.min(right.0), left.1.max(right.1))),
            score_sum: self.score_sum + other.score_sum,
            magnitude_sum: self.magnitude_sum + other.magnitude_sum,
            magnitudes: add_each(self.magnitudes, other.magnitudes),
            predictions: self.predictions + other.predictions,
            wrong_predictions: self.wrong_predictions + other.wrong_predictions,
            filters: self.filters,
        }
    }
}

fn compute_task_stats(
    task: &Task<'_>,
    rules: &FileFilters,
    unique: Option<&Mutex<HyperLogLog>>,
    buffer: &mut Vec<u8>,
) -> Result<Stats, Error> {
    let pipeline = task.start_pipeline(rules, 0);
    let mut collector = StatsCollector {
        stats: Stats::default(),
        min_score: i16::MAX,
        max_score: i16::MIN,
        outcome_counts: Default::default(),
        observations: unique.map(|_| Vec::new()),
        unfiltered: Vec::new(),
        chain_start: 0,
        pipeline,
    };
    task.decode(buffer, &mut collector)?;
    collector.apply_filters();
    if let Some((unique, observations)) = unique.zip(collector.observations.take()) {
        let mut unique = unique.lock().unwrap_or_else(PoisonError::into_inner);
        observations.into_iter().for_each(|observation| unique.record(observation));
    }
    let StatsCollector { mut stats, min_score, max_score, outcome_counts: [losses, draws, wins, _], pipeline, .. } =
        collector;
    if !task.source.has_plies {
        stats.games = 0;
    }
    Ok(Stats {
        positions: pipeline.counts.seen(),
        score_range: (min_score <= max_score).then_some((min_score, max_score)),
        filters: pipeline.counts,
        results: [losses, draws, wins].map(|counts| counts.iter().sum()),
        predictions: losses[1..].iter().chain(&wins[1..]).sum(),
        wrong_predictions: losses[2] + wins[1],
        ..stats
    })
}

struct StatsCollector<'a> {
    stats: Stats,
    min_score: i16,
    max_score: i16,
    /// Entries by the code of their result, and by whether their score is unclear, clearly negative or
    /// clearly positive. One increment is cheaper than one for each total.
    outcome_counts: [[u64; 4]; 4],
    /// One for each entry, if distinct positions are counted.
    observations: Option<Vec<Observation>>,
    unfiltered: Vec<Entry>,
    /// The index in `unfiltered` of the current chain's first entry.
    chain_start: usize,
    pipeline: FilterPipeline<'a>,
}

impl StatsCollector<'_> {
    /// Entries are counted only here, because until the next chain begins they may be discarded.
    #[inline(always)]
    fn apply_filters(&mut self) {
        self.pipeline.apply_filters(&self.unfiltered, |_| {});
        if let Some(observations) = &mut self.observations {
            observations.extend(self.unfiltered.iter().map(|entry| Observation::new(entry.compute_unique_hash())));
        }
        let stats = &mut self.stats;
        for entry in &self.unfiltered {
            stats.white_to_move += u64::from(entry.position.side_to_move() == Color::White);
            stats.ply_sum += u64::from(entry.ply);
            let mut prediction = 0;
            stats.piece_counts[entry.position.piece_count() as usize] += 1;
            let (kings, white) = (entry.position.pieces(Piece::King), entry.position.colors(Color::White));
            for king in [kings & white, (kings - white).flip_ranks()] {
                stats.king_squares[king.0.trailing_zeros() as usize % 64] += 1;
            }
            if entry.score != NO_SCORE {
                let magnitude = entry.score.unsigned_abs();
                (self.min_score, self.max_score) = (self.min_score.min(entry.score), self.max_score.max(entry.score));
                stats.score_sum += i64::from(entry.score);
                stats.magnitude_sum += u64::from(magnitude);
                stats.magnitudes[(u16::BITS - magnitude.leading_zeros()) as usize] += 1;
                prediction = usize::from(magnitude > CLEAR_SCORE) << usize::from(entry.score > 0);
            }
            let result = if entry.is_tree_sample() { Outcome::Unknown } else { entry.result };
            self.outcome_counts[usize::from(result.to_code())][prediction] += 1;
        }
        self.unfiltered.clear();
    }
}

impl Sink for StatsCollector<'_> {
    #[inline(always)]
    fn begin_chain(&mut self, _: u64, first: &Entry, previous: Option<&Entry>) -> ControlFlow<()> {
        self.stats.games += u64::from(!previous.is_some_and(|previous| first.may_follow(previous)));
        if self.unfiltered.len() >= FilterPipeline::PREFERRED_BATCH_LEN {
            self.apply_filters();
        }
        self.chain_start = self.unfiltered.len();
        ControlFlow::Continue(())
    }

    #[inline(always)]
    fn push(&mut self, entry: &Entry) {
        self.unfiltered.push(*entry);
    }

    #[inline(always)]
    fn get_buffer(&mut self) -> Option<&mut Vec<Entry>> {
        Some(&mut self.unfiltered)
    }

    fn discard_chain(&mut self) {
        self.unfiltered.truncate(self.chain_start);
    }
}
