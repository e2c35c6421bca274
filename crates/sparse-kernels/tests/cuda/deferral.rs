//! Deferred updates against those of all rows in every step.

use nnue_sparse_kernels::cuda::*;
use nnue_sparse_kernels::*;

use crate::GPU;
use crate::support::agreement::compute_relative_error;
use crate::support::{self, create_banded_table, create_engine_topology, create_hierarchical_table};

/// Of a tensor's change over a run. The two kernels may fuse different multiplications and additions.
const TOLERANCE: f64 = 1e-3;
const TABLE_ROWS: usize = 24;

/// The first table's limits bind its sums, and the second's its rows alone.
fn create_topology(precision: Precision) -> Topology {
    let limited = Table { limits: Some(Limits { min: -20.0, max: 20.0 }), ..create_banded_table(3, TABLE_ROWS / 3) };
    let tables = vec![create_hierarchical_table(TABLE_ROWS), limited];
    Topology { precision, ..create_engine_topology(tables, 8, Pooling::Square { shift: 0 }, &[]) }
}

/// Row `r` of each table is used every `r * r + 1` steps, so gaps range from none to several times the history, and
/// the last rows are never used. With one position, a GPU has no order of additions to vary.
fn create_sparse_batch(step: u64) -> Batch {
    let is_used = |row: &u32| *row < 20 && (step + u64::from(*row)).is_multiple_of(u64::from(row * row + 1));
    let rows: Vec<_> = (0..TABLE_ROWS as u32).filter(is_used).collect();
    let second_rows: Vec<_> = rows.iter().map(|row| row + TABLE_ROWS as u32).collect();
    let mut batch = Batch::default();
    batch.push(&rows, &second_rows, Label { score: (step * 37 % 900) as f32 - 450.0, result: 1.0, ..Label::default() });
    batch
}

fn create_optimizer(method: Method, weight_decay: f32, anchor_strength: f32) -> Optimizer {
    let group = ParameterGroup { weight_decay, anchor_strength, ..ParameterGroup::default() };
    let slow_group = ParameterGroup { learning_rate_multiplier: 0.5, ..group };
    Optimizer {
        method,
        groups: [(ParameterSelector::Tables, group), (ParameterSelector::RealRows(1), slow_group)]
            .into_iter()
            .collect(),
        max_gradient_norm: Some(0.05),
        table_clipping_interval: 150,
    }
}

/// `before_step` may change the optimizer and use the backend.
fn assert_deferral_matches_dense_updates(
    precision: Precision,
    optimizer: &Optimizer,
    step_count: u64,
    before_step: impl Fn(u64, &mut Optimizer, &mut Cuda),
) {
    let topology = create_topology(precision);
    let initial_weights = support::create_weights(&topology, 1);
    let [(actual_losses, actual), (expected_losses, expected)] = [0, usize::MAX].map(|min_rows| {
        let mut backend =
            Cuda::new(&GPU, topology.clone(), Capacity::default()).unwrap().with_min_deferred_rows(min_rows);
        let (mut optimizer, mut progress) = (optimizer.clone(), Progress::default());
        support::load_weights(&mut backend, &optimizer, &initial_weights);
        for step in 0..step_count {
            before_step(step, &mut optimizer, &mut backend);
            let update = optimizer.advance(&mut progress, 0.002 * (1.1 + (step as f64 / 7.0).sin()));
            let step_parameters = Step { loss: &Loss::default(), lambda: Lambda::Uniform(0.8), update };
            backend.train(&create_sparse_batch(step), &step_parameters).unwrap();
        }
        let losses: Vec<_> = backend.reports(Wait::ForAll).unwrap().iter().map(|report| report.loss as f32).collect();
        (losses, Buffer::ALL.map(|buffer| support::read_buffer(&mut backend, buffer)))
    });
    let loss_error = compute_relative_error(&actual_losses, &expected_losses);
    assert!(actual_losses.len() as u64 == step_count && loss_error <= TOLERANCE, "{optimizer:?}: {loss_error}");
    for ((buffer, actual), expected) in Buffer::ALL.into_iter().zip(&actual).zip(&expected) {
        let starts_from_weights = f32::from(optimizer.weight_buffers().contains(&buffer));
        for (tensor, expected) in expected.iter() {
            let compute_change = |values: &[f32]| -> Vec<f32> {
                values
                    .iter()
                    .zip(&initial_weights[tensor])
                    .map(|(value, initial)| value - starts_from_weights * initial)
                    .collect()
            };
            // By row, since the rows that are seldom used have far smaller moments than the others.
            let columns = topology.shape(tensor)[1];
            let (actual, expected) = (compute_change(&actual[tensor]), compute_change(expected));
            for (row, (actual, expected)) in actual.chunks(columns).zip(expected.chunks(columns)).enumerate() {
                let error = compute_relative_error(actual, expected);
                assert!(error <= TOLERANCE, "{optimizer:?}, {buffer:?}, {tensor}, row {row}: {error}");
            }
        }
    }
}

#[test]
fn large_step_count_with_decay_and_clipping_matches_dense_updates() {
    let optimizer = create_optimizer(Optimizer::default().method, 1e-5, 0.0);
    assert_deferral_matches_dense_updates(Precision::FLOAT, &optimizer, 1000, |_, _, _| {});
}

#[test]
fn large_history_matches_dense_updates_for_every_rule() {
    for optimizer in [
        create_optimizer(Method::AdamW(AdamW::default()), 0.3, 0.5),
        create_optimizer(Method::ScheduleFree { warmup_steps: 5 }, 0.3, 0.5),
        create_optimizer(Method::Ranger21, 1e-5, 0.0),
    ] {
        assert_deferral_matches_dense_updates(Precision::QUANTISED, &optimizer, 70, |_, _, _| {});
    }
}

#[test]
fn accesses_and_changed_settings_see_all_pending_steps() {
    let method =
        Method::RangerLite { pnm_momentum: Some(1.0), lookahead: Lookahead::default(), stable_weight_decay: false };
    let optimizer = Optimizer { table_clipping_interval: 13, ..create_optimizer(method, 0.5, 0.0) };
    assert_deferral_matches_dense_updates(
        Precision::QUANTISED,
        &optimizer,
        36,
        |step, optimizer, backend| match step {
            4 | 8 => {
                // An output that lacked a step would change the bias, and so the rest of the run.
                let buffer = if step == 4 { Buffer::Weights } else { Buffer::Averaged };
                let mut batch = Batch::default();
                batch.push(&(0..2 * TABLE_ROWS as u32).step_by(5).collect::<Vec<_>>(), &[3, 40], Label::default());
                let output = backend.evaluate(&batch, buffer).unwrap()[0].score(backend.topology());
                let bias = vec![output / 1000.0; backend.topology().len(Tensor::Bias(0))];
                backend.write(Buffer::Weights, Tensor::Bias(0), &bias).unwrap();
            }
            11 => {
                let table = vec![0.01; backend.topology().len(Tensor::Table(1))];
                backend.write(Buffer::Weights, Tensor::Table(1), &table).unwrap();
            }
            17 => optimizer.groups = create_optimizer(method, 2.0, 0.0).groups,
            20 => optimizer
                .groups
                .assign(ParameterSelector::RealRows(0), ParameterGroup { frozen: true, ..ParameterGroup::default() }),
            23 => optimizer.groups = create_optimizer(method, 1.0, 0.0).groups,
            29 => backend.set_precision(Precision::FLOAT).unwrap(),
            32 => optimizer.method = Method::AdamW(AdamW::default()),
            _ => {}
        },
    );
}
