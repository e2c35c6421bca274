//! Packed batches, with random tables and positions that need not be those of chess.

use std::sync::Arc;

use nnue_ranks::Ranks;
use nnue_sparse_kernels::cuda::*;
use nnue_sparse_kernels::*;
use rand::RngExt;

use crate::support::agreement::compute_relative_error;
use crate::support::{self, create_banded_table, create_concat_topology, create_i8_table};
use crate::{GPU, create_backend, create_distributed_backend};

const PAIR_ROWS: u32 = 300;
const BUCKET_ROWS: u32 = 192;

fn create_topology(stack_count: usize) -> Topology {
    let tables = vec![create_i8_table(PAIR_ROWS as usize), create_banded_table(4, BUCKET_ROWS as usize)];
    let mut topology = create_concat_topology(tables, 64);
    topology.stack.buckets = stack_count;
    topology
}

fn create_tables(topology: &Topology, seed: u64) -> Arc<FeatureTables> {
    let mut rng = support::create_rng(seed);
    let mut create_classifier = |limit: usize, multiple: u32| {
        let counters =
            [9, 3, 5].map(|max_count| PieceCounter { squares: rng.random(), codes: rng.random(), max_count });
        Classifier::new(counters.to_vec(), |_| multiple * rng.random_range(0..limit as u32))
    };
    let stacks = create_classifier(topology.stack.buckets, 1);
    let psqt_buckets = create_classifier(topology.transformer.psqt_buckets, 1);
    let state_offsets = create_classifier(2, BUCKET_ROWS);
    let mut create_king_table = |limit: u8| [(); 2].map(|()| [(); 64].map(|()| rng.random_range(0..limit)));
    let [piece_orientations, pair_orientations, buckets] = [64, 64, 2].map(&mut create_king_table);
    let pieces = PieceRows {
        orientations: piece_orientations,
        first_rows: buckets.map(|buckets| buckets.map(|bucket| PAIR_ROWS + 2 * BUCKET_ROWS * u32::from(bucket))),
        state_offsets,
        code_offsets: std::array::from_fn(|code| (code % 5 != 0).then_some(64 * (code as u32 % 3))),
    };
    let paths: Vec<u64> = (0..64 * 64).map(|_| 1 << rng.random_range(0..64)).collect();
    let pairs = (0..50_000).map(|_| PairRow {
        codes: [(); 2].map(|()| rng.random_range(0..16)),
        squares: [(); 2].map(|()| rng.random_range(0..64)),
        row: rng.random_range(0..PAIR_ROWS),
    });
    let pairs = PairRows::new(pair_orientations, pairs, |[first, second]| paths[64 * first + second]).unwrap();
    let blocks = vec![
        BlockRows::Pairs(Box::new(pairs)),
        BlockRows::Clock(vec![None, Some(7), None, Some(9)]),
        BlockRows::Clock(Vec::new()),
        BlockRows::Pieces(Box::new(pieces)),
    ];
    Arc::new(FeatureTables { king_code: 6, blocks, stacks, psqt_buckets })
}

/// Positions of any density from empty to full, most of them sparse.
fn create_packed_batch(tables: &Arc<FeatureTables>, positions: std::ops::Range<usize>, seed: u64) -> Batch {
    let mut batch = Batch::default();
    batch.reset(Some(tables.clone()));
    for index in positions {
        let mut rng = support::create_rng(seed << 32 | index as u64);
        let occupied = (0..[0, 2, 2, 2, 2, 3, 3, 9][index % 8]).fold(u64::MAX, |bits, _| bits & rng.random::<u64>());
        let position = PackedPosition {
            type_planes: [(); 3].map(|()| occupied & rng.random::<u64>()),
            color_plane: rng.random(),
            clock: [0, 1, 2, 3, 4, u16::MAX][index % 6],
            side_to_move: rng.random(),
        };
        let magnitude = if rng.random_bool(0.1) { rng.random_range(31750..32010) } else { rng.random_range(0..900) };
        let label = Label {
            score: magnitude as f32 * if rng.random() { 1.0 } else { -1.0 },
            result: f32::from(rng.random_range(0..3_u8)) / 2.0,
            loss_variant: [0, 1, 255][index % 3],
            ..Label::default()
        };
        batch.push_packed(position, label);
    }
    batch
}

fn create_losses() -> [Loss; 2] {
    let variants = vec![LossVariant { score: WinModel { offset: 100.0, scaling: 500.0 }, weight: 2.5 }];
    [
        Loss { weight_gain: 3.0, weight_exponent: 0.7, ..Loss::default() },
        Loss { remap: None, variants, ..Loss::default() },
    ]
}

fn create_lambdas(position_count: usize) -> Vec<f32> {
    (0..position_count).map(|position| (position % 11) as f32 / 10.0).collect()
}

#[test]
fn kernels_unpack_like_the_interpreter() {
    for stack_count in [1, 3, 256] {
        let topology = create_topology(stack_count);
        let mut backend = Cuda::new(&GPU, topology.clone(), Capacity::default()).unwrap();
        for (seed, position_count) in [(1, 1), (2, 64), (3, 1001)] {
            let batch = create_packed_batch(&create_tables(&topology, seed), 0..position_count, seed);
            let (expected, lambdas) = (batch.unpack(&topology).unwrap(), create_lambdas(position_count));
            for loss in create_losses() {
                let (actual, targets) = backend.unpack(&batch, &loss, Lambda::PerPosition(&lambdas)).unwrap();
                assert!(actual == expected, "{stack_count} stacks, {position_count} positions");
                assert_eq!(targets.len(), position_count);
                for ((target, label), &lambda) in targets.iter().zip(batch.labels()).zip(&lambdas) {
                    let Target { result, weight } = loss.compute_target(label, lambda);
                    // Near a certain result, the weight magnifies the last bit of the expected result.
                    let is_close = (target.result - result).abs() <= 1e-6 && (target.weight - weight).abs() <= 1e-4;
                    assert!(is_close, "{label:?}: {target:?}, expected {result} and {weight}");
                }
            }
        }
    }
}

/// Enough steps to replay graphs. Returns the losses and the momentum, which is a mean of the gradients.
fn run_steps(backend: &mut dyn Backend, ranks: &Ranks, is_packed: impl Fn(u64) -> bool) -> (Vec<f32>, Parameters) {
    let topology = backend.topology().clone();
    support::load_weights(backend, &Optimizer::default(), &support::create_weights(&topology, 1));
    let (tables, losses, mut progress) = (create_tables(&topology, 1), create_losses(), Progress::default());
    for step in 0..16 {
        // The last batches exceed the capacity while earlier steps are queued.
        let position_count = if step < 13 { 67 } else { 150 };
        let (lambdas, shard) = (create_lambdas(position_count), ranks.get_local_shard(position_count));
        let packed = create_packed_batch(&tables, shard.clone(), step);
        let batch = if is_packed(step) { packed } else { packed.unpack(&topology).unwrap() };
        // With constant weights, rounding cannot make two runs drift apart.
        let update = Optimizer::default().advance(&mut progress, 0.0);
        let lambda = Lambda::PerPosition(&lambdas).slice(shard);
        backend.train(&batch, &Step { loss: &losses[step as usize % 2], lambda, update }).unwrap();
    }
    backend.gather_shards().unwrap();
    let losses = backend.reports(Wait::ForAll).unwrap().iter().map(|report| report.loss as f32).collect();
    (losses, support::read_buffer(backend, Buffer::Momentum))
}

fn assert_same_run((losses, momentum): &(Vec<f32>, Parameters), expected: &(Vec<f32>, Parameters)) {
    assert!(losses.len() == 16 && compute_relative_error(losses, &expected.0) <= 1e-5, "{losses:?}, {:?}", expected.0);
    for (tensor, expected) in expected.1.iter() {
        let error = compute_relative_error(&momentum[tensor], expected);
        assert!(error <= 1e-3 && expected.iter().any(|&value| value != 0.0), "{tensor}: {error}");
    }
}

#[test]
fn steps_and_outputs_equal_those_of_host_batches() {
    for precision in [Precision::QUANTISED, Precision::FLOAT] {
        let (topology, ranks) = (Topology { precision, ..create_topology(5) }, Ranks::single_process());
        let expected = run_steps(&mut *create_backend(topology.clone()), &ranks, |_| false);
        let mut backend = create_backend(topology.clone());
        assert!(backend.accepts_packed_batches());
        assert_same_run(&run_steps(&mut *backend, &ranks, |step| step != 11), &expected);

        let packed = create_packed_batch(&create_tables(&topology, 2), 0..200, 3);
        let [actual, expected] = [&packed, &packed.unpack(&topology).unwrap()]
            .map(|batch| backend.evaluate(batch, Buffer::Weights).unwrap());
        assert_eq!(actual, expected);
    }
}

#[test]
fn nccl_ranks_with_packed_batches_match_a_single_backend() {
    let topology = create_topology(5);
    let expected = run_steps(&mut *create_backend(topology.clone()), &Ranks::single_process(), |_| false);
    let results = Ranks::on_threads(Gpu::count().unwrap(), |ranks| {
        run_steps(&mut *create_distributed_backend(topology.clone(), Some(&ranks)), &ranks, |_| true)
    });
    results.iter().for_each(|actual| assert_same_run(actual, &expected));
}

#[test]
fn tables_that_exceed_the_topology_are_rejected() {
    let topology = create_topology(3);
    let mut backend = Cuda::new(&GPU, topology.clone(), Capacity::default()).unwrap();
    let valid = create_tables(&topology, 1);
    let last_row = topology.transformer.rows() as u32 - 1;
    for (tables, expected) in [
        (FeatureTables { blocks: vec![BlockRows::Clock(vec![Some(last_row + 1)])], ..(*valid).clone() }, "feature"),
        (FeatureTables { stacks: Classifier::new(Vec::new(), |_| 3), ..(*valid).clone() }, "stack"),
        (FeatureTables { psqt_buckets: Classifier::new(Vec::new(), |_| 99), ..(*valid).clone() }, "PSQT bucket"),
        (FeatureTables { king_code: 8, ..(*valid).clone() }, "king code"),
    ] {
        let error = backend.evaluate(&create_packed_batch(&Arc::new(tables), 0..4, 1), Buffer::Weights).unwrap_err();
        assert!(matches!(error, Error::OutOfRange { name, .. } if name == expected), "{error}");
    }
    let batch = create_packed_batch(&valid, 0..4, 1);
    assert_eq!(backend.evaluate(&batch, Buffer::Weights).unwrap().len(), 4);
    assert!(matches!(backend.with_host_features().evaluate(&batch, Buffer::Weights), Err(Error::PackedBatch)));
}
