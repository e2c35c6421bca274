//! Checks that several ranks, each with a shard of the batch, match one backend with the full batch.

use nnue_ranks::Ranks;
use nnue_sparse_kernels::*;

use super::agreement::{compute_relative_error, create_optimizers};
use super::heads::create_head_topologies;
use super::{create_batch, create_small_topologies, create_weights, load_weights, read_buffer};

/// Creates a backend that is a member of the given process group, or a stand-alone one.
pub type BackendFactory<'a> = &'a (dyn Fn(Topology, Option<&Ranks>) -> Box<dyn Backend> + Sync);

/// A prime, so that the shards are unequal.
const POSITIONS: usize = 67;
const RATE: f64 = 0.01;
/// Only the order of the sums differs.
const TOLERANCE: f64 = 1e-4;

#[derive(PartialEq)]
struct RunResult {
    reports: Vec<StepReport>,
    variance_sum: f64,
    buffers: [Parameters; Buffer::COUNT],
    /// For a float head, the weights after each step but the last.
    earlier_weights: Vec<Parameters>,
}

fn shard_batch(full_batch: &Batch, ranks: &Ranks) -> Batch {
    let mut shard = Batch::default();
    for position in ranks.get_local_shard(full_batch.len()) {
        let [stm, nstm] = [0, 1].map(|side| full_batch.active(2 * position + side));
        shard.push(stm, nstm, full_batch.labels()[position]);
    }
    shard
}

/// Runs three steps. With a table clipping interval, the last is in floats.
///
/// An integer head runs them with no `gather_shards` in between. A float head continues from the dense weights of
/// `expected`, since a difference in their last bits would round some gradient to another `bf16`.
fn run_steps(
    backend: &mut dyn Backend,
    optimizer: &Optimizer,
    ranks: &Ranks,
    expected: Option<&RunResult>,
) -> RunResult {
    let topology = backend.topology().clone();
    load_weights(backend, optimizer, &create_weights(&topology, 1));
    let lambdas: Vec<f32> = (0..POSITIONS).map(|position| (position % 11) as f32 / 10.0).collect();
    let has_whole_blocks = topology.transformer.outputs().is_multiple_of(Penalties::BLOCK_LEN);
    let penalties = Penalties { activation: 0.01, block_sparsity: if has_whole_blocks { 0.02 } else { 0.0 } };
    let loss = Loss { weight_gain: 3.0, penalties, ..Loss::default() };
    let mut progress = Progress::default();
    let mut earlier_weights = Vec::new();
    for seed in 0..3 {
        if seed > 0 && topology.stack.has_float_tail() {
            backend.gather_shards().unwrap();
            let weights = expected.map(|expected| &expected.earlier_weights[earlier_weights.len()]);
            earlier_weights.push(read_buffer(backend, Buffer::Weights));
            for (tensor, values) in weights.into_iter().flat_map(Parameters::iter) {
                if tensor.table().is_none() {
                    backend.write(Buffer::Weights, tensor, values).unwrap();
                }
            }
        }
        let step = Step {
            loss: &loss,
            lambda: Lambda::PerPosition(&lambdas).slice(ranks.get_local_shard(POSITIONS)),
            update: optimizer.advance(&mut progress, RATE),
        };
        let shard = shard_batch(&create_batch(&topology, POSITIONS, 24, seed), ranks);
        if seed == 2 && optimizer.table_clipping_interval > 1 {
            backend.set_precision(Precision::FLOAT).unwrap();
        }
        backend.train(&shard, &step).unwrap();
    }
    backend.gather_shards().unwrap();
    RunResult {
        reports: backend.reports(Wait::ForAll).unwrap(),
        variance_sum: backend.variance_sum().unwrap(),
        buffers: Buffer::ALL.map(|buffer| read_buffer(backend, buffer)),
        earlier_weights,
    }
}

pub fn steps_agree(world_size: usize, create_backend: BackendFactory<'_>) {
    let mut cases = Vec::new();
    for (name, topology) in create_small_topologies() {
        match name {
            "concat" => cases.extend(create_optimizers().into_iter().map(|optimizer| (topology.clone(), optimizer))),
            "factorized" => {
                let optimizers = super::parameter_groups::create_optimizers().into_iter();
                cases.extend(optimizers.map(|optimizer| (topology.clone(), optimizer)));
            }
            "odd" => {
                let precision = Precision::FLOAT;
                cases.push((Topology { precision, ..topology }, Optimizer::default()));
            }
            "squared" | "ReLU" | "float tail" => cases.push((topology, Optimizer::default())),
            _ => {}
        }
    }
    for (name, topology) in create_head_topologies(32, 5, 7) {
        if matches!(name, "input shift and sum" | "gated") {
            cases.push((topology, Optimizer::default()));
        }
    }
    for (case, (topology, optimizer)) in cases.iter().enumerate() {
        let expected =
            run_steps(&mut *create_backend(topology.clone(), None), optimizer, &Ranks::single_process(), None);
        let results = Ranks::on_threads(world_size, |ranks| {
            run_steps(&mut *create_backend(topology.clone(), Some(&ranks)), optimizer, &ranks, Some(&expected))
        });
        let (actual, context) = (&results[0], format!("{world_size} ranks, case {case}"));
        assert!(results.iter().all(|result| result == actual), "{context}");

        let numbers = |result: &RunResult| {
            let reports = result.reports.iter();
            let numbers = reports.flat_map(|report| [report.loss, report.gradient_norm]);
            numbers.chain([result.variance_sum]).collect::<Vec<_>>()
        };
        let (actual_numbers, expected_numbers) = (numbers(actual), numbers(&expected));
        assert_eq!(actual_numbers.len(), 7);
        for (actual, expected) in actual_numbers.iter().zip(expected_numbers) {
            let error = (actual / expected - 1.0).abs();
            assert!(error <= TOLERANCE, "{context}: {actual}, expected {expected}");
        }
        let [actual, expected] = [actual, &expected].map(|result| result.buffers.iter().chain(&result.earlier_weights));
        for (buffer, (actual, expected)) in actual.zip(expected).enumerate() {
            for (tensor, expected) in expected.iter() {
                let error = compute_relative_error(&actual[tensor], expected);
                assert!(error <= TOLERANCE, "{context}, buffer {buffer}, {tensor}: {error}");
            }
        }
    }
}
