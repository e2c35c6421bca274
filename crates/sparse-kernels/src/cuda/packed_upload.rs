//! The layout of a packed batch in a staging slot.

use rayon::prelude::*;

use super::arguments::{
    self, CLOCK_SHIFT, MAX_STACKS, PackedLabel, SIDE_SHIFT, StepParameters, TargetParameters, Unpack,
};
use super::mirror::{Field, Pointer};
use super::unpack::UnpackBuffers;
use super::upload::{StagedBatch, TASK_POSITIONS, count_slots, count_words};
use crate::{Batch, Lambda, Loss, Remap, Topology};

const POSITION_WORDS: usize = count_words::<[u64; 4]>();
const LABEL_WORDS: usize = count_words::<PackedLabel>();
const VARIANT_WORDS: usize = count_words::<arguments::LossVariant>();

/// The words in each section: the positions, the labels, the total weight, the stacks' counts, the step's parameters,
/// the targets' parameters, the loss variants and the starts. In this order each is aligned for its loads.
pub(super) fn get_packed_sections(position_count: usize) -> [usize; 8] {
    [
        POSITION_WORDS * position_count,
        LABEL_WORDS * position_count,
        count_words::<f64>(),
        MAX_STACKS,
        count_words::<StepParameters>(),
        count_words::<TargetParameters>(),
        VARIANT_WORDS * (usize::from(u8::MAX) + 1),
        2 * position_count + 1,
    ]
}

/// A valid packed batch, with all that determines its upload.
pub(super) struct PackedUpload<'a> {
    pub(super) topology: &'a Topology,
    pub(super) batch: &'a Batch,
    pub(super) loss: &'a Loss,
    pub(super) lambda: Lambda<'a>,
    /// From [`DeviceTables`](super::device_tables::DeviceTables).
    pub(super) tables: Unpack,
    pub(super) outputs: &'a UnpackBuffers,
    /// Whether the host needs the sum of the weights, as it does to add those of other ranks.
    pub(super) needs_total_weight: bool,
}

impl PackedUpload<'_> {
    /// Fills `staged`, which will be copied to `uploaded`.
    pub(super) fn write(&self, mut staged: &mut [u32], uploaded: Pointer<u32>) -> StagedBatch {
        let (batch, sections) = (self.batch, get_packed_sections(self.batch.len()));
        let [positions, labels, total_weight, stack_counts, _, target_parameters, variants, starts] =
            sections.map(|words| staged.split_off_mut(..words).expect("the capacity covers the batch"));
        self.write_positions(positions, labels);
        total_weight.fill(0);
        stack_counts.fill(0);
        describe_targets(self.loss).write(bytemuck::cast_slice_mut(target_parameters));
        for (index, words) in (0..=u8::MAX).zip(variants.chunks_exact_mut(VARIANT_WORDS)) {
            let crate::LossVariant { score, weight } = self.loss.get_variant(index);
            arguments::LossVariant { offset: score.offset, scaling: score.scaling, weight }
                .write(bytemuck::cast_slice_mut(words));
        }
        starts.copy_from_slice(batch.starts());

        let get_offset = |index: usize| sections[..index].iter().sum();
        let get_section = |index| uploaded.add(get_offset(index));
        let unpack = Unpack {
            positions: get_section(0).cast(),
            labels: get_section(1).cast(),
            total_weight: get_section(2).cast(),
            stack_counts: get_section(3),
            parameters: get_section(4).cast(),
            target_parameters: get_section(5).cast(),
            loss_variants: get_section(6).cast(),
            starts: get_section(7),
            position_count: batch.len() as u32,
            slot_count: count_slots(self.topology, batch.len()) as u32,
            stack_count: self.topology.stack.buckets as u32,
            sets_mean: (!self.needs_total_weight).into(),
            ..self.outputs.add_pointers(self.tables)
        };
        StagedBatch {
            batch: unpack.describe_output(),
            parameters: unpack.parameters,
            unpack: Some(unpack),
            total_weight: if self.needs_total_weight { self.sum_weights() } else { f64::NAN },
            parameters_offset: get_offset(4),
            word_count: get_offset(sections.len()),
        }
    }

    fn write_positions(&self, positions: &mut [u32], labels: &mut [u32]) {
        let targets = positions.par_chunks_exact_mut(POSITION_WORDS).zip(labels.par_chunks_exact_mut(LABEL_WORDS));
        let sources = self.batch.packed_positions().par_iter().zip(self.batch.labels()).enumerate();
        targets.zip(sources).with_min_len(TASK_POSITIONS).for_each(
            |((position_words, label_words), (index, (position, label)))| {
                let [low, middle, high] = position.type_planes;
                position_words.copy_from_slice(bytemuck::cast_slice(&[low, middle, high, position.color_plane]));
                let state = u32::from(label.loss_variant)
                    | u32::from(position.side_to_move) << SIDE_SHIFT
                    | u32::from(position.clock) << CLOCK_SHIFT;
                PackedLabel { score: label.score, result: label.result, lambda: self.lambda.get(index), state }
                    .write(bytemuck::cast_slice_mut(label_words));
            },
        );
    }

    fn sum_weights(&self) -> f64 {
        let labels = self.batch.labels().par_iter().with_min_len(TASK_POSITIONS);
        labels.map(|label| f64::from(self.loss.compute_weight(label))).sum()
    }
}

fn describe_targets(loss: &Loss) -> TargetParameters {
    let without_remap = TargetParameters {
        remap_threshold: f32::INFINITY,
        weight_factor: loss.weight_gain.exp2() - 1.0,
        weight_exponent: loss.weight_exponent,
        ..TargetParameters::default()
    };
    loss.remap.map_or(without_remap, |remap| TargetParameters {
        remap_threshold: Remap::THRESHOLD,
        mate_score: Remap::MATE,
        remap_base: remap.base,
        remap_scale: remap.scale,
        remap_decay: remap.decay,
        ..without_remap
    })
}
