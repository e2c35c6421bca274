//! Weights for a larger model that evaluate exactly as those of a smaller one.

mod buckets;
mod index_map;
mod layers;
mod plan;
mod tables;

use nnue_format::Part;
use nnue_sparse_kernels::Tensor;
use rayon::prelude::*;

use self::index_map::{IndexMap, repeat_map};
use self::plan::{GrowthPlan, to_growth_error};
use self::tables::FactorHandling;
use crate::coalesced::{Addends, CoalescedTensor};
use crate::model::{to_part, to_tensor};
use crate::source::rows_per_task;
use crate::{Error, Initial, Model, Source};

/// The middle of a clipped activation's range, so that a new neuron starts neither off nor saturated.
const NEW_NEURON_BIAS: f32 = 0.5;

/// The weights of a larger model, whose net gives the same two raw outputs as the source's in every position.
///
/// A new neuron has random incoming weights and zero outgoing weights, so it changes nothing at first but has a
/// gradient of its own. A new layer stack or king bucket copies the one that it splits. An added input block is zero
/// in the old neurons.
///
/// ```
/// use nnue_model::{Grown, Initial, Model};
///
/// let small = Model::factorised("sfnnv5,l1=16".parse()?)?;
/// let large = Model::factorised("sfnnv5,l1=32,stacks=16".parse()?)?;
/// let grown = Grown::new(Box::new(Initial::new(&small, 1)), &large, 2)?;
/// assert_eq!(large.export(&grown)?.network.architecture().l1(), 32);
/// assert!(Grown::new(Box::new(grown), &small, 3).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Grown<'a> {
    source: Box<dyn Source + 'a>,
    model: Model,
    seed: u64,
    /// A tensor that is not listed is zero.
    tensors: Vec<(Tensor, TensorMap)>,
}

/// The origin of each value of one tensor.
struct TensorMap {
    source: Option<SourceTensor>,
    rows: IndexMap,
    columns: IndexMap,
    new_values: NewValues,
}

struct SourceTensor {
    tensor: Tensor,
    /// The factors to add, unless they are copied on their own.
    addends: Option<Addends>,
    multiplier: f32,
}

/// The values that have no origin in the source.
#[derive(Clone, Copy, PartialEq)]
enum NewValues {
    /// New columns are new neurons, and get initial weights. The rest is zero.
    InitialColumns,
    /// Likewise for new rows.
    InitialRows,
    Constant(f32),
}

impl<'a> Grown<'a> {
    /// Grows `source` into `target`. `seed` determines the new neurons' weights.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Growth`] with the reason if `target` cannot evaluate exactly as `source` does, and other errors
    /// if `source` cannot be read.
    pub fn new(source: Box<dyn Source + 'a>, target: &Model, seed: u64) -> Result<Self, Error> {
        let plan = GrowthPlan::new(source.model(), target)?;
        let mut tensors = Vec::new();
        for part in target.tensors().into_iter().filter_map(to_part) {
            let source_part = plan.find_source_part(source.model(), part);
            if let Some(source_part) = source_part {
                check_limits(&*source, source_part, target, part)?;
            }
            tensors.push((to_tensor(part), map_tensor(&plan, &*source, source_part, part)?));
        }
        // With the source's own seed, new neurons would start as the old ones did.
        let seed = seed.wrapping_add(source.model().shapes.parameter_count() as u64);
        Ok(Self { source, model: target.clone(), seed, tensors })
    }
}

fn map_tensor(
    plan: &GrowthPlan,
    source: &dyn Source,
    source_part: Option<Part>,
    part: Part,
) -> Result<TensorMap, Error> {
    let map_outputs = |layer: usize| {
        let old_outputs = source.model().network_spec().layers[layer].outputs;
        repeat_map(&plan.layers[layer].outputs, old_outputs, plan.stacks.iter().copied())
    };
    let one_row = vec![Some(0)];
    let (rows, columns, new_values) = match part {
        Part::Table(table) => (plan.tables[table].rows.clone(), plan.columns.clone(), NewValues::InitialColumns),
        Part::Psqt(table) => (plan.tables[table].rows.clone(), plan.psqt_columns.clone(), NewValues::Constant(0.0)),
        Part::TransformerBias => (one_row, plan.columns.clone(), NewValues::InitialColumns),
        Part::LayerWeights(layer) => (map_outputs(layer), plan.layers[layer].inputs.clone(), NewValues::InitialRows),
        Part::LayerBias(layer) => (one_row, map_outputs(layer), NewValues::Constant(NEW_NEURON_BIAS)),
    };
    let factors = to_tensor(part).table().map_or(FactorHandling::Coalesced, |table| plan.tables[table].factors);
    let open_source = |tensor| {
        let addends = (factors == FactorHandling::Coalesced).then(|| Addends::read(source, tensor)).transpose()?;
        let multiplier = if factors == FactorHandling::Halved { 0.5 } else { 1.0 };
        Ok::<_, Error>(SourceTensor { tensor, addends, multiplier })
    };
    let source = source_part.map(to_tensor).map(open_source).transpose()?;
    Ok(TensorMap { source, rows, columns, new_values })
}

/// Checks that exporting `part` of `target` gives the integers that exporting `source_part` does.
fn check_limits(source: &dyn Source, source_part: Part, target: &Model, part: Part) -> Result<(), Error> {
    let (old, new) = (source.model().quantizer(source_part), target.quantizer(part));
    let [old_type, new_type] = [(source.model(), source_part), (target, part)]
        .map(|(model, part)| model.network_spec().get_tensor(part).value_type);
    let reject = |reason| Err(to_growth_error(source.model(), target, reason));
    if old.scale != new.scale || old_type.range().is_some() != new_type.range().is_some() {
        return reject(format!("the scale or the number type of {source_part} would change"));
    }
    if old.limits == new.limits || new_type.range().is_none() {
        return Ok(());
    }
    for extreme in compute_extremes(source, to_tensor(source_part))? {
        let value = (extreme * old.scale).round_ties_even() as i32;
        let [expected, actual] =
            [old, new].map(|quantizer| quantizer.limits.map_or(value, |(min, max)| value.clamp(min, max)));
        if expected != actual {
            return reject(format!("the other limits of {part} would turn the weight {expected} into {actual}"));
        }
    }
    Ok(())
}

/// The minimum and the maximum of a coalesced tensor and zero.
fn compute_extremes(source: &dyn Source, tensor: Tensor) -> Result<[f32; 2], Error> {
    let coalesced = CoalescedTensor::new(source, tensor)?;
    let (row_count, [_, columns]) = (source.model().shapes.count_real_rows(tensor), source.model().shape(tensor));
    let task_rows = rows_per_task(columns);
    let merge = |[min, max]: [f32; 2], [other_min, other_max]: [f32; 2]| [min.min(other_min), max.max(other_max)];
    let scan_rows = |first_row: usize| {
        let mut values = vec![0.0; task_rows.min(row_count - first_row) * columns];
        coalesced.read(first_row, &mut values)?;
        Ok(values.into_iter().map(|value| [value; 2]).fold([0.0; 2], merge))
    };
    (0..row_count).into_par_iter().step_by(task_rows).map(scan_rows).try_reduce(|| [0.0; 2], |a, b| Ok(merge(a, b)))
}

impl Grown<'_> {
    fn read_source_row(&self, source: &SourceTensor, row: usize, out: &mut Vec<f32>) -> Result<(), Error> {
        let topology = &self.source.model().shapes;
        out.resize(topology.shape(source.tensor)[1], 0.0);
        self.source.read(source.tensor, row, out)?;
        if let Some(addends) = &source.addends {
            addends.add_to(topology, source.tensor, row, out);
        }
        out.iter_mut().for_each(|value| *value *= source.multiplier);
        Ok(())
    }
}

impl Source for Grown<'_> {
    fn model(&self) -> &Model {
        &self.model
    }

    fn read(&self, tensor: Tensor, first_row: usize, out: &mut [f32]) -> Result<(), Error> {
        let Some((_, map)) = self.tensors.iter().find(|(other, _)| *other == tensor) else {
            out.fill(0.0);
            return Ok(());
        };
        let initial = Initial::new(&self.model, self.seed);
        let has_new_columns = map.columns.contains(&None);
        let mut source_values = Vec::new();
        for (row, out) in (first_row..).zip(out.chunks_exact_mut(map.columns.len())) {
            match map.new_values {
                NewValues::InitialRows if map.rows[row].is_none() => {
                    initial.read(tensor, row, out)?;
                    continue;
                }
                NewValues::InitialColumns if has_new_columns => initial.read(tensor, row, out)?,
                NewValues::Constant(value) => out.fill(value),
                _ => out.fill(0.0),
            }
            source_values.clear();
            if let Some((source, source_row)) = map.source.as_ref().zip(map.rows[row]) {
                self.read_source_row(source, source_row, &mut source_values)?;
            }
            for (value, column) in out.iter_mut().zip(&map.columns) {
                if let Some(column) = *column {
                    *value = source_values.get(column).copied().unwrap_or(0.0);
                }
            }
        }
        Ok(())
    }
}
