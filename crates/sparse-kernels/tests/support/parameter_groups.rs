//! Checks of parameter groups, factors and changes of precision. Each takes a function that makes the backend.

use nnue_sparse_kernels::ParameterSelector::{
    self, Biases, DenseWeights, FactorizerWeights, RealRows, Tables, VirtualRows,
};
use nnue_sparse_kernels::*;

use super::agreement::{self, BackendFactory};
use super::{
    create_batch, create_factorized_topology, create_hierarchical_table, create_i8_table, create_stack_factors,
    create_weights, find_small_topology, load_weights, read_buffer,
};

const FROZEN: ParameterGroup = ParameterGroup { frozen: true, ..create_group(1.0, 0.0, 0.0) };

const fn create_group(learning_rate_multiplier: f32, weight_decay: f32, anchor_strength: f32) -> ParameterGroup {
    ParameterGroup { learning_rate_multiplier, weight_decay, anchor_strength, frozen: false }
}

fn create_adamw(groups: ParameterGroups) -> Optimizer {
    let method = Method::AdamW(AdamW { beta1: 0.8, beta2: 0.95, epsilon: 1e-6, bias_correction: true });
    Optimizer { method, groups, ..Optimizer::default() }
}

/// Every setting, on whole tensors and on parts of the first two tables. Table 0 needs 37 virtual rows.
pub fn create_mixed_groups() -> ParameterGroups {
    ParameterGroups::from_iter([
        (Tables, create_group(0.5, 0.3, 0.0)),
        (RealRows(1), FROZEN),
        (VirtualRows(0, 3..20), create_group(0.15, 0.0, 9.0)),
        (VirtualRows(0, 11..37), FROZEN),
        (VirtualRows(0, 30..31), create_group(2.0, 1.0, 0.0)),
        (DenseWeights, create_group(1.5, 0.2, 4.0)),
        (FactorizerWeights, create_group(0.25, 0.6, 2.0)),
        (Biases, create_group(0.7, 0.0, 5.0)),
        (ParameterSelector::Tensor(Tensor::Weight(1)), FROZEN),
        (ParameterSelector::Tensor(Tensor::GroupBias(0)), FROZEN),
    ])
}

fn create_frozen_transformer_groups() -> ParameterGroups {
    ParameterGroups::from_iter([(Tables, FROZEN), (ParameterSelector::Tensor(Tensor::TransformerBias), FROZEN)])
}

/// Optimizers for the small topologies "factorized" and "odd".
pub fn create_optimizers() -> Vec<Optimizer> {
    let with = |method| Optimizer { method, ..create_adamw(create_mixed_groups()) };
    let lookahead = Lookahead { alpha: 0.5, steps: 2 };
    // For the norm loss, which tables do not have.
    let ranger21_groups = [(Tables, FROZEN), (FactorizerWeights, FROZEN), (Biases, create_group(0.5, 0.0, 3.0))];
    let mut optimizers = vec![
        Optimizer { table_clipping_interval: 2, ..create_adamw(create_mixed_groups()) },
        Optimizer { max_gradient_norm: Some(1e-3), ..create_adamw(create_mixed_groups()) },
        with(Method::RangerLite { pnm_momentum: Some(1.0), lookahead, stable_weight_decay: false }),
        with(Method::ScheduleFree { warmup_steps: 2 }),
        Optimizer { groups: ranger21_groups.into_iter().collect(), ..with(Method::Ranger21) },
    ];
    // The backward pass is skipped, skipped on the CPU thanks to the bound, and needed for clipping.
    for max_gradient_norm in [None, Some(1e3), Some(1e-3)] {
        optimizers.push(Optimizer { max_gradient_norm, ..create_adamw(create_frozen_transformer_groups()) });
    }
    optimizers
}

fn train_step(backend: &mut dyn Backend, optimizer: &Optimizer, progress: &mut Progress, learning_rate: f64) {
    let batch = create_batch(backend.topology(), 48, 24, progress.steps);
    let update = optimizer.advance(progress, learning_rate);
    backend.train(&batch, &Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update }).unwrap();
}

pub fn updates_agree(create_backend: BackendFactory<'_>) {
    let [factorized, mut odd] = ["factorized", "odd"].map(find_small_topology);
    odd.stack.factors = create_stack_factors(odd.stack.buckets);
    for (index, optimizer) in create_optimizers().iter().enumerate() {
        agreement::updates_agree_on(create_backend, "factorized", &factorized, optimizer, 3);
        // PSQT weights and padded layers, with mixed groups and with a frozen transformer.
        if matches!(index, 0 | 5) {
            agreement::updates_agree_on(create_backend, "odd", &odd, optimizer, 2);
        }
    }
}

/// The first step of AdamW has a closed form, given the gradient in the momentum.
pub fn first_step_follows_each_group(create_backend: BackendFactory<'_>) {
    let mut topology = find_small_topology("factorized");
    topology.transformer.tables.iter_mut().for_each(|table| table.limits = None);
    topology.stack.hidden.iter_mut().for_each(|hidden| hidden.dense.limits = None);
    topology.stack.output.limits = None;
    let (optimizer, learning_rate) = (create_adamw(create_mixed_groups()), 0.01);
    let (before, anchors) = (create_weights(&topology, 1), create_weights(&topology, 2));
    let mut backend = create_backend(topology.clone());
    load_weights(backend.as_mut(), &optimizer, &before);
    anchors.iter().for_each(|(tensor, values)| backend.write(Buffer::Anchor, tensor, values).unwrap());
    train_step(backend.as_mut(), &optimizer, &mut Progress::default(), learning_rate.into());

    let [after, momentum] = [Buffer::Weights, Buffer::Momentum].map(|buffer| read_buffer(backend.as_mut(), buffer));
    let (table, real_rows) = (Tensor::Table(0), topology.transformer.tables[0].rows);
    for (tensor, row, group) in [
        (table, 0, create_group(0.5, 0.3, 0.0)),
        (table, real_rows + 2, create_group(0.5, 0.3, 0.0)),
        (table, real_rows + 3, create_group(0.15, 0.0, 9.0)),
        (table, real_rows + 11, FROZEN),
        (table, real_rows + 30, create_group(2.0, 1.0, 0.0)),
        (table, real_rows + 36, FROZEN),
        (table, real_rows + 37, create_group(0.5, 0.3, 0.0)),
        (Tensor::Table(1), 0, FROZEN),
        (Tensor::Weight(0), 40, create_group(1.5, 0.2, 4.0)),
        (Tensor::Weight(1), 40, FROZEN),
        (Tensor::GroupWeight(2), 1, create_group(0.25, 0.6, 2.0)),
        (Tensor::GroupBias(1), 0, create_group(0.7, 0.0, 5.0)),
    ] {
        let (rate, [_, columns]) = (learning_rate * group.learning_rate_multiplier, topology.shape(tensor));
        let elements = row * columns..(row + 1) * columns;
        assert_eq!(
            momentum[tensor][elements.clone()].iter().all(|&value| value == 0.0),
            group.frozen,
            "{tensor}, {row}"
        );
        for index in elements {
            let gradient = momentum[tensor][index] / 0.2;
            let stepped =
                before[tensor][index] * (1.0 - rate * group.weight_decay) - rate * gradient / (gradient.abs() + 1e-6);
            let expected = stepped + rate * group.anchor_strength * (anchors[tensor][index] - stepped);
            let tolerance = if group.frozen { 0.0 } else { 1e-6 };
            assert!((after[tensor][index] - expected).abs() <= tolerance, "{tensor}, row {row}, element {index}");
        }
    }
}

/// The largest magnitudes, in the engine's units, of table 0's summed rows and of layer 1's effective weights.
fn compute_max_sums(topology: &Topology, weights: &Parameters) -> [f32; 2] {
    let (table, width) = (&topology.transformer.tables[0], topology.transformer.width);
    let get_row = |row: usize| &weights[Tensor::Table(0)][row * width..][..width];
    let table_sums = (0..table.rows * width).map(|index| {
        let virtual_rows = table.factors.get_virtual_rows(index / width).iter().map(|&row| table.rows + row as usize);
        virtual_rows.chain([index / width]).map(|row| get_row(row)[index % width]).sum::<f32>() * 256.0
    });
    let stack_len = topology.len(Tensor::Weight(1)) / topology.stack.buckets;
    let dense_sums = weights[Tensor::Weight(1)].iter().enumerate().map(|(index, own)| {
        let groups = topology.stack.factors.get_virtual_rows(index / stack_len).iter();
        let group_weights =
            groups.map(|&group| weights[Tensor::GroupWeight(1)][group as usize * stack_len + index % stack_len]);
        (own + group_weights.sum::<f32>()) * 64.0
    });
    [table_sums.map(f32::abs).fold(0.0, f32::max), dense_sums.map(f32::abs).fold(0.0, f32::max)]
}

pub fn limits_bind_the_sums(create_backend: BackendFactory<'_>) {
    let topology = create_factorized_topology(vec![create_hierarchical_table(61)], 32, 7);
    let optimizer = Optimizer { table_clipping_interval: 2, ..create_adamw(ParameterGroups::default()) };
    let (mut backend, mut progress) = (create_backend(topology.clone()), Progress::default());
    load_weights(backend.as_mut(), &optimizer, &create_weights(&topology, 1));
    for is_table_clipped in [false, true, false, true] {
        train_step(backend.as_mut(), &optimizer, &mut progress, 0.6);
        let weights = read_buffer(backend.as_mut(), Buffer::Weights);
        let [table_max, dense_max] = compute_max_sums(&topology, &weights);
        assert!((dense_max - 127.0).abs() <= 0.01, "{dense_max}");
        assert!(if is_table_clipped { (table_max - 50.0).abs() <= 0.01 } else { table_max > 60.0 }, "{table_max}");

        // The forward pass clamps the sums that are out of range, as clipping would.
        let (mut clipped, mut reference) = (weights, Reference::new(topology.clone()).unwrap());
        topology.clip(&mut clipped);
        *reference.buffer(Buffer::Weights) = clipped;
        let batch = create_batch(&topology, 40, 24, 9);
        assert_eq!(
            backend.evaluate(&batch, Buffer::Weights).unwrap(),
            reference.evaluate(&batch, Buffer::Weights).unwrap()
        );
    }
}

/// The batch uses every third stack below 150.
pub fn many_factorized_stacks_agree(create_backend: BackendFactory<'_>) {
    for stack_count in [192, 256] {
        let topology = create_factorized_topology(vec![create_i8_table(45)], 34, stack_count);
        let (source, mut batch) = (create_batch(&topology, 120, 24, 4), Batch::default());
        for (position, &label) in source.labels().iter().enumerate() {
            let stack = if position == 0 { stack_count - 1 } else { position % 50 * 3 } as u8;
            batch.push(source.active(2 * position), source.active(2 * position + 1), Label { stack, ..label });
        }
        let [actual, expected] = agreement::create_backend_pair(create_backend, &topology, &Optimizer::default())
            .map(|mut backend| backend.evaluate(&batch, Buffer::Weights).unwrap());
        assert_eq!(actual, expected);
        agreement::gradients_agree_for(create_backend, "many stacks", &topology, batch);
    }
}

/// After each change, the backend computes what one that was created with that precision does.
pub fn precision_changes_keep_the_state(create_backend: BackendFactory<'_>) {
    let (topology, optimizer) = (find_small_topology("factorized"), create_adamw(ParameterGroups::default()));
    let (mut backend, mut progress) = (create_backend(topology.clone()), Progress::default());
    load_weights(backend.as_mut(), &optimizer, &create_weights(&topology, 1));
    let batch = create_batch(&topology, 40, 24, 9);
    for precision in [Precision::FLOAT, Precision::QUANTISED] {
        train_step(backend.as_mut(), &optimizer, &mut progress, 0.01);
        let mut fresh = create_backend(Topology { precision, ..topology.clone() });
        for buffer in optimizer.used_buffers() {
            for (tensor, values) in read_buffer(backend.as_mut(), buffer).iter() {
                fresh.write(buffer, tensor, values).unwrap();
            }
        }
        backend.set_precision(precision).unwrap();
        assert_eq!(backend.topology(), fresh.topology());
        assert_eq!(
            backend.evaluate(&batch, Buffer::Weights).unwrap(),
            fresh.evaluate(&batch, Buffer::Weights).unwrap()
        );

        train_step(fresh.as_mut(), &optimizer, &mut progress.clone(), 0.01);
        train_step(backend.as_mut(), &optimizer, &mut progress, 0.01);
        let actual = read_buffer(backend.as_mut(), Buffer::Momentum);
        for (tensor, expected) in read_buffer(fresh.as_mut(), Buffer::Momentum).iter() {
            assert!(agreement::compute_relative_error(&actual[tensor], expected) <= 1e-5, "{precision:?}, {tensor}");
        }
    }
    assert_eq!(backend.reports(Wait::ForAll).unwrap().len(), 4);
}

pub fn invalid_selectors_are_rejected(create_backend: BackendFactory<'_>) {
    let topology = create_factorized_topology(vec![create_hierarchical_table(12)], 32, 2);
    let (mut backend, batch) = (create_backend(topology.clone()), create_batch(&topology, 4, 4, 1));
    for (selector, expected) in [
        (RealRows(1), "the network has no tensor ft.1.weight"),
        (ParameterSelector::Tensor(Tensor::GroupBias(3)), "the network has no tensor fc3.group.bias"),
        (VirtualRows(0, 39..41), "virtual row bound 41 is out of range: it must be below 41"),
    ] {
        let update = create_adamw([(selector, FROZEN)].into_iter().collect()).advance(&mut Progress::default(), 0.1);
        let step = Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update };
        assert_eq!(backend.train(&batch, &step).unwrap_err().to_string(), expected);
    }
}
