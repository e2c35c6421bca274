//! A test step on the GPU and on the CPU, to detect a faulty device or driver before a long run.

use super::{Capacity, Cuda, CudaError, Gpu};
use crate::norm::sum_of_squares;
use crate::{
    Backend, Batch, Buffer, Error, Factors, Label, Lambda, Loss, Optimizer, Output, Parameters, Precision, Progress,
    Reference, Step, Target, Tensor, Topology, Wait,
};

const POSITIONS: usize = 96;
const ROWS_PER_TABLE: usize = 48;
const ACTIVE_PER_TABLE: usize = 9;
const VIRTUAL_ROWS: u32 = 5;

// Several times the rounding error, so that a correct device is never rejected.
const OUTPUT_TOLERANCE: f64 = 0.01;
const TARGET_TOLERANCE: f64 = 0.05;
const GRADIENT_TOLERANCE: f64 = 0.05;
/// The first update follows the gradient's sign, which rounding flips where it is nearly zero.
const UPDATE_TOLERANCE: f64 = 0.25;

impl Gpu {
    /// Runs one step on this GPU and on the [`Reference`], using `topology` with truncated tables.
    ///
    /// # Errors
    ///
    /// [`CudaError::Mismatch`] if the loss, a gradient, the update or the outputs differ.
    pub fn compare_with_cpu(&self, topology: &Topology) -> Result<(), Error> {
        topology.validate()?;
        let topology = shrink_topology(topology);
        let (weights, batch) = (create_weights(&topology), create_batch(&topology));
        let mut gpu = Cuda::new(self, topology.clone(), Capacity::from_batch(&batch))?;
        let mut cpu = Reference::new(topology.clone())?;
        let (actual, expected) =
            (TestStep::run(&mut gpu, &weights, &batch)?, TestStep::run(&mut cpu, &weights, &batch)?);

        let mut differences = Vec::new();
        let mut compare = |name: &str, actual: &[f32], expected: &[f32], tolerance: f64| {
            let error = (sum_of_squares(&subtract(actual, expected)) / sum_of_squares(expected).max(1e-30)).sqrt();
            if error.is_nan() || error > tolerance {
                differences.push(format!("  {name}: relative error {error:.1e}, at most {tolerance} allowed"));
            }
        };
        compare("loss", &[actual.loss], &[expected.loss], OUTPUT_TOLERANCE);
        for (tensor, expected) in expected.momentum.iter() {
            compare(&format!("gradient of {tensor}"), &actual.momentum[tensor], expected, GRADIENT_TOLERANCE);
        }
        compare(
            "change of the weights",
            &actual.compute_weight_changes(&weights),
            &expected.compute_weight_changes(&weights),
            UPDATE_TOLERANCE,
        );

        *cpu.buffer(Buffer::Weights) = actual.weights;
        let flatten = |outputs: Vec<Output>| -> Vec<f32> {
            outputs.iter().flat_map(|output| [output.psqt as f32, output.positional as f32]).collect()
        };
        compare(
            "outputs after the step",
            &flatten(gpu.evaluate(&batch, Buffer::Weights)?),
            &flatten(cpu.evaluate(&batch, Buffer::Weights)?),
            if topology.precision == Precision::QUANTISED && !topology.stack.has_float_tail() {
                0.0
            } else {
                OUTPUT_TOLERANCE
            },
        );
        if differences.is_empty() {
            return Ok(());
        }
        Err(CudaError::Mismatch { device: self.to_string(), differences }.into())
    }
}

pub(super) fn compute_targets(batch: &Batch, loss: &Loss, lambda: Lambda<'_>) -> Vec<Target> {
    batch
        .labels()
        .iter()
        .enumerate()
        .map(|(position, label)| loss.compute_target(label, lambda.get(position)))
        .collect()
}

/// Names what the kernels have unpacked differently from the host, whose result is `expected`.
pub(super) fn find_unpack_difference(
    (actual, targets): (&Batch, &[Target]),
    expected: &Batch,
    loss: &Loss,
    lambda: Lambda<'_>,
) -> Option<&'static str> {
    let get_buckets = |label: &Label| (label.stack, label.psqt_bucket);
    // A target that is not finite on the host is left to the check for divergence.
    let is_close = |actual: f32, expected: f32| {
        !expected.is_finite() || f64::from((actual - expected).abs() / expected.abs().max(1.0)) <= TARGET_TOLERANCE
    };
    let mut target_pairs = targets.iter().zip(compute_targets(expected, loss, lambda));
    if (actual.starts(), actual.indices()) != (expected.starts(), expected.indices()) {
        Some("the features of packed positions")
    } else if actual.labels().iter().map(get_buckets).ne(expected.labels().iter().map(get_buckets)) {
        Some("the stacks or PSQT buckets of packed positions")
    } else if !target_pairs.all(|(a, b)| is_close(a.result, b.result) && is_close(a.weight, b.weight)) {
        Some("the targets of packed positions")
    } else {
        None
    }
}

/// The results of one step.
struct TestStep {
    loss: f32,
    /// A fixed multiple of the gradient.
    momentum: Parameters,
    weights: Parameters,
}

impl TestStep {
    fn run(backend: &mut dyn Backend, weights: &Parameters, batch: &Batch) -> Result<Self, Error> {
        for (tensor, values) in weights.iter() {
            backend.write(Buffer::Weights, tensor, values)?;
        }
        let update = Optimizer::default().advance(&mut Progress::default(), 1e-3);
        backend.train(batch, &Step { loss: &Loss::default(), lambda: Lambda::Uniform(0.5), update })?;
        let mut test_step = Self {
            loss: backend.reports(Wait::ForAll)?[0].loss as f32,
            momentum: weights.clone(),
            weights: weights.clone(),
        };
        for (tensor, _) in weights.iter() {
            backend.read(Buffer::Momentum, tensor, &mut test_step.momentum[tensor])?;
            backend.read(Buffer::Weights, tensor, &mut test_step.weights[tensor])?;
        }
        Ok(test_step)
    }

    fn compute_weight_changes(&self, before: &Parameters) -> Vec<f32> {
        before.iter().flat_map(|(tensor, before)| subtract(&self.weights[tensor], before)).collect()
    }
}

fn subtract(left: &[f32], right: &[f32]) -> Vec<f32> {
    left.iter().zip(right).map(|(left, right)| left - right).collect()
}

fn shrink_topology(topology: &Topology) -> Topology {
    let mut topology = topology.clone();
    for table in &mut topology.transformer.tables {
        table.rows = ROWS_PER_TABLE;
        if table.factors.count() > 0 {
            let lists = (0..ROWS_PER_TABLE as u32).map(|row| [row % VIRTUAL_ROWS]);
            table.factors = Factors::new(VIRTUAL_ROWS as usize, lists);
        }
    }
    topology
}

/// A deterministic pseudorandom sequence in `0..1`.
fn create_rng() -> impl FnMut() -> f32 {
    let mut state = 1_u64;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f32 / (1 << 24) as f32
    }
}

/// Weights with which most neurons are neither zero nor saturated.
fn create_weights(topology: &Topology) -> Parameters {
    let (mut weights, mut next_random) = (Parameters::zeros(topology), create_rng());
    for (tensor, values) in weights.iter_mut() {
        let (center, spread) = match tensor {
            Tensor::Table(_) | Tensor::Psqt(_) => (0.0, 0.2),
            Tensor::SharedWeight | Tensor::GroupWeight(_) | Tensor::Weight(_) => {
                (0.0, 2.0 / (topology.shape(tensor)[1] as f32).sqrt())
            }
            Tensor::TransformerBias | Tensor::SharedBias | Tensor::GroupBias(_) | Tensor::Bias(_) => (0.25, 0.5),
        };
        values.fill_with(|| center + spread * (next_random() - 0.5));
    }
    topology.clip(&mut weights);
    weights
}

fn create_batch(topology: &Topology) -> Batch {
    let (mut batch, mut next_random, transformer) = (Batch::default(), create_rng(), &topology.transformer);
    for position in 0..POSITIONS {
        let [stm, nstm] = [(); 2].map(|()| {
            let tables = (0..transformer.tables.len()).flat_map(|table| [table; ACTIVE_PER_TABLE]);
            let rows = tables.map(|table| table * ROWS_PER_TABLE + (next_random() * ROWS_PER_TABLE as f32) as usize);
            rows.map(|row| row as u32).collect::<Vec<_>>()
        });
        let label = Label {
            score: 1000.0 * (next_random() - 0.5),
            result: (position % 3) as f32 / 2.0,
            stack: (position % topology.stack.buckets) as u8,
            psqt_bucket: (position % transformer.psqt_buckets.max(1)) as u8,
            loss_variant: 0,
        };
        batch.push(&stm, &nstm, label);
    }
    batch
}
