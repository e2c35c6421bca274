//! The launches that compute the lists, the samples and the slots of a packed batch, and their output.

use super::Capacity;
use super::arguments::{self, GROUP, NONE, Unpack};
use super::driver::{DeviceAllocator, LaunchList, Memory, Shape};
use super::upload::{SAMPLE_WORDS, count_slots};
use crate::{Batch, Error, Label, Phase, Target, Topology};

/// What the kernels write. Steps run in order, so one set serves all staging slots.
pub(super) struct UnpackBuffers {
    stack_ranks: Memory<u32>,
    indices: Memory<u32>,
    ends: Memory<u32>,
    samples: Memory<[u32; SAMPLE_WORDS]>,
    slot_positions: Memory<u32>,
    group_stacks: Memory<u32>,
}

impl UnpackBuffers {
    pub(super) fn new(
        allocator: &mut DeviceAllocator<'_>,
        topology: &Topology,
        Capacity { positions, indices }: Capacity,
    ) -> Result<Self, Error> {
        let slot_count = count_slots(topology, positions);
        Ok(Self {
            stack_ranks: allocator.uninitialized(positions)?,
            // `download` also copies the gaps between the lists.
            indices: allocator.zeros(indices)?,
            ends: allocator.uninitialized(2 * positions)?,
            samples: allocator.uninitialized(positions)?,
            slot_positions: allocator.uninitialized(slot_count)?,
            group_stacks: allocator.uninitialized(slot_count / GROUP)?,
        })
    }

    pub(super) fn add_pointers(&self, argument: Unpack) -> Unpack {
        Unpack {
            stack_ranks: self.stack_ranks.start(),
            indices: self.indices.start(),
            ends: self.ends.start(),
            samples: self.samples.start().cast(),
            slot_positions: self.slot_positions.start(),
            group_stacks: self.group_stacks.start(),
            ..argument
        }
    }

    /// Waits for the kernels, and reads what they have made of `packed`. Each position's stack is that of its slot.
    ///
    /// Returns `None` if a list exceeds its capacity, or the slots do not hold each position once.
    pub(super) fn download(&self, topology: &Topology, packed: &Batch) -> Result<Option<(Batch, Vec<Target>)>, Error> {
        let slot_count = count_slots(topology, packed.len());
        let indices = read_prefix(&self.indices, packed.get_index_capacity() as usize)?;
        let ends = read_prefix(&self.ends, 2 * packed.len())?;
        let samples = read_prefix(&self.samples, packed.len())?;
        let slot_positions = read_prefix(&self.slot_positions, slot_count)?;
        let group_stacks = read_prefix(&self.group_stacks, slot_count / GROUP)?;

        let assemble_batch = || {
            let mut stacks = vec![None; packed.len()];
            for (slot, &position) in slot_positions.iter().enumerate().filter(|&(_, &position)| position != NONE) {
                let stack = u8::try_from(group_stacks[slot / GROUP]).ok()?;
                stacks.get_mut(position as usize)?.replace(stack).is_none().then_some(())?;
            }
            let get_list = |list: usize| {
                let (start, end) = (packed.starts()[list], ends[list]);
                indices.get(start as usize..end as usize).filter(|_| end <= packed.starts()[list + 1])
            };
            let (mut batch, mut targets) = (Batch::default(), Vec::new());
            for (position, (&label, [result, weight, psqt_bucket])) in packed.labels().iter().zip(samples).enumerate() {
                let label = Label { stack: stacks[position]?, psqt_bucket: psqt_bucket as u8, ..label };
                batch.push(get_list(2 * position)?, get_list(2 * position + 1)?, label);
                targets.push(Target { result: f32::from_bits(result), weight: f32::from_bits(weight) });
            }
            Some((batch, targets))
        };
        Ok(assemble_batch())
    }
}

fn read_prefix<T: bytemuck::Pod>(memory: &Memory<T>, len: usize) -> Result<Vec<T>, Error> {
    let mut values = vec![T::zeroed(); len];
    memory.read(0, &mut values)?;
    Ok(values)
}

impl Unpack {
    /// The batch that the launches leave.
    pub(super) fn describe_output(&self) -> arguments::Batch {
        arguments::Batch {
            indices: self.indices,
            starts: self.starts,
            ends: self.ends,
            samples: self.samples,
            slot_positions: self.slot_positions,
            group_stacks: self.group_stacks,
            positions: self.position_count,
            slots: self.slot_count,
        }
    }

    /// The launches add to counters that the upload has cleared, so they must run once for each upload.
    pub(super) fn record_launches(&self) -> LaunchList {
        let (mut list, position_count) = (LaunchList::default(), self.position_count as usize);
        list.phase = Phase::Sort;
        list.push_side(arguments::COMPUTE_FEATURES, Shape::from_thread_count(2 * position_count), self);
        list.push(arguments::COMPUTE_SAMPLES, Shape::from_thread_count(position_count), self);
        list.push(arguments::ASSIGN_SLOTS, Shape::from_thread_count(self.slot_count as usize), self);
        list
    }
}
