//! One thread's task: the sums of all nets over consecutive games.

use std::collections::HashSet;

use nnue_data::GameSlice;
use nnue_eval::{AccumulatorStack, Evaluator};
use nnue_features::select_stack;
use nnue_format::NetworkSpec;
use nnue_sparse_kernels::Target;

use super::report::NetLosses;
use super::sums::{LossSums, Sample, ScaleSums, estimate_groups};
use crate::labeler::Labeler;
use crate::teacher::Teacher;

const MAX_PIECE_COUNT: usize = 32;
/// A score beyond this many times the loss's scaling is decisive, with an expected result of about 95%. The loss
/// hardly constrains the evaluations there, and they would dominate a regression.
const DECISIVE_SCALINGS: f32 = 3.0;

/// What all tasks of a comparison share.
pub(super) struct ChunkEvaluator<'a> {
    pub(super) nets: &'a [Evaluator],
    pub(super) labeler: &'a Labeler,
    pub(super) teacher: Option<&'a Teacher>,
    pub(super) lambda: f32,
    /// The hashes of the positions to leave out.
    pub(super) excluded: &'a HashSet<u64>,
}

pub(super) struct ChunkResult {
    /// One for each net, with a single item in `by_file`.
    pub(super) nets: Vec<NetSums>,
    pub(super) excluded_count: u64,
    pub(super) worst_candidates: Vec<WorstCandidate>,
}

pub(super) struct WorstCandidate {
    /// The index in the chunk's entries.
    pub(super) index: u32,
    pub(super) score: f32,
    pub(super) loss: f32,
}

/// A position that is validated on.
struct Example {
    index: u32,
    game_index: u32,
    score: f32,
    target: Target,
    /// The first net's evaluation and error, once it has been evaluated.
    baseline: Option<(f32, f32)>,
}

impl ChunkEvaluator<'_> {
    /// `stacks` has one item for each net. The last net's losses above `worst_threshold` are listed.
    pub(super) fn evaluate(
        &self,
        chunk: GameSlice<'_>,
        stacks: &mut [AccumulatorStack<'_>],
        worst_threshold: f32,
    ) -> ChunkResult {
        let (mut examples, loss) = (self.collect_examples(chunk), &self.labeler.loss);
        let excluded_count = (chunk.entries.len() - examples.len()) as u64;
        let mut result = ChunkResult { nets: Vec::new(), excluded_count, worst_candidates: Vec::new() };
        let decisive_score = DECISIVE_SCALINGS * loss.score.scaling;
        for (net_index, (net, stack)) in self.nets.iter().zip(stacks).enumerate() {
            let (spec, is_last_net) = (net.spec(), net_index + 1 == self.nets.len());
            let score_per_output = spec.output.score_scale as f32 / spec.output.raw_scale as f32;
            let mut sums = NetSums::new(spec, 1);
            for example in &mut examples {
                let Example { index, game_index, score, target, .. } = *example;
                let position = &chunk.entries[index as usize].position;
                stack.reset(position);
                let raw = stack.evaluate();
                // As in training, the evaluation is not truncated to an integer value.
                let evaluation = (raw.psqt as f32 + raw.positional as f32) * score_per_output;
                let (error, _) = loss.compute_error(evaluation, target);
                let (baseline_evaluation, baseline_error) = *example.baseline.get_or_insert((evaluation, error));
                let difference = f64::from(error) - f64::from(baseline_error);
                let sample = Sample { game_index, error: error.into(), difference, weight: target.weight.into() };
                sums.by_file[0].add(sample);
                sums.by_piece_count[position.piece_count() as usize].add(sample);
                sums.by_stack[select_stack(spec, position)].add(sample);
                if score.abs() <= decisive_score {
                    sums.scale.add(baseline_evaluation.into(), evaluation.into());
                }
                if is_last_net && error > worst_threshold {
                    result.worst_candidates.push(WorstCandidate { index, score, loss: error });
                }
            }
            result.nets.push(sums);
        }
        result
    }

    fn collect_examples(&self, chunk: GameSlice<'_>) -> Vec<Example> {
        let teacher_scores = self.teacher.map(|teacher| teacher.score_games(chunk.entries));
        let (mut examples, mut indices) = (Vec::with_capacity(chunk.entries.len()), 0..);
        for (game, game_index) in chunk.iter_games().zip(0..) {
            for (entry, index) in game.iter().zip(&mut indices) {
                if self.excluded.is_empty() || !self.excluded.contains(&entry.compute_position_hash()) {
                    let teacher_score = teacher_scores.as_ref().map(|scores| scores[index as usize]);
                    let label = self.labeler.create_label(entry, chunk.file_index, teacher_score);
                    let target = self.labeler.loss.compute_target(&label, self.lambda);
                    examples.push(Example { index, game_index, score: label.score, target, baseline: None });
                }
            }
        }
        examples
    }
}

/// The sums of one net in each group of positions.
pub(super) struct NetSums {
    by_file: Vec<LossSums>,
    by_piece_count: Vec<LossSums>,
    by_stack: Vec<LossSums>,
    scale: ScaleSums,
}

impl NetSums {
    pub(super) fn new(spec: &NetworkSpec, file_count: usize) -> Self {
        let [by_file, by_piece_count, by_stack] = [file_count, MAX_PIECE_COUNT + 1, spec.stack_selector.stack_count()]
            .map(|group_count| vec![LossSums::default(); group_count]);
        Self { by_file, by_piece_count, by_stack, scale: ScaleSums::default() }
    }

    /// Adds the sums of a chunk of the file with `file_index`.
    pub(super) fn merge_chunk(&mut self, chunk: Self, file_index: usize) {
        for (groups, chunk_groups) in [
            (&mut self.by_file[file_index..], chunk.by_file),
            (&mut self.by_piece_count, chunk.by_piece_count),
            (&mut self.by_stack, chunk.by_stack),
        ] {
            groups.iter_mut().zip(chunk_groups).for_each(|(sums, chunk_sums)| sums.merge(chunk_sums));
        }
        self.scale.merge(chunk.scale);
    }

    pub(super) fn sum_files(&self) -> LossSums {
        let mut total = LossSums::default();
        self.by_file.iter().for_each(|&sums| total.merge(sums));
        total
    }

    /// `None` without positions.
    pub(super) fn to_losses(&self, is_first_net: bool) -> Option<NetLosses> {
        Some(NetLosses {
            total: self.sum_files().to_estimate(is_first_net)?,
            by_piece_count: estimate_groups(&self.by_piece_count, is_first_net),
            by_stack: estimate_groups(&self.by_stack, is_first_net),
            by_file: estimate_groups(&self.by_file, is_first_net),
            scale: self.scale.to_drift().filter(|_| !is_first_net),
        })
    }
}
