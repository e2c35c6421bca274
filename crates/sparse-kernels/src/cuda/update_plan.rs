//! The parameter groups of one step, as ranges of the device's regions.

use std::ops::Range;

use super::layout::{Layout, Region};
use crate::update::RowRange;
use crate::{Tensor, Topology, Update};

/// What one step does with each region.
pub(super) struct UpdatePlan<'a> {
    pub(super) update: &'a Update,
    /// For each region, ranges that cover its rows, which are numbered within the region.
    pub(super) ranges: Vec<Vec<RowRange>>,
    pub(super) is_transformer_frozen: bool,
}

impl<'a> UpdatePlan<'a> {
    pub(super) fn new(topology: &Topology, layout: &Layout, update: &'a Update) -> Self {
        let split_region = |region: &Region| {
            let mut ranges = update.split_rows(topology, region.tensor);
            if region.tensor.table().is_none() {
                ranges[0].rows = 0..region.rows;
                return ranges;
            }
            ranges.retain(|range| (region.first_row..region.first_row + region.rows).contains(&range.rows.start));
            for RowRange { rows, .. } in &mut ranges {
                *rows = rows.start - region.first_row..rows.end - region.first_row;
            }
            ranges
        };
        let ranges: Vec<_> = layout.regions.iter().map(split_region).collect();
        let transformer_regions =
            layout.regions.iter().zip(&ranges).filter(|(region, _)| region.tensor.is_in_transformer());
        let is_transformer_frozen = transformer_regions.flat_map(|(_, ranges)| ranges).all(|range| range.group.frozen);
        Self { update, ranges, is_transformer_frozen }
    }

    /// Whether the step needs the gradient of `tensor`. That of a frozen transformer counts only in clipping.
    pub(super) fn needs_gradient(&self, tensor: Tensor) -> bool {
        !(tensor.is_in_transformer() && self.is_transformer_frozen && self.update.max_gradient_norm.is_none())
    }

    /// The longest ranges of the flat arrays that have a gradient and are all frozen or all trainable, each with `is_frozen`.
    pub(super) fn list_norm_ranges(&self, layout: &Layout) -> Vec<(Range<usize>, bool)> {
        let mut merged: Vec<(Range<usize>, bool)> = Vec::new();
        let regions = layout.regions.iter().zip(&self.ranges);
        for (region, ranges) in regions.filter(|(region, _)| self.needs_gradient(region.tensor)) {
            for RowRange { rows, group, .. } in ranges {
                let [start, end] = [rows.start, rows.end].map(|row| region.offset + row * region.stride());
                match merged.last_mut() {
                    Some((last, is_frozen)) if last.end == start && *is_frozen == group.frozen => last.end = end,
                    _ => merged.push((start..end, group.frozen)),
                }
            }
        }
        merged
    }
}
