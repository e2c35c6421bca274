//! Every launch choice, the paths that only some batches take, and the step's graph.

use std::sync::mpsc;

use nnue_sparse_kernels::cuda::*;
use nnue_sparse_kernels::*;
use rand::RngExt;

use crate::support::{
    self, agreement, create_banded_table, create_concat_topology, create_engine_topology, create_i8_table,
    create_plain_topology, create_squared_topology,
};
use crate::{GPU, create_backend, with_weights};

fn create_with_choices(topology: Topology, choices: &str) -> Result<Cuda, Error> {
    Cuda::new(&GPU, topology, Capacity::default())?.with_launch_choices(choices.parse()?, |_| {})
}

fn assert_matches_reference(topology: &Topology, batch: &Batch, choices: &str) {
    let create_backend = |topology| Box::new(create_with_choices(topology, choices).unwrap()) as Box<dyn Backend>;
    if topology.precision == Precision::QUANTISED && !topology.stack.has_float_tail() {
        let actual =
            with_weights(create_with_choices(topology.clone(), choices).unwrap()).evaluate(batch, Buffer::Weights);
        let expected = with_weights(Reference::new(topology.clone()).unwrap()).evaluate(batch, Buffer::Weights);
        assert_eq!(actual.unwrap(), expected.unwrap(), "{choices}");
    }
    agreement::gradients_agree_for(&create_backend, choices, topology, batch.clone());
}

/// The tile that fills this device's shared memory.
fn find_max_tile_lists(topology: &Topology) -> usize {
    let error = create_with_choices(topology.clone(), "tile-lists=60000").err().unwrap().to_string();
    error.rsplit(' ').next().unwrap().parse().unwrap()
}

/// Lists of `length` rows, all equally likely.
fn create_uniform_batch(topology: &Topology, positions: usize, length: usize) -> Batch {
    let (mut batch, mut rng) = (Batch::default(), support::create_rng(4));
    let rows = topology.transformer.rows() as u32;
    for position in 0..positions {
        let [stm, nstm] = [(); 2].map(|()| (0..length).map(|_| rng.random_range(0..rows)).collect::<Vec<_>>());
        let stack = (position % topology.stack.buckets) as u8;
        batch.push(
            &stm,
            &nstm,
            Label { score: rng.random_range(-500.0..500.0), result: 0.5, stack, ..Label::default() },
        );
    }
    batch
}

fn create_mixed_topology(width: usize) -> Topology {
    create_concat_topology(vec![create_i8_table(301), create_banded_table(4, 50), create_i8_table(17)], width)
}

/// Short enough for the sanitizer, and for a run with each barrier removed.
#[test]
fn every_kernel_matches_the_reference() {
    let screlu = create_engine_topology(vec![create_banded_table(60, 8)], 130, Pooling::Square { shift: 0 }, &[]);
    let float_tail =
        create_engine_topology(vec![create_banded_table(3, 48)], 64, Pooling::Product { shift: 9 }, &[(40, 1.0, true)]);
    let floats = Topology { precision: Precision::FLOAT, ..create_mixed_topology(64) };
    for (topology, choices) in [
        (create_mixed_topology(130), "tile-lists=140,min-run=3"),
        (screlu, "slice-columns=64,tile-lists=50,min-run=1"),
        (float_tail, "auto"),
        (floats, "auto"),
    ] {
        assert_matches_reference(&topology, &support::create_batch(&topology, 300, 24, 5), choices);
    }

    // Norm loss has a kernel of its own.
    let (topology, optimizer) =
        (create_mixed_topology(600), Optimizer { method: Method::Ranger21, ..Optimizer::default() });
    let update = Update { norm_loss: 0.5, ..optimizer.advance(&mut Progress::default(), 0.0) };
    let step = Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update };
    let backends = [create_backend(topology.clone()), Box::new(Reference::new(topology.clone()).unwrap())];
    let [actual, expected] = backends.map(|mut backend| {
        support::load_weights(&mut *backend, &optimizer, &support::create_weights(&topology, 1));
        backend.train(&support::create_batch(&topology, 8, 4, 1), &step).unwrap();
        support::read_buffer(&mut *backend, Buffer::Weights)
    });
    for (tensor, expected) in expected.iter() {
        assert!(agreement::compute_relative_error(&actual[tensor], expected) <= 1e-5, "{tensor}");
    }
}

#[test]
fn every_forward_choice_matches_the_reference() {
    let pieces = create_squared_topology(vec![create_banded_table(70, 11)], 270);
    for (topology, slice_widths) in [(pieces, &[64, 128][..]), (create_mixed_topology(386), &[128])] {
        let batch = support::create_batch(&topology, 333, 24, 6);
        for columns in slice_widths {
            for lists in [1, 33, 129, 665, 100_000] {
                assert_matches_reference(&topology, &batch, &format!("slice-columns={columns},block-lists={lists}"));
            }
        }
    }
}

#[test]
fn every_backward_choice_matches_the_reference() {
    for precision in [Precision::QUANTISED, Precision::FLOAT] {
        let topology = Topology { precision, ..create_mixed_topology(70) };
        let max_lists = find_max_tile_lists(&topology);
        let batch = support::create_batch(&topology, max_lists / 2 + 41, 12, 7);
        for lists in [16, 37, max_lists / 4 - 8, max_lists / 2 - 8, max_lists] {
            for min_run in [1, 3, 100_000] {
                assert_matches_reference(&topology, &batch, &format!("tile-lists={lists},min-run={min_run}"));
            }
        }
    }
}

/// The tiles have about 900 distinct rows for 256 hash slots, and three times as many as the most slots.
#[test]
fn tiles_that_overflow_their_sort_match_the_reference() {
    let topology = create_concat_topology(vec![create_i8_table(60_000)], 32);
    let max_lists = find_max_tile_lists(&topology);
    let batch = create_uniform_batch(&topology, max_lists / 2 + 9, 60);
    for choices in ["tile-lists=16,min-run=1", &format!("tile-lists={max_lists},min-run=2")] {
        assert_matches_reference(&topology, &batch, choices);
    }
}

/// More than 256 rows of 8 bits would carry between the halves of a word, if they were added at once.
#[test]
fn long_lists_with_repeated_rows_match_the_reference() {
    let topology = create_concat_topology(vec![create_i8_table(900), create_banded_table(2, 20)], 128);
    for length in [255, 700, 1500] {
        assert_matches_reference(&topology, &create_uniform_batch(&topology, 9, length), "auto");
    }
}

#[test]
fn a_head_that_exceeds_shared_memory_matches_the_reference() {
    let topology = create_plain_topology(vec![create_banded_table(2, 40)], 32, &[450, 9]);
    assert_matches_reference(&topology, &support::create_batch(&topology, 70, 24, 8), "auto");
}

#[test]
fn more_regions_than_one_launch_takes_match_the_reference() {
    let topology = create_squared_topology((0..19).map(|table| create_banded_table(1 + table % 3, 5)).collect(), 32);
    assert_matches_reference(&topology, &support::create_batch(&topology, 70, 2, 8), "auto");
}

/// With a rate of 0 the weights stay, so a gradient that is not cleared, a stale argument or a
/// missing dependency shows in a later step's report.
#[test]
fn replayed_graphs_match_the_reference() {
    let screlu = create_engine_topology(vec![create_banded_table(3, 480)], 64, Pooling::Square { shift: 0 }, &[]);
    for topology in [create_mixed_topology(64), screlu] {
        let run = |backend: &mut dyn Backend| {
            let mut progress = Progress::default();
            for seed in 0..20 {
                let loss = Loss { asymmetry: seed as f32 / 10.0, ..Loss::default() };
                let update = Optimizer::default().advance(&mut progress, 0.0);
                let step = Step { loss: &loss, lambda: Lambda::Uniform(1.0), update };
                backend.train(&support::create_batch(&topology, 90, 24, seed), &step).unwrap();
            }
            (backend.reports(Wait::ForAll).unwrap(), support::read_buffer(backend, Buffer::Momentum))
        };
        let (actual, actual_momentum) = run(&mut with_weights(create_with_choices(topology.clone(), "auto").unwrap()));
        let (expected, expected_momentum) = run(&mut with_weights(Reference::new(topology.clone()).unwrap()));
        assert_eq!(actual.len(), 20);
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual.loss / expected.loss - 1.0).abs() <= 1e-4, "{actual:?}, {expected:?}");
            assert!((actual.gradient_norm / expected.gradient_norm - 1.0).abs() <= 4e-3, "{actual:?}, {expected:?}");
        }
        for (tensor, expected) in expected_momentum.iter() {
            assert!(agreement::compute_relative_error(&actual_momentum[tensor], expected) <= 4e-3, "{tensor}");
        }
    }
}

#[test]
fn timing_the_choices_changes_no_result_and_keeps_the_pinned_ones() {
    let (sender, reported) = mpsc::channel();
    let create_backend = |topology| {
        let sender = sender.clone();
        let backend = Cuda::new(&GPU, topology, Capacity::default()).unwrap();
        let backend =
            backend.with_launch_choices("min_run = 5".parse().unwrap(), move |choices| sender.send(choices).unwrap());
        Box::new(backend.unwrap()) as Box<dyn Backend>
    };
    agreement::gradients_agree_on(
        &create_backend,
        "timed",
        &create_squared_topology(vec![create_banded_table(4, 50)], 32),
        2100,
    );
    let [choices] = reported.try_iter().collect::<Vec<_>>()[..] else {
        panic!("the choices are reported once");
    };
    assert!(choices.slice_columns.and(choices.block_lists).and(choices.tile_lists).is_some());
    assert_eq!(choices.min_run, Some(5));
    assert_eq!(choices.to_string().parse::<LaunchChoices>().unwrap(), choices);
}

#[test]
fn impossible_choices_are_rejected() {
    for (choices, expected) in [
        ("tile=3", "`tile=3` is not NAME=COUNT"),
        ("min-run=0", "`min-run=0` is not NAME=COUNT"),
        ("slice-columns=64", "slice-columns is 64, but this network needs one of [128]"),
        ("tile-lists=3", "tile-lists is 3, but on this GPU it must be 16 to "),
    ] {
        let message = create_with_choices(create_mixed_topology(64), choices).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_profiled_step_has_every_phase() {
    let topology = create_mixed_topology(64);
    let mut backend = with_weights(create_with_choices(topology.clone(), "auto").unwrap());
    let update = Optimizer::default().advance(&mut Progress::default(), 1e-3);
    let step = Step { loss: &Loss::default(), lambda: Lambda::Uniform(1.0), update };
    let times = backend.profile_step(&support::create_batch(&topology, 50, 24, 1), &step).unwrap();
    assert!(Phase::ALL.iter().all(|&phase| times.get(phase).is_some()), "{times:?}");
    assert_eq!(backend.reports(Wait::ForAll).unwrap().len(), 1);
}
