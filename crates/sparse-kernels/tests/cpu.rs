//! The fast CPU backend against the reference, at every SIMD level that this machine has.

mod support;

use nnue_ranks::Ranks;
use nnue_sparse_kernels::*;
use support::agreement::{self, BackendFactory};
use support::deferral;

fn for_each_simd_level(check: fn(BackendFactory<'_>)) {
    for simd in SimdLevel::available() {
        println!("{simd}");
        check(&|topology| Box::new(Cpu::with_simd(topology, 2, simd).unwrap()));
    }
}

fn check_with_best_simd(check: fn(BackendFactory<'_>)) {
    check(&|topology| Box::new(Cpu::new(topology, 2).unwrap()));
}

#[test]
fn tensors_round_trip() {
    for_each_simd_level(agreement::tensors_round_trip);
}

#[test]
fn outputs_agree() {
    for_each_simd_level(agreement::outputs_agree);
}

#[test]
fn gradients_agree() {
    for_each_simd_level(agreement::gradients_agree);
}

#[test]
fn heads_agree() {
    for_each_simd_level(support::heads::heads_agree);
}

#[test]
fn many_stacks_agree() {
    for_each_simd_level(support::heads::many_stacks_agree);
}

/// Moves each tensor along its gradient, which changes the loss by the gradient's norm per unit.
#[test]
fn reference_gradients_match_finite_differences() {
    const DISTANCE: f64 = 1e-4;
    let loss = Loss { penalties: Penalties { activation: 0.02, block_sparsity: 0.01 }, ..Loss::default() };
    for (name, topology) in support::heads::create_head_topologies(32, 5, 7) {
        let topology = Topology { precision: Precision::FLOAT, ..topology };
        let (weights, batch) = (support::create_weights(&topology, 1), support::create_batch(&topology, 200, 24, 3));
        let mut reference = Reference::new(topology).unwrap();
        let mut compute_gradients = |weights: Parameters| {
            *reference.buffer(Buffer::Weights) = weights;
            reference.compute_gradients(&batch, &loss, Lambda::Uniform(0.5)).unwrap()
        };
        for (tensor, gradient) in compute_gradients(weights.clone()).1.iter() {
            let norm = gradient.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
            let [higher, lower] = [DISTANCE, -DISTANCE].map(|distance| {
                let mut moved = weights.clone();
                for (weight, &value) in moved[tensor].iter_mut().zip(gradient) {
                    *weight += (distance * f64::from(value) / norm) as f32;
                }
                compute_gradients(moved).0
            });
            let estimate = (higher - lower) / (2.0 * DISTANCE);
            assert!((estimate / norm - 1.0).abs() <= 0.02, "{name}, {tensor}: {estimate}, expected {norm}");
        }
    }
}

#[test]
fn invalid_heads_are_rejected() {
    type Change = fn(&mut Stack);
    let cases: [(&str, Change, &str); 7] = [
        ("output shift", |stack| stack.hidden[1].activation.clear(), "1 to 4 branches"),
        ("output shift", |stack| stack.hidden[1].arithmetic = Arithmetic::Float, "cannot mix"),
        ("output shift", |stack| stack.hidden[1].activation[0].shift = 7, "saturate by 2^24"),
        ("output shift", |stack| stack.hidden[1].activation[0].function = ActivationFunction::HardSwish, "float layer"),
        ("output shift", |stack| stack.skip = Skip::Neuron, "skip path"),
        ("output shift", |stack| stack.output_inputs = OutputInputs::Sum, "equally many"),
        ("gated", |stack| stack.hidden[1].dense.outputs = 9, "even number"),
    ];
    for (expected_name, change, expected) in cases {
        let mut topologies = support::heads::create_head_topologies(32, 5, 7).into_iter();
        let (_, mut topology) = topologies.find(|(name, _)| *name == expected_name).unwrap();
        change(&mut topology.stack);
        let message = topology.validate().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn penalties_agree() {
    for_each_simd_level(agreement::penalties_agree);
}

#[test]
fn gradients_agree_at_real_widths() {
    for_each_simd_level(agreement::gradients_agree_at_real_widths);
}

#[test]
fn gradients_agree_with_non_temporal_stores() {
    let topology = support::create_squared_topology(vec![support::create_banded_table(26, 40)], 1024);
    for simd in SimdLevel::available() {
        let create_backend: BackendFactory<'_> = &|topology| Box::new(Cpu::with_simd(topology, 2, simd).unwrap());
        agreement::gradients_agree_on(create_backend, "large batch", &topology, 3301);
    }
}

/// The rows of the small table are used so often that they prefetch by window. The others prefetch by slot.
#[test]
fn gradients_agree_with_dense_and_sparse_row_blocks() {
    let tables = vec![support::create_i8_table(60), support::create_i8_table(3000)];
    let topology = support::create_plain_topology(tables, 256, &[]);
    let create_backend: BackendFactory<'_> = &|topology| Box::new(Cpu::new(topology, 2).unwrap());
    agreement::gradients_agree_on(create_backend, "dense and sparse row blocks", &topology, 2048);
}

/// Each band has several windows of slots and an odd number of rows. One row is active more often than a window has slots.
#[test]
fn gradients_agree_with_transposed_windows() {
    let topology = support::create_squared_topology(vec![support::create_banded_table(2, 101)], 256);
    let mut batch = support::create_batch(&topology, 1500, 24, 3);
    (0..400).for_each(|_| batch.push(&[7, 7, 7], &[], batch.labels()[0]));
    for simd in SimdLevel::available() {
        let create_backend: BackendFactory<'_> = &|topology| Box::new(Cpu::with_simd(topology, 2, simd).unwrap());
        agreement::gradients_agree_for(create_backend, "windows", &topology, batch.clone());
    }
    assert!(run_steps(&topology, &Optimizer::default(), 1) == run_steps(&topology, &Optimizer::default(), 5));
}

#[test]
fn gradients_agree_when_a_perspective_uses_several_bands() {
    for_each_simd_level(|create_backend| {
        let topology = support::create_squared_topology(vec![support::create_banded_table(26, 40)], 64);
        let mut batch = support::create_batch(&topology, 200, 24, 3);
        batch.push(&[1000, 3], &[39, 40], batch.labels()[0]);
        agreement::gradients_agree_for(create_backend, "several bands", &topology, batch);
    });
}

#[test]
fn updates_agree() {
    for_each_simd_level(agreement::updates_agree);
}

#[test]
fn saved_weights_stay_within_limits() {
    for_each_simd_level(agreement::saved_weights_stay_within_limits);
}

#[test]
fn invalid_arguments_are_rejected() {
    for_each_simd_level(agreement::invalid_arguments_are_rejected);
}

#[test]
fn grouped_updates_agree() {
    check_with_best_simd(support::parameter_groups::updates_agree);
}

#[test]
fn first_step_follows_each_group() {
    check_with_best_simd(support::parameter_groups::first_step_follows_each_group);
}

#[test]
fn limits_bind_the_sums() {
    check_with_best_simd(support::parameter_groups::limits_bind_the_sums);
}

#[test]
fn many_factorized_stacks_agree() {
    check_with_best_simd(support::parameter_groups::many_factorized_stacks_agree);
}

#[test]
fn precision_changes_keep_the_state() {
    check_with_best_simd(support::parameter_groups::precision_changes_keep_the_state);
}

#[test]
fn invalid_selectors_are_rejected() {
    check_with_best_simd(support::parameter_groups::invalid_selectors_are_rejected);
}

/// Trains for a few steps, and returns all buffers and reports.
fn run_steps(
    topology: &Topology,
    optimizer: &Optimizer,
    threads: usize,
) -> ([Parameters; Buffer::COUNT], Vec<StepReport>) {
    let mut backend = Cpu::new(topology.clone(), threads).unwrap();
    support::load_weights(&mut backend, optimizer, &support::create_weights(topology, 1));
    let mut progress = Progress::default();
    for seed in 0..6 {
        let batch = support::create_batch(topology, 1500 - 250 * seed as usize, 24, seed);
        let update = optimizer.advance(&mut progress, 0.01);
        backend.train(&batch, &Step { loss: &Loss::default(), lambda: Lambda::Uniform(0.8), update }).unwrap();
    }
    (Buffer::ALL.map(|buffer| support::read_buffer(&mut backend, buffer)), backend.reports(Wait::ForAll).unwrap())
}

#[test]
fn results_are_bitwise_equal_for_any_thread_count() {
    for (name, topology) in support::create_small_topologies() {
        for precision in [Precision::QUANTISED, Precision::FLOAT] {
            let topology = Topology { precision, ..topology.clone() };
            let single = run_steps(&topology, &Optimizer::default(), 1);
            for threads in [2, 5, 19] {
                assert!(run_steps(&topology, &Optimizer::default(), threads) == single, "{name}, {threads} threads");
            }
        }
    }
}

/// A limit just above the true norm defeats the cheap bound, and one just below must clip.
#[test]
fn gradients_are_clipped_exactly_when_their_norm_exceeds_the_limit() {
    for (name, topology) in support::create_small_topologies() {
        let run_with_max_norm =
            |max_gradient_norm| run_steps(&topology, &Optimizer { max_gradient_norm, ..Optimizer::default() }, 2);
        let unclipped = run_with_max_norm(None);
        let max_norm = unclipped.1.iter().map(|report| report.gradient_norm).fold(0.0, f64::max) as f32;
        assert!(run_with_max_norm(Some(1.001 * max_norm)) == unclipped, "{name}");
        assert!(
            run_with_max_norm(Some(0.999 * max_norm)).0[Buffer::Variance as usize][Tensor::Table(0)]
                != unclipped.0[Buffer::Variance as usize][Tensor::Table(0)],
            "{name}"
        );
    }
}

#[test]
fn multiple_ranks_match_a_single_backend() {
    for count in [2, 3] {
        support::ranks::steps_agree(count, &|topology, ranks| {
            // Hosts may differ in thread count and SIMD level.
            let (rank, simd) = (ranks.map_or(0, Ranks::rank), SimdLevel::available());
            let cpu = Cpu::with_simd(topology, 1 + rank, simd[rank % simd.len().min(2)]).unwrap();
            Box::new(match ranks {
                Some(ranks) => cpu.with_process_group(ranks),
                None => cpu,
            })
        });
    }
}

fn create_loaded_backend(optimizer: &Optimizer, simd: SimdLevel) -> Cpu {
    let topology = deferral::create_topology();
    let mut backend = Cpu::with_simd(topology.clone(), 1, simd).unwrap();
    support::load_weights(&mut backend, optimizer, &support::create_weights(&topology, 1));
    backend
}

fn read_all_buffers(backend: &mut Cpu) -> [Parameters; Buffer::COUNT] {
    Buffer::ALL.map(|buffer| support::read_buffer(backend, buffer))
}

/// Several ranks update every row in every step. The second one's positions have no weight, so it adds zeros.
#[test]
fn deferred_updates_equal_dense_updates() {
    for (optimizer, simd) in deferral::create_optimizers().iter().zip(SimdLevel::available().into_iter().cycle()) {
        let run = |ranks: Ranks| {
            let mut backend = create_loaded_backend(optimizer, simd).with_process_group(&ranks);
            let weight = if ranks.rank() == 0 { 1.0 } else { 0.0 };
            deferral::run_steps(&mut backend, optimizer, &mut Progress::default(), 0..deferral::STEP_COUNT, weight);
            read_all_buffers(&mut backend)
        };
        let deferred = run(Ranks::single_process());
        assert!(deferred == Ranks::on_threads(2, run)[0], "{simd}, {optimizer:?}");

        let weights = &deferred[optimizer.saved_buffer() as usize][Tensor::Table(2)];
        let max_weight = weights.iter().fold(0.0, |max, weight| weight.abs().max(max));
        assert!((11.0..=12.001).contains(&(127.0 * max_weight)), "{optimizer:?}: {max_weight}");
    }
}

/// The gradient is clipped, weight decay is normalized, and the groups change twice.
#[test]
fn deferred_updates_do_not_depend_on_reads_or_resumes() {
    let groups = [(ParameterSelector::Tables, ParameterGroup::from_weight_decay(1e-5))].into_iter().collect();
    let first =
        Optimizer { groups, max_gradient_norm: Some(1e-2), table_clipping_interval: 150, ..Optimizer::default() };
    let second = Optimizer { groups: ParameterGroups::default(), ..first.clone() };
    let run = |resume_interval: u64| {
        let (mut backend, mut progress) = (create_loaded_backend(&first, SimdLevel::best()), Progress::default());
        for step in 0..400 {
            let optimizer = if (90..110).contains(&step) { &second } else { &first };
            deferral::run_steps(&mut backend, optimizer, &mut progress, step..step + 1, 1.0);
            if step % resume_interval == resume_interval / 2 {
                backend.evaluate(&support::create_batch(backend.topology(), 3, 9, step), Buffer::Averaged).unwrap();
            } else if step % resume_interval == 0 {
                let mut resumed = Cpu::new(backend.topology().clone(), 1 + step as usize % 3).unwrap();
                for (buffer, parameters) in Buffer::ALL.into_iter().zip(read_all_buffers(&mut backend)) {
                    parameters.iter().for_each(|(tensor, values)| resumed.write(buffer, tensor, values).unwrap());
                }
                resumed.set_variance_sum(backend.variance_sum().unwrap()).unwrap();
                backend = resumed;
            }
        }
        read_all_buffers(&mut backend)
    };
    let uninterrupted = run(u64::MAX);
    for resume_interval in [1, 71] {
        assert!(run(resume_interval) == uninterrupted, "every {resume_interval} steps");
    }
}
