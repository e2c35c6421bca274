//! The second half of a step: from the gradient of the real rows to the next weights.

use std::mem::offset_of;
use std::ops::Range;

use super::arguments::{
    self, APPLY_GRADIENT, AVERAGE_AND_CLIP, Addends, BlockRange, CLEAR_GRADIENT, Element, FinishTotals, Fold,
    FoldRegion, GradientNorm, MAX_REGIONS, NORM_VECTORS, NormLoss, QUANTIZE, Quantizer, THREADS, Totals, UpdateRegion,
    VECTOR, WARP,
};
use super::driver::{LaunchList, Shape};
use super::layout::Region;
use super::links::Links;
use super::mirror::{Kernel, Pointer};
use super::network::Network;
use super::pass::Pass;
use super::shards::Shards;
use super::sort_buffers::count_rows;
use super::update_plan::UpdatePlan;
use crate::clip::Clip;
use crate::quantization;
use crate::update::RowRange;
use crate::{Buffer, Error, Phase, Rounding, Rule, Tensor, Update};

impl Pass<'_> {
    /// Records the gradient and the update. The update reads only `gradient` and the loss in `totals`, and both are
    /// plain sums over positions, so several ranks add theirs: before each exchange, `submit` gets the launches so far.
    pub(super) fn run_step(
        &self,
        update: &Update,
        report: Pointer<f64>,
        mut submit: impl FnMut(LaunchList) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let network = self.network;
        let plan = UpdatePlan::new(&network.topology, &network.layout, update);
        let mut list = match plan.needs_gradient(Tensor::TransformerBias) {
            true => self.record_gradient(|list| self.record_replay(list)),
            false => self.record_dense_gradient(),
        };
        list.phase = Phase::Optimizer;
        network.record_fold(&mut list, &plan);
        let mut flush = |list: &mut LaunchList| {
            let finished = std::mem::take(list);
            list.phase = Phase::Optimizer;
            submit(finished)
        };
        if let Some(shards) = &network.shards {
            flush(&mut list)?;
            shards.reduce_gradient(&network.gradient)?;
            self.record_norms(&mut list, &plan);
            flush(&mut list)?;
            shards.reduce_totals(&network.totals)?;
        } else {
            self.record_norms(&mut list, &plan);
        }
        let finish = FinishTotals {
            totals: network.totals.start().cast(),
            parameters: self.parameters,
            history: network.deferral.get_history(),
            report,
            variance_fraction: 1.0 - update.variance_decay,
            epsilon: Update::EPSILON.into(),
            uses_other_momentum: uses_even_momentum(update).into(),
        };
        list.push(arguments::FINISH_TOTALS, Shape { threads: WARP, ..Shape::from_grid([1; 3]) }, &finish);
        self.record_update(&mut list, &plan);
        flush(&mut list)?;
        match &network.shards {
            // The update has cleared only this rank's shard.
            Some(shards) => network.gradient.clear().and_then(|()| shards.gather_quantized(&network.quantized)),
            None => Ok(()),
        }
    }

    /// Null with several ranks, whose batches use other rows.
    fn get_used_rows(&self) -> Option<Pointer<u8>> {
        self.network.shards.is_none().then(|| self.workspace.sort.get_used_rows())
    }

    fn record_norms(&self, list: &mut LaunchList, plan: &UpdatePlan<'_>) {
        let local_ranges = self.network.shards.as_ref().map(Shards::get_norm_ranges);
        for (range, is_frozen) in plan.list_norm_ranges(&self.network.layout) {
            for range in intersect_with_all(range, local_ranges.as_deref()) {
                self.record_norm(list, range, is_frozen);
            }
        }
    }

    fn record_norm(&self, list: &mut LaunchList, range: Range<usize>, is_frozen: bool) {
        let (vectors, width) = (range.len() / VECTOR, self.network.layout.width());
        let flagged_len = (count_rows(self.network) * width).min(range.end).saturating_sub(range.start);
        let used_rows = self.get_used_rows().filter(|_| flagged_len > 0);
        let total_offset =
            if is_frozen { offset_of!(Totals, frozen_squared_norm) } else { offset_of!(Totals, squared_norm) };
        let norm = GradientNorm {
            gradient: self.network.gradient.start().add(range.start),
            used_rows: used_rows.map_or(Pointer::NULL, |used_rows| used_rows.add(range.start / width)),
            squared_norm: self.network.totals.start().add(total_offset / size_of::<f64>()),
            vectors: vectors as u64,
            flagged_vectors: used_rows.map_or(0, |_| (flagged_len / VECTOR) as u32),
            row_vectors: (width / VECTOR) as u32,
        };
        list.push(arguments::COMPUTE_GRADIENT_NORM, Shape::from_thread_count(vectors.div_ceil(NORM_VECTORS)), &norm);
    }

    fn record_update(&self, list: &mut LaunchList, plan: &UpdatePlan<'_>) {
        let (network, update) = (self.network, plan.update);
        let mut buffers = network.describe_buffers(Buffer::Weights);
        buffers.parameters = self.parameters;
        if uses_even_momentum(update) {
            std::mem::swap(&mut buffers.momentum, &mut buffers.other_momentum);
        }
        // Real rows read the new values of virtual rows and factorizers, so those come first.
        for is_real in [false, true] {
            let regions = network.layout.regions.iter().enumerate();
            let regions = regions
                .filter(|(_, region)| region.quantized.is_some() == is_real && plan.needs_gradient(region.tensor));
            let (mut before_norm_loss, mut rest, mut normalized) = (Vec::new(), Vec::new(), Vec::new());
            for (index, region) in regions {
                let group = plan.ranges[index][0].group;
                let has_norm_loss = update.norm_loss != 0.0 && region.tensor.table().is_none() && !group.frozen;
                // The output's bias has its norm loss before the gradient, and all else after.
                let is_split = has_norm_loss && region.tensor != Tensor::Bias(network.topology.stack.hidden.len());
                normalized.extend(has_norm_loss.then_some((region, group.learning_rate_multiplier)));
                for part in plan.ranges[index].iter().flat_map(|range| self.describe_update(index, range, plan)) {
                    let first_stages = if is_split { APPLY_GRADIENT } else { 0 };
                    before_norm_loss.extend(is_split.then_some(UpdateRegion { stages: first_stages, ..part }));
                    rest.push(UpdateRegion { stages: part.stages & !first_stages, ..part });
                }
            }
            record_regions(list, arguments::UPDATE, buffers, &before_norm_loss);
            for (region, learning_rate_multiplier) in normalized {
                self.record_norm_loss(list, region, learning_rate_multiplier);
            }
            record_regions(list, arguments::UPDATE, buffers, &rest);
        }
    }

    fn record_norm_loss(&self, list: &mut LaunchList, region: &Region, learning_rate_multiplier: f32) {
        let [rows, _] = self.network.topology.shape(region.tensor);
        let norm_loss = NormLoss {
            weights: self.network.get_pointer(Buffer::Weights, region),
            parameters: self.parameters,
            row_vectors: (region.len() / rows / VECTOR) as u32,
            epsilon: Update::EPSILON,
            learning_rate_multiplier,
        };
        list.push(arguments::APPLY_NORM_LOSS, Shape::from_grid([rows, 1, 1]), &norm_loss);
    }

    /// One for each part of `range`, in the region with `index`, that this rank updates.
    fn describe_update(&self, index: usize, range: &RowRange, plan: &UpdatePlan<'_>) -> Vec<UpdateRegion> {
        let (network, region, group) = (self.network, &self.network.layout.regions[index], range.group);
        let mut full_update = network.describe_group_update(index, range);
        full_update.pending_steps = network.deferral.get_pending_steps(index);
        full_update.stages = match group.frozen {
            false => full_update.stages | APPLY_GRADIENT | AVERAGE_AND_CLIP,
            true if plan.is_transformer_frozen && region.tensor.is_in_transformer() => CLEAR_GRADIENT,
            // The addends of frozen rows may have changed.
            true => full_update.stages | CLEAR_GRADIENT,
        };
        if let (Some(used_rows), Tensor::Table(_), Some(_)) = (self.get_used_rows(), region.tensor, region.quantized) {
            full_update.used_rows = used_rows.add(region.get_first_feature());
        }
        let local_rows = network.shards.as_ref().map(|shards| shards.get_updated_rows(region));
        let parts = intersect_with_all(range.rows.clone(), local_rows.as_ref().map(|rows| &rows[..]));
        parts.into_iter().map(|rows| full_update.restrict_to(rows)).collect()
    }
}

fn uses_even_momentum(update: &Update) -> bool {
    matches!(update.rule, Rule::Momentum { active_buffer: Buffer::EvenMomentum, .. })
}

/// The parts of `range` that lie within each of `others`, or all of it for `None`.
fn intersect_with_all(range: Range<usize>, others: Option<&[Range<usize>]>) -> Vec<Range<usize>> {
    let others = others.unwrap_or(std::slice::from_ref(&range));
    let parts = others.iter().map(|other| range.start.max(other.start)..range.end.min(other.end));
    parts.filter(|part| !part.is_empty()).collect()
}

impl Network {
    /// Makes the quantized weights those of `buffer`, if they are not.
    pub(super) fn quantize(&mut self, buffer: Buffer) -> Result<(), Error> {
        if self.quantized_source != Some(buffer) {
            self.check_gathered()?;
            self.quantized_source = None;
            let regions = (0..self.layout.regions.len()).map(|index| self.describe_quantization(index));
            let regions: Vec<_> = regions.filter(|region| region.stages != 0).collect();
            let mut list = LaunchList::default();
            record_regions(&mut list, arguments::UPDATE, self.describe_buffers(buffer), &regions);
            self.gpu.run(&list)?;
        }
        self.quantized_source = Some(buffer);
        Ok(())
    }

    fn record_fold(&self, list: &mut LaunchList, plan: &UpdatePlan<'_>) {
        let describe = |links: &Links| {
            let [region, real_region] =
                [links.addend_region, links.real_region].map(|index| &self.layout.regions[index]);
            plan.needs_gradient(region.tensor).then(|| FoldRegion {
                blocks: BlockRange::from_region(region),
                sources: links.by_addend_row.get_pointers(),
                from: self.gradient.start().add(real_region.offset),
                to: self.gradient.start().add(region.offset),
            })
        };
        let regions: Vec<_> = self.links.iter().filter_map(describe).collect();
        for (regions, region_count, shape) in assign_blocks(&regions, |region| &mut region.blocks) {
            list.push(arguments::FOLD_GRADIENT, shape, &Fold { regions, region_count });
        }
    }

    /// An update without regions, whose weights are those of `weights`.
    pub(super) fn describe_buffers(&self, weights: Buffer) -> arguments::Update {
        let get_start = |buffer| self.get_pointer(buffer, &self.layout.regions[0]);
        arguments::Update {
            weights: get_start(weights),
            variance: get_start(Buffer::Variance),
            momentum: get_start(Buffer::Momentum),
            other_momentum: get_start(Buffer::EvenMomentum),
            averaged: get_start(Buffer::Averaged),
            anchor: get_start(Buffer::Anchor),
            gradient: self.gradient.start(),
            totals: self.totals.start().cast(),
            history: self.deferral.get_history(),
            ..arguments::Update::default()
        }
    }

    /// [`Self::describe_quantization`] with the group and the clip of `range`.
    pub(super) fn describe_group_update(&self, index: usize, range: &RowRange) -> UpdateRegion {
        let mut region = UpdateRegion {
            learning_rate_multiplier: range.group.learning_rate_multiplier,
            weight_decay: range.group.weight_decay,
            anchor_strength: range.group.anchor_strength,
            ..self.describe_quantization(index)
        };
        if let Some(Clip { min, max, binds_sum }) = range.clip {
            (region.min, region.max, region.clips_sum) = (min, max, binds_sum.into());
        }
        region
    }

    /// `stages` is [`QUANTIZE`] for real rows, and else empty.
    fn describe_quantization(&self, index: usize) -> UpdateRegion {
        let region = &self.layout.regions[index];
        let quantization::Quantizer { scale, rounding, min, max } =
            quantization::Quantizer::new(&self.topology, region.tensor);
        let (element, offset) = region.quantized.unwrap_or((Element::F32, 0));
        let describe_addends = |are_groups: bool| {
            let all_links = self.links.iter().filter(|links| links.real_region == index);
            let mut addends = all_links.map(|links| (&self.layout.regions[links.addend_region], &links.by_real_row));
            let addends = addends.find(|(region, _)| {
                matches!(region.tensor, Tensor::GroupWeight(_) | Tensor::GroupBias(_)) == are_groups
            });
            addends.map_or_else(Addends::default, |(region, lists)| Addends {
                offset: region.offset as u64,
                lists: lists.get_pointers(),
            })
        };
        UpdateRegion {
            blocks: BlockRange::from_region(region),
            stages: region.quantized.map_or(0, |_| QUANTIZE),
            offset: region.offset as u64,
            factors: describe_addends(false),
            groups: describe_addends(true),
            quantizer: Quantizer {
                target: self.quantized.start().add(offset),
                element,
                rounds: (rounding == Rounding::Engine).into(),
                scale,
                min,
                max,
            },
            min: f32::NEG_INFINITY,
            max: f32::INFINITY,
            ..UpdateRegion::default()
        }
    }
}

pub(super) fn record_regions(
    list: &mut LaunchList,
    kernel: Kernel<arguments::Update>,
    buffers: arguments::Update,
    regions: &[UpdateRegion],
) {
    for (regions, region_count, shape) in assign_blocks(regions, |region| &mut region.blocks) {
        list.push(kernel, shape, &arguments::Update { regions, region_count, ..buffers });
    }
}

/// Divides regions among launches, and each launch's blocks among its regions.
fn assign_blocks<R: Copy + Default>(
    regions: &[R],
    get_blocks: fn(&mut R) -> &mut BlockRange,
) -> impl Iterator<Item = ([R; MAX_REGIONS], u32, Shape)> {
    regions.chunks(MAX_REGIONS).map(move |chunk| {
        let (mut array, mut block_count) = ([R::default(); MAX_REGIONS], 0);
        for (target, region) in array.iter_mut().zip(chunk) {
            *target = *region;
            let blocks = get_blocks(target);
            blocks.first_block = block_count as u32;
            block_count += (blocks.vectors as usize).div_ceil(THREADS);
        }
        (array, chunk.len() as u32, Shape::from_grid([block_count, 1, 1]))
    })
}

impl BlockRange {
    fn from_region(region: &Region) -> Self {
        Self { first_block: 0, vectors: (region.len() / VECTOR) as u32, row_vectors: (region.stride() / VECTOR) as u32 }
    }
}

impl UpdateRegion {
    fn restrict_to(mut self, rows: Range<usize>) -> Self {
        let first = rows.start * self.blocks.row_vectors as usize * VECTOR;
        self.offset += first as u64;
        for starts in [&mut self.factors.lists.starts, &mut self.groups.lists.starts] {
            if starts.0 != 0 {
                *starts = starts.add(rows.start);
            }
        }
        // `used_rows` and `pending_steps` are set only for real rows without shards, which are one range.
        self.quantizer.target = self.quantizer.target.add(first * self.quantizer.element.bytes());
        self.blocks.vectors = rows.len() as u32 * self.blocks.row_vectors;
        self
    }
}
