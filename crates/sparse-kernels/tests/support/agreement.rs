//! Checks that a backend agrees with the reference. Each takes a function that makes the backend.

use nnue_sparse_kernels::*;

use super::{
    create_banded_table, create_batch, create_concat_topology, create_small_topologies, create_squared_topology,
    create_weights, find_small_topology, load_weights, read_buffer,
};

pub type BackendFactory<'a> = &'a dyn Fn(Topology) -> Box<dyn Backend>;

/// Accumulator gradients may pass through `bf16`, whose relative error is up to 2^-8.
const BF16_TOLERANCE: f64 = 4e-3;

/// The L2 norm of the difference, relative to that of `expected`. NaN if either has one.
pub fn compute_relative_error(actual: &[f32], expected: &[f32]) -> f64 {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    norm(&mut actual.iter().zip(expected).map(|(a, b)| a - b)) / norm(&mut expected.iter().copied()).max(1e-30)
}

/// The backend and the reference, with the same weights.
pub fn create_backend_pair(
    create_backend: BackendFactory<'_>,
    topology: &Topology,
    optimizer: &Optimizer,
) -> [Box<dyn Backend>; 2] {
    let weights = create_weights(topology, 1);
    let mut backends = [create_backend(topology.clone()), Box::new(Reference::new(topology.clone()).unwrap())];
    for backend in &mut backends {
        load_weights(backend.as_mut(), optimizer, &weights);
    }
    backends
}

fn list_precisions() -> [Precision; 4] {
    let mixed = |weights, activations| Precision { weights, activations };
    [
        Precision::QUANTISED,
        Precision::FLOAT,
        mixed(Rounding::Engine, Rounding::None),
        mixed(Rounding::None, Rounding::Engine),
    ]
}

pub fn tensors_round_trip(create_backend: BackendFactory<'_>) {
    for (name, topology) in create_small_topologies() {
        let mut backend = create_backend(topology.clone());
        for (seed, buffer) in (0..).zip(Buffer::ALL) {
            assert_eq!(read_buffer(backend.as_mut(), buffer), Parameters::zeros(&topology), "{name}");
            for (tensor, values) in create_weights(&topology, seed).iter() {
                backend.write(buffer, tensor, values).unwrap();
            }
        }
        for (seed, buffer) in (0..).zip(Buffer::ALL) {
            assert_eq!(read_buffer(backend.as_mut(), buffer), create_weights(&topology, seed), "{name}");
        }
    }
}

pub fn outputs_agree(create_backend: BackendFactory<'_>) {
    for (name, topology) in create_small_topologies() {
        for precision in list_precisions() {
            outputs_agree_on(create_backend, name, &Topology { precision, ..topology.clone() });
        }
    }
}

pub fn outputs_agree_on(create_backend: BackendFactory<'_>, name: &str, topology: &Topology) {
    let precision = topology.precision;
    let mut backends = create_backend_pair(create_backend, topology, &Optimizer::default());
    for (positions, buffer) in [(1, Buffer::Weights), (203, Buffer::Averaged), (33, Buffer::Weights)] {
        let batch = create_batch(topology, positions, 24, 2);
        let [actual, expected] = backends.each_mut().map(|backend| backend.evaluate(&batch, buffer).unwrap());
        if precision == Precision::QUANTISED && !topology.stack.has_float_tail() {
            assert_eq!(actual, expected, "{name}");
        }
        let flatten = |outputs: Vec<Output>| {
            outputs.iter().flat_map(|o| [o.psqt as f32, o.positional as f32]).collect::<Vec<_>>()
        };
        // Where float sums are floored, their last bit occasionally changes the result by 1.
        let has_floats = precision.weights == Rounding::None || topology.stack.has_float_tail();
        let floors_floats = has_floats && precision.activations == Rounding::Engine;
        let error = compute_relative_error(&flatten(actual), &flatten(expected));
        assert!(error <= if floors_floats { 2e-3 } else { 1e-5 }, "{name}, {precision:?}: {error}");
    }
}

/// After the first step the momentum is a fixed multiple of the gradient.
pub fn gradients_agree_on(create_backend: BackendFactory<'_>, name: &str, topology: &Topology, positions: usize) {
    gradients_agree_for(create_backend, name, topology, create_batch(topology, positions, 24, 3));
}

pub fn gradients_agree_for(create_backend: BackendFactory<'_>, name: &str, topology: &Topology, batch: Batch) {
    gradients_agree_with(create_backend, name, topology, batch, Penalties::default());
}

pub fn gradients_agree_with(
    create_backend: BackendFactory<'_>,
    name: &str,
    topology: &Topology,
    batch: Batch,
    penalties: Penalties,
) {
    let (optimizer, positions) = (Optimizer::default(), batch.len());
    let lambdas: Vec<f32> = (0..positions).map(|position| (position % 11) as f32 / 10.0).collect();
    let variants = [(270.0, 380.0, 0.5), (0.0, 170.0, 1.5)];
    let variants =
        variants.map(|(offset, scaling, weight)| LossVariant { score: WinModel { offset, scaling }, weight });
    let loss = Loss {
        asymmetry: 0.2,
        weight_gain: 3.0,
        exponent: 2.4,
        penalties,
        variants: variants.into(),
        ..Loss::default()
    };
    let step = Step {
        loss: &loss,
        lambda: Lambda::PerPosition(&lambdas),
        update: optimizer.advance(&mut Progress::default(), 1e-3),
    };
    let [(actual, report), (expected, expected_report)] = create_backend_pair(create_backend, topology, &optimizer)
        .map(|mut backend| {
            backend.train(&batch, &step).unwrap();
            (read_buffer(backend.as_mut(), Buffer::Momentum), backend.reports(Wait::ForAll).unwrap()[0])
        });
    let context = format!("{name}, {:?}, {positions} positions", topology.precision);
    assert!(expected_report.gradient_norm > 0.0, "{context}");
    assert!((report.loss / expected_report.loss - 1.0).abs() <= 1e-4, "{context}: {report:?}, {expected_report:?}");
    assert!((report.gradient_norm / expected_report.gradient_norm - 1.0).abs() <= BF16_TOLERANCE, "{context}");
    for (tensor, expected) in expected.iter() {
        let error = compute_relative_error(&actual[tensor], expected);
        assert!(error <= BF16_TOLERANCE, "{context}, {tensor}: {error}");
    }
}

pub fn gradients_agree(create_backend: BackendFactory<'_>) {
    for (name, topology) in create_small_topologies() {
        for (precision, positions) in list_precisions().into_iter().zip([517, 131, 64, 3]) {
            gradients_agree_on(create_backend, name, &Topology { precision, ..topology.clone() }, positions);
        }
    }
}

/// The coefficients are so large that the penalties dominate the loss and the transformer's gradient.
pub fn penalties_agree(create_backend: BackendFactory<'_>) {
    let cases = [
        ("concat", Precision::QUANTISED, 0.0, 2.0),
        ("concat", Precision::FLOAT, 1.0, 2.0),
        ("odd", Precision::QUANTISED, 2.0, 0.0),
        ("plain", Precision::QUANTISED, 1.0, 1.0),
        ("SCReLU", Precision::QUANTISED, 3.0, 2.0),
        ("SCReLU", Precision::FLOAT, 3.0, 2.0),
        ("float tail", Precision::QUANTISED, 2.0, 1.0),
    ];
    for (name, precision, activation, block_sparsity) in cases {
        let topology = Topology { precision, ..find_small_topology(name) };
        let batch = create_batch(&topology, 45, 24, 3);
        gradients_agree_with(create_backend, name, &topology, batch, Penalties { activation, block_sparsity });
    }

    let topology = find_small_topology("odd");
    let loss = Loss { penalties: Penalties { activation: 0.0, block_sparsity: 1.0 }, ..Loss::default() };
    let update = Optimizer::default().advance(&mut Progress::default(), 1e-3);
    let step = Step { loss: &loss, lambda: Lambda::Uniform(1.0), update };
    let error = create_backend(topology.clone()).train(&create_batch(&topology, 1, 24, 3), &step).unwrap_err();
    assert!(error.to_string().contains("multiple of 4"), "{error}");
}

pub fn gradients_agree_at_real_widths(create_backend: BackendFactory<'_>) {
    for (width, positions) in [(128, 1), (1024, 67), (1536, 33), (2048, 31), (3072, 37)] {
        gradients_agree_on(
            create_backend,
            "squared",
            &create_squared_topology(vec![create_banded_table(2, 40)], width),
            positions,
        );
    }
    gradients_agree_on(create_backend, "concat", &create_concat_topology(vec![create_banded_table(2, 40)], 1024), 45);
}

/// Weight decays of the tables, the dense weights, the factorizers and the biases.
fn create_decay_groups(weight_decays: [f32; 4]) -> ParameterGroups {
    use ParameterSelector::{Biases, DenseWeights, FactorizerWeights, Tables};
    let groups = weight_decays.map(ParameterGroup::from_weight_decay);
    [Tables, DenseWeights, FactorizerWeights, Biases].into_iter().zip(groups).collect()
}

pub fn create_optimizers() -> Vec<Optimizer> {
    let with = |method| Optimizer { method, ..Optimizer::default() };
    let lookahead = Lookahead { alpha: 0.3, steps: 2 };
    vec![
        Optimizer::default(),
        Optimizer { max_gradient_norm: Some(1e-3), ..Optimizer::default() },
        Optimizer {
            max_gradient_norm: None,
            groups: create_decay_groups([1e-4, 2e-4, 3e-4, 0.0]),
            ..Optimizer::default()
        },
        Optimizer { groups: create_decay_groups([0.0, 2e-4, 3e-4, 0.0]), ..Optimizer::default() },
        with(Method::RangerLite { pnm_momentum: None, lookahead, stable_weight_decay: true }),
        with(Method::Ranger21),
        Optimizer {
            groups: create_decay_groups([0.5, 0.5, 0.5, 0.0]),
            ..with(Method::ScheduleFree { warmup_steps: 3 })
        },
    ]
}

pub fn updates_agree(create_backend: BackendFactory<'_>) {
    let adamw = Optimizer {
        method: Method::AdamW(AdamW { bias_correction: false, ..AdamW::default() }),
        groups: create_decay_groups([0.5, 0.4, 0.0, 0.3]),
        max_gradient_norm: None,
        ..Optimizer::default()
    };
    updates_agree_on(create_backend, "float tail", &find_small_topology("float tail"), &adamw, 6);
    for optimizer in create_optimizers() {
        updates_agree_on(create_backend, "concat", &find_small_topology("concat"), &optimizer, 6);
    }
}

/// Each step starts from the reference's state, so that rounding differences cannot grow. Compares what each step
/// changed in every buffer. The rate is high enough for weights to reach their limits.
pub fn updates_agree_on(
    create_backend: BackendFactory<'_>,
    name: &str,
    topology: &Topology,
    optimizer: &Optimizer,
    step_count: u64,
) {
    let [mut backend, mut reference] = create_backend_pair(create_backend, topology, optimizer);
    let mut progress = Progress::default();
    for seed in 0..step_count {
        let batch = create_batch(topology, 48, 24, seed);
        let step = Step {
            loss: &Loss::default(),
            lambda: Lambda::Uniform(0.7),
            update: optimizer.advance(&mut progress, 0.03),
        };
        let before = Buffer::ALL.map(|buffer| read_buffer(reference.as_mut(), buffer));
        backend.train(&batch, &step).unwrap();
        reference.train(&batch, &step).unwrap();
        for (buffer, before) in Buffer::ALL.into_iter().zip(&before) {
            let actual = read_buffer(backend.as_mut(), buffer);
            for (tensor, expected) in read_buffer(reference.as_mut(), buffer).iter() {
                let change = |after: &[f32]| after.iter().zip(&before[tensor]).map(|(a, b)| a - b).collect::<Vec<_>>();
                let error = compute_relative_error(&change(&actual[tensor]), &change(expected));
                // Adam's update follows the sign of a new gradient, which rounding flips where it is nearly
                // zero.
                let is_moment = !optimizer.weight_buffers().contains(&buffer);
                let tolerance = if is_moment { 3.0 * BF16_TOLERANCE } else { 0.05 };
                assert!(error <= tolerance, "{name}, {optimizer:?}, step {seed}, {buffer:?}, {tensor}: {error}");
                backend.write(buffer, tensor, expected).unwrap();
            }
        }
        let sum = reference.variance_sum().unwrap();
        assert!((backend.variance_sum().unwrap() / sum - 1.0).abs() <= 2.0 * BF16_TOLERANCE);
        backend.set_variance_sum(sum).unwrap();
        let [actual, expected] = [&mut backend, &mut reference].map(|backend| backend.reports(Wait::ForAll).unwrap());
        assert_eq!(actual.len(), 1);
        assert!(
            (actual[0].gradient_norm / expected[0].gradient_norm - 1.0).abs() <= BF16_TOLERANCE,
            "{name}, {optimizer:?}"
        );
    }
}

/// At a huge rate, so that the shared part moves far between two lookahead syncs.
pub fn saved_weights_stay_within_limits(create_backend: BackendFactory<'_>) {
    let topology = create_squared_topology(vec![create_banded_table(2, 10)], 32);
    for optimizer in create_optimizers() {
        let [mut backend, _] = create_backend_pair(create_backend, &topology, &optimizer);
        let mut progress = Progress::default();
        for seed in 0..10 {
            let update = optimizer.advance(&mut progress, 1.0);
            backend
                .train(
                    &create_batch(&topology, 16, 8, seed),
                    &Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update },
                )
                .unwrap();
        }
        let saved = read_buffer(backend.as_mut(), optimizer.saved_buffer());
        let sums = saved[Tensor::Weight(0)].iter().zip(saved[Tensor::SharedWeight].iter().cycle());
        let max_magnitude = sums.map(|(weight, shared)| 64.0 * (weight + shared).abs()).fold(0.0, f32::max);
        assert!(max_magnitude <= 127.01, "{optimizer:?}: {max_magnitude}");
        let decays = optimizer.groups != ParameterGroups::default();
        assert!(decays || max_magnitude >= 100.0, "{optimizer:?} stayed far from the limit: {max_magnitude}");
    }
}

pub fn invalid_arguments_are_rejected(create_backend: BackendFactory<'_>) {
    let topology = create_squared_topology(vec![create_banded_table(2, 10)], 32);
    let mut backend = create_backend(topology);
    let mut get_error_message = |stm: &[u32], label| {
        let mut batch = Batch::default();
        batch.push(stm, &[], label);
        backend.evaluate(&batch, Buffer::Weights).unwrap_err().to_string()
    };
    assert_eq!(get_error_message(&[20], Label::default()), "feature 20 is out of range: it must be below 20");
    assert!(get_error_message(&[], Label { stack: 8, ..Label::default() }).starts_with("stack 8"));
    assert!(get_error_message(&[], Label { psqt_bucket: 9, ..Label::default() }).starts_with("PSQT bucket 9"));
    assert!(matches!(backend.evaluate(&Batch::default(), Buffer::Weights), Err(Error::EmptyBatch)));
    assert!(matches!(backend.write(Buffer::Weights, Tensor::Table(1), &[]), Err(Error::NoSuchTensor(_))));
    assert!(matches!(backend.read(Buffer::Weights, Tensor::Table(0), &mut [0.0]), Err(Error::Length { .. })));
}
