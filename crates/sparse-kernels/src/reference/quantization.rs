//! From stored parameters to the engine's units and back for gradients, one element at a time.

use crate::{Clipping, Parameters, Rounding, Tensor, Topology};

/// A stored tensor and one of its rows. A dense layer's bias has a row for each neuron.
type Term = (Tensor, usize);

/// The stored rows that are added to one row of the engine's tensor. The terms of each inner list are summed first,
/// and those sums are then added in order.
fn list_addends(topology: &Topology, tensor: Tensor, row: usize) -> Vec<Vec<Term>> {
    match tensor {
        Tensor::Table(table) | Tensor::Psqt(table) => {
            let table = &topology.transformer.tables[table];
            let factors = table.factors.get_virtual_rows(row).iter();
            factors.map(|&factor| vec![(tensor, table.rows + factor as usize)]).collect()
        }
        Tensor::Weight(layer) | Tensor::Bias(layer) => {
            let outputs = topology.stack.dense(layer).outputs;
            let (groups, neuron) = (topology.stack.factors.get_virtual_rows(row / outputs), row % outputs);
            let shared = topology.get_shared_tensor(tensor).map(|shared| vec![(shared, neuron)]);
            let list_groups =
                |tensor| groups.iter().map(|&group| (tensor, group as usize * outputs + neuron)).collect();
            shared.into_iter().chain(topology.get_group_tensor(tensor).map(list_groups)).collect()
        }
        _ => Vec::new(),
    }
}

/// Adds to `values`, which are the real rows of `tensor`, their addends in `weights`. The sums are in `f32`, since the
/// integers depend on that.
pub(super) fn add_addends(topology: &Topology, weights: &Parameters, tensor: Tensor, values: &mut [f32]) {
    let columns = if let Tensor::Bias(_) = tensor { 1 } else { topology.shape(tensor)[1] };
    for (row, sums) in values.chunks_exact_mut(columns).enumerate() {
        for terms in list_addends(topology, tensor, row) {
            let terms: Vec<_> = terms.into_iter().map(|(source, row)| &weights[source][row * columns..]).collect();
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum += terms.iter().map(|term| term[column]).sum::<f32>();
            }
        }
    }
}

/// The engine's tensors with their rows and columns. A dense layer's bias has a row for each neuron.
fn list_engine_tensors(topology: &Topology) -> Vec<(Tensor, [usize; 2])> {
    let get_shape = |tensor| {
        let [rows, columns] = topology.shape(tensor);
        match tensor {
            _ if tensor.is_factorizer() => None,
            Tensor::Table(table) | Tensor::Psqt(table) => Some([topology.transformer.tables[table].rows, columns]),
            Tensor::Bias(_) => Some([columns, 1]),
            _ => Some([rows, columns]),
        }
    };
    let tensors = topology.tensors().into_iter();
    tensors.filter_map(|tensor| Some((tensor, get_shape(tensor)?))).collect()
}

/// The minimum and maximum integer value of a tensor.
fn get_integer_range(topology: &Topology, tensor: Tensor) -> [f32; 2] {
    let [min, max] = match tensor {
        Tensor::Table(_) | Tensor::TransformerBias => [-32768.0, 32767.0],
        _ => [f32::NEG_INFINITY, f32::INFINITY],
    };
    let table = tensor.table().map(|table| &topology.transformer.tables[table]);
    match (table, topology.limits(tensor)) {
        (Some(table), _) if table.factors.count() > 0 && table.clipping == Clipping::EachRow => [min, max],
        (_, Some(limits)) => [limits.min.round_ties_even().max(min), limits.max.round_ties_even().min(max)],
        (_, None) => [min, max],
    }
}

/// The weights that the forward pass uses. The product is in `f32`, since the integers depend on that.
pub(super) fn quantize_weights(topology: &Topology, weights: &Parameters) -> Parameters {
    let quantize_tensor = |(tensor, [rows, columns]): (Tensor, [usize; 2])| {
        let (scale, [min, max]) = (topology.scale(tensor), get_integer_range(topology, tensor));
        let mut values = weights[tensor][..rows * columns].to_vec();
        add_addends(topology, weights, tensor, &mut values);
        let rounding = topology.rounding(tensor);
        for value in &mut values {
            *value = match rounding {
                Rounding::Engine => (*value * scale).round_ties_even().clamp(min, max),
                Rounding::None => *value * scale,
            };
        }
        (tensor, values)
    };
    list_engine_tensors(topology).into_iter().map(quantize_tensor).collect()
}

/// The gradients of the stored parameters, given those of what [`quantize_weights`] returns.
pub(super) fn to_stored_gradients(topology: &Topology, gradients: &Parameters) -> Parameters {
    let mut stored = Parameters::zeros(topology);
    for (tensor, [_, columns]) in list_engine_tensors(topology) {
        let scale = topology.scale(tensor);
        for (row, gradient) in gradients[tensor].chunks_exact(columns).enumerate() {
            for (target, target_row) in list_addends(topology, tensor, row).into_iter().flatten().chain([(tensor, row)])
            {
                for (sum, term) in stored[target][target_row * columns..].iter_mut().zip(gradient) {
                    *sum += term * scale;
                }
            }
        }
    }
    stored
}
