//! The pipeline that uploads batches to the device and downloads step reports.

use std::collections::VecDeque;

use rayon::prelude::*;

use super::Capacity;
use super::arguments::{self, GROUP, NONE, Sample, StepParameters, Unpack};
use super::driver::{DeviceAllocator, Gpu, Memory, Pinned};
use super::mirror::{Field, Pointer};
use crate::{Batch, Error, Step, StepReport, Target, Topology, Wait};

/// One batch is computed while the next is copied and a third is staged.
const STAGING_SLOTS: usize = 3;
/// The size of one thread's task.
const TASK_INDICES: usize = 1 << 15;
pub(super) const TASK_POSITIONS: usize = 1 << 11;
pub(super) const SAMPLE_WORDS: usize = count_words::<Sample>();

pub(super) const fn count_words<T>() -> usize {
    size_of::<T>() / size_of::<u32>()
}

/// The buffers of one step in flight.
struct StagingSlot {
    staged: Pinned<u32>,
    uploaded: Memory<u32>,
    /// The loss and the gradient's norm.
    report: Pinned<f64>,
    /// Whether `report` has yet to be collected. Until then kernels may be reading `uploaded`.
    busy: bool,
}

pub(super) struct UploadPipeline {
    /// The one used longest ago comes first.
    slots: VecDeque<StagingSlot>,
}

/// A batch in pinned memory, and the addresses that it will have on the device.
pub(super) struct StagedBatch {
    pub(super) batch: arguments::Batch,
    pub(super) parameters: Pointer<StepParameters>,
    /// For a packed batch, the argument of the launches that must first compute `batch`.
    pub(super) unpack: Option<Unpack>,
    /// The sum of the positions' weights; NaN if `unpack` computes the loss's `mean` on the device.
    pub(super) total_weight: f64,
    /// In words, from the slot's start.
    pub(super) parameters_offset: usize,
    pub(super) word_count: usize,
}

/// The words in each section of an upload: the slots' positions, the step's parameters, the groups'
/// stacks, the samples, the starts and the indices. Only the last depends on more than the number of
/// positions, so all batches of a run have the same addresses.
type Sections = [usize; 6];

pub(super) fn get_sections(topology: &Topology, size: Capacity) -> Sections {
    let slots = count_slots(topology, size.positions);
    [
        slots,
        count_words::<StepParameters>(),
        slots / GROUP,
        SAMPLE_WORDS * size.positions,
        2 * size.positions + 1,
        size.indices,
    ]
}

/// Enough for any division of the positions into stacks.
pub(super) fn count_slots(topology: &Topology, positions: usize) -> usize {
    (positions + topology.stack.buckets.min(positions) * (GROUP - 1)) / GROUP * GROUP
}

impl UploadPipeline {
    pub(super) fn new(gpu: &Gpu, allocator: &mut DeviceAllocator<'_>, word_count: usize) -> Result<Self, Error> {
        let create_slot = |_| {
            let uploaded = allocator.uninitialized(word_count)?;
            Ok(StagingSlot {
                staged: Pinned::zeros(gpu, uploaded.len().max(1))?,
                uploaded,
                report: Pinned::zeros(gpu, 2)?,
                busy: false,
            })
        };
        let slots = (0..STAGING_SLOTS).map(create_slot).collect::<Result<_, Error>>()?;
        Ok(Self { slots })
    }

    /// The pinned memory for the next batch, and the address that it will be copied to. It waits only if all slots
    /// are busy. A caller that takes no step must wait for its kernels before it calls this again.
    pub(super) fn acquire_slot(&mut self, reports: &mut Vec<StepReport>) -> Result<(&mut [u32], Pointer<u32>), Error> {
        let slot = &mut self.slots[0];
        slot.collect(reports)?;
        Ok((slot.staged.contents()?, slot.uploaded.start()))
    }

    /// Queues the copy of the batch that was staged last.
    pub(super) fn upload(&mut self, staged: &StagedBatch, parameters: &StepParameters) -> Result<(), Error> {
        let slot = &mut self.slots[0];
        parameters.write(bytemuck::cast_slice_mut(&mut slot.staged.contents()?[staged.parameters_offset..]));
        slot.staged.upload(&slot.uploaded, staged.word_count)
    }

    /// Has `queue` launch the step on the last upload, with the address for its report, and turns to
    /// the next slot.
    pub(super) fn finish_step(&mut self, queue: impl FnOnce(Pointer<f64>) -> Result<(), Error>) -> Result<(), Error> {
        self.slots[0].report.lend_to_kernels(queue)?;
        self.slots[0].busy = true;
        self.slots.rotate_left(1);
        Ok(())
    }

    pub(super) fn collect(&mut self, wait: Wait, reports: &mut Vec<StepReport>) -> Result<(), Error> {
        for slot in self.slots.iter_mut().filter(|slot| slot.busy) {
            if wait == Wait::No && !slot.report.is_ready()? {
                break;
            }
            slot.collect(reports)?;
        }
        Ok(())
    }
}

impl StagingSlot {
    fn collect(&mut self, reports: &mut Vec<StepReport>) -> Result<(), Error> {
        if self.busy {
            let report = self.report.contents()?;
            reports.push(StepReport { loss: report[0], gradient_norm: report[1] });
            self.busy = false;
        }
        Ok(())
    }
}

/// Checks the indices of a batch whose labels are valid, and copies it to `staged`, which will be copied to `uploaded`.
/// Without a step, the samples have no targets.
pub(super) fn write_indexed_batch(
    topology: &Topology,
    batch: &Batch,
    step: Option<&Step<'_>>,
    mut staged: &mut [u32],
    uploaded: Pointer<u32>,
) -> Result<StagedBatch, Error> {
    let sections = get_sections(topology, Capacity::from_batch(batch));
    let [slot_positions, _, group_stacks, samples, starts, indices] =
        sections.map(|words| staged.split_off_mut(..words).expect("the capacity covers the batch"));
    let copy_indices = || {
        let chunks = indices.par_chunks_mut(TASK_INDICES).zip(batch.indices().par_chunks(TASK_INDICES));
        chunks.try_for_each(|(target, source)| {
            target.copy_from_slice(source);
            Batch::validate_indices(source, topology)
        })
    };
    let ((), (total_weight, validated)) = rayon::join(
        || {
            fill_slots(batch, slot_positions, group_stacks);
            starts.copy_from_slice(batch.starts());
        },
        || rayon::join(|| fill_samples(batch, step, samples), copy_indices),
    );
    validated?;

    let get_section = |index: usize| uploaded.add(sections[..index].iter().sum());
    Ok(StagedBatch {
        batch: arguments::Batch {
            slot_positions: get_section(0),
            group_stacks: get_section(2),
            samples: get_section(3).cast(),
            starts: get_section(4),
            ends: get_section(4).add(1),
            indices: get_section(5),
            positions: batch.len() as u32,
            slots: sections[0] as u32,
        },
        parameters: get_section(1).cast(),
        unpack: None,
        total_weight,
        parameters_offset: sections[0],
        word_count: sections.iter().sum(),
    })
}

/// Returns the sum of the weights.
fn fill_samples(batch: &Batch, step: Option<&Step<'_>>, samples: &mut [u32]) -> f64 {
    let labeled = samples.par_chunks_exact_mut(SAMPLE_WORDS).zip(batch.labels()).enumerate();
    labeled
        .with_min_len(TASK_POSITIONS)
        .map(|(position, (words, label))| {
            let Target { result, weight } =
                step.map_or_else(Target::default, |step| step.loss.compute_target(label, step.lambda.get(position)));
            let psqt_bucket = label.psqt_bucket.into();
            Sample { result, weight, psqt_bucket }.write(bytemuck::cast_slice_mut(words));
            f64::from(weight)
        })
        .sum()
}

/// Sorts the positions by stack.
fn fill_slots(batch: &Batch, slot_positions: &mut [u32], group_stacks: &mut [u32]) {
    let mut counts = [0_usize; 256];
    for label in batch.labels() {
        counts[usize::from(label.stack)] += 1;
    }
    let (mut next, mut end) = ([0; 256], 0);
    for (stack, count) in counts.iter().enumerate() {
        next[stack] = end;
        end += count.next_multiple_of(GROUP);
        slot_positions[next[stack] + count..end].fill(NONE);
        group_stacks[next[stack] / GROUP..end / GROUP].fill(stack as u32);
    }
    group_stacks[end / GROUP..].fill(NONE);
    for (position, label) in (0..).zip(batch.labels()) {
        let slot = &mut next[usize::from(label.stack)];
        slot_positions[*slot] = position;
        *slot += 1;
    }
}
