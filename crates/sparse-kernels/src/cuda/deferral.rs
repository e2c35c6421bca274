//! Which tables defer the update of their unused rows, and the launches that replay it. See [`crate::deferral`].
//!
//! Only real rows defer. Virtual rows are few, and a replayed row adds their current values when it is quantized.

use super::arguments::{self, MAX_PENDING_STEPS, PastStep, PendingSteps, StepHistory, UpdateRegion};
use super::driver::{DeviceAllocator, LaunchList, Memory, Shape};
use super::layout::Region;
use super::mirror::Pointer;
use super::network::Network;
use super::pass::Pass;
use super::update::record_regions;
use super::update_plan::UpdatePlan;
use crate::{Buffer, Error, ParameterGroup, Phase, Tensor, Update};

/// A batch uses nearly all rows of a smaller table, so two more launches would gain nothing.
const DEFAULT_MIN_ROWS: usize = 1024;

pub(super) struct Deferral {
    /// Tables with fewer real rows are updated whole.
    pub(super) min_rows: usize,
    /// Those that may have pending steps.
    tables: Vec<DeferredTable>,
    /// For each feature, the number of the latest steps that it lacks. It is valid only for the rows of `tables`.
    pending_steps: Memory<u8>,
    past_steps: Memory<PastStep>,
    step_count: Memory<u32>,
}

struct DeferredTable {
    region_index: usize,
    /// The history holds only what all tables share, so this must be the same in all pending steps.
    group: ParameterGroup,
    update: UpdateRegion,
}

impl Deferral {
    pub(super) fn new(allocator: &mut DeviceAllocator<'_>, row_count: usize) -> Result<Self, Error> {
        Ok(Self {
            min_rows: DEFAULT_MIN_ROWS,
            tables: Vec::new(),
            pending_steps: allocator.zeros(row_count)?,
            past_steps: allocator.uninitialized(MAX_PENDING_STEPS)?,
            step_count: allocator.zeros(1)?,
        })
    }

    pub(super) fn get_history(&self) -> StepHistory {
        StepHistory { steps: self.past_steps.start(), step_count: self.step_count.start() }
    }

    /// Null if the region with `region_index` is updated whole.
    pub(super) fn get_pending_steps(&self, region_index: usize) -> Pointer<u8> {
        let table = self.tables.iter().find(|table| table.region_index == region_index);
        table.map_or(Pointer::NULL, |table| table.update.pending_steps)
    }
}

impl Network {
    /// Selects the tables that defer in a step with `update`. If they or their groups change, all rows are replayed.
    pub(super) fn select_deferred_tables(&mut self, update: &Update) -> Result<(), Error> {
        let plan = UpdatePlan::new(&self.topology, &self.layout, update);
        let select_table = |(region_index, region): (usize, &Region)| {
            let range = &plan.ranges[region_index][0];
            // Other ranks use other rows, and clipping a sum reads virtual rows of the same step.
            let can_defer = self.shards.is_none() && !range.clips_sum() && !range.group.frozen;
            let is_large_table = matches!(region.tensor, Tensor::Table(_)) && region.rows >= self.deferral.min_rows;
            (can_defer && is_large_table).then(|| DeferredTable {
                region_index,
                group: range.group,
                update: UpdateRegion {
                    pending_steps: self.deferral.pending_steps.start().add(region.get_first_feature()),
                    ..self.describe_group_update(region_index, range)
                },
            })
        };
        let tables: Vec<_> = self.layout.get_transformer_regions().enumerate().filter_map(select_table).collect();
        let get_key = |table: &DeferredTable| (table.region_index, table.group);
        if tables.iter().map(get_key).ne(self.deferral.tables.iter().map(get_key)) {
            self.replay_all_rows()?;
            self.deferral.pending_steps.clear()?;
            self.deferral.tables = tables;
        }
        Ok(())
    }

    /// Queues the replay of all pending steps. It must precede any access to the buffers other than a step's.
    pub(super) fn replay_all_rows(&mut self) -> Result<(), Error> {
        let mut list = LaunchList::default();
        self.record_replay(&mut list, None);
        self.deferral.tables.clear();
        self.gpu.run(&list)
    }

    /// Without `used_rows`, every row counts as used.
    fn record_replay(&self, list: &mut LaunchList, used_rows: Option<Pointer<u8>>) {
        let describe_table = |table: &DeferredTable| {
            let first_feature = self.layout.regions[table.region_index].get_first_feature();
            UpdateRegion { used_rows: used_rows.map_or(Pointer::NULL, |rows| rows.add(first_feature)), ..table.update }
        };
        let regions: Vec<_> = self.deferral.tables.iter().map(describe_table).collect();
        record_regions(list, arguments::REPLAY_UPDATES, self.describe_buffers(Buffer::Weights), &regions);
    }
}

impl Pass<'_> {
    /// Brings the rows that the sorted lists use up to date, and counts this step as pending for the others.
    pub(super) fn record_replay(&self, list: &mut LaunchList) {
        let (deferral, used_rows) = (&self.network.deferral, self.workspace.sort.get_used_rows());
        if deferral.tables.is_empty() {
            return;
        }
        list.phase = Phase::Optimizer;
        self.network.record_replay(list, Some(used_rows));
        let row_count = deferral.pending_steps.len();
        let count =
            PendingSteps { pending_steps: deferral.pending_steps.start(), used_rows, row_count: row_count as u32 };
        list.push_side(arguments::COUNT_PENDING_STEPS, Shape::from_thread_count(row_count), &count);
    }
}
