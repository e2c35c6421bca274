//! The scalar reference implementation. With the [`Evaluator`](crate::Evaluator) it shares only the feature
//! indices, the choice of buckets, and the final conversion to a value.

use nnue_features::{
    CustomFeatureSets, Factors, Features, MissingFeatureSetError, Position, select_psqt_bucket, select_stack,
};
use nnue_format::spec::{
    Accumulation, AccumulatorActivation, ActivationBranch, ActivationFunction, Arithmetic, DenseLayerSpec, LayerInputs,
    SkipConnection,
};
use nnue_format::{AnyNetwork, Network, NetworkSpec, Part, Values};

use crate::Evaluation;

/// The indices that a position selects in a net.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetInputs {
    /// The active rows of each block, for the side to move and then for the other side.
    pub rows: [Vec<Vec<u32>>; 2],
    /// The layer stack.
    pub stack: usize,
    /// The PSQT column.
    pub psqt_bucket: usize,
}

/// Evaluates each position from scratch, in plain loops.
pub struct Reference<'net> {
    spec: NetworkSpec,
    features: Features,
    /// As stored in the file, in the order of the spec's tensors.
    tensors: Vec<Values<'net>>,
}

impl<'net> Reference<'net> {
    /// An evaluator that borrows a net for Stockfish.
    pub fn new(network: &'net Network) -> Self {
        let (spec, features) =
            (network.architecture().to_spec(), Features::new(&network.architecture().blocks, Factors::Off));
        Self { tensors: spec.parts().into_iter().map(|part| network.values(part)).collect(), spec, features }
    }

    /// An evaluator that borrows a net of either family.
    ///
    /// # Errors
    ///
    /// Returns an error if `custom_sets` lacks a feature set that the net names.
    pub fn from_any(
        network: &'net AnyNetwork,
        custom_sets: &CustomFeatureSets,
    ) -> Result<Self, MissingFeatureSetError> {
        let spec = network.to_spec();
        let features = Features::from_inputs(&spec.blocks, Factors::Off, custom_sets)?;
        Ok(Self { tensors: spec.parts().into_iter().map(|part| network.values(part)).collect(), spec, features })
    }

    /// Evaluates a position for the side to move.
    pub fn evaluate(&self, position: &Position) -> Evaluation {
        self.evaluate_inputs(&self.compute_inputs(position))
    }

    /// Everything that the net reads of `position`.
    pub fn compute_inputs(&self, position: &Position) -> NetInputs {
        let stm = position.side_to_move();
        let list_rows =
            |perspective| self.features.feature_sets().map(|set| set.active(position, perspective)).collect();
        NetInputs {
            rows: [stm, !stm].map(list_rows),
            stack: select_stack(&self.spec, position),
            psqt_bucket: select_psqt_bucket(&self.spec, position),
        }
    }

    /// Evaluates `inputs`, which need not be those of any position. Panics if an index is outside the net.
    pub fn evaluate_inputs(&self, inputs: &NetInputs) -> Evaluation {
        let [(stm, stm_psqt), (nstm, nstm_psqt)] =
            inputs.rows.each_ref().map(|rows| self.accumulate(rows, inputs.psqt_bucket));
        let positional = self.forward_head(inputs.stack, [self.activate(&stm), self.activate(&nstm)].concat());
        Evaluation::new(&self.spec, [stm_psqt, nstm_psqt], positional)
    }

    /// One row of a tensor, at the scale that the engine computes in. `f64` holds every `i32` and `f32`.
    fn read_row(&self, part: Part, row: usize, columns: usize) -> Vec<f64> {
        fn widen<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
            values.iter().map(|&value| value.into()).collect()
        }
        let (index, range) = (
            self.spec.tensors.iter().take_while(|tensor| tensor.part != part).count(),
            row * columns..(row + 1) * columns,
        );
        let (stored, is_float) = match &self.tensors[index] {
            Values::I8(values) => (widen(&values[range]), false),
            Values::I16(values) => (widen(&values[range]), false),
            Values::I32(values) => (widen(&values[range]), false),
            Values::F32(values) => (widen(&values[range]), true),
        };
        let floats = stored.iter().map(|value| (value / self.spec.tensors[index].stored_scale) as f32);
        let [min, max] = match part {
            Part::Table(_) | Part::TransformerBias => [i16::MIN, i16::MAX].map(f64::from),
            _ => [i32::MIN, i32::MAX].map(f64::from),
        };
        match self.spec.get_integer_scale(part) {
            None => floats.map(f64::from).collect(),
            Some(scale) if is_float => {
                floats.map(|float| f64::from((float * scale as f32).round_ties_even()).clamp(min, max)).collect()
            }
            Some(_) => stored.iter().map(|value| value.clamp(min, max)).collect(),
        }
    }

    /// One perspective's accumulator and PSQT sum.
    fn accumulate(&self, rows_by_block: &[Vec<u32>], psqt_bucket: usize) -> (Vec<i16>, i32) {
        let (width, buckets) = (self.spec.transformer.width, self.spec.psqt_buckets());
        let mut accumulator: Vec<i16> =
            self.read_row(Part::TransformerBias, 0, width).into_iter().map(|bias| bias as i16).collect();
        let mut psqt = 0i32;
        for (table, rows) in rows_by_block.iter().enumerate() {
            for row in rows.iter().map(|&row| row as usize) {
                for (sum, weight) in accumulator.iter_mut().zip(self.read_row(Part::Table(table), row, width)) {
                    *sum = sum.wrapping_add(weight as i16);
                }
                if buckets > 0 {
                    let values = self.read_row(Part::Psqt(table), row, buckets);
                    psqt = psqt.wrapping_add(values[psqt_bucket] as i32);
                }
            }
        }
        (accumulator, psqt)
    }

    fn activate(&self, accumulator: &[i16]) -> Vec<f64> {
        let transformer = &self.spec.transformer;
        let clamp = |&sum: &i16| {
            let sum = match transformer.accumulation {
                Accumulation::Plain => sum,
                Accumulation::Doubled => sum.wrapping_mul(2) / 2,
            };
            i32::from(sum).clamp(0, transformer.max)
        };
        let values: Vec<i32> = match transformer.activation {
            AccumulatorActivation::Identity => accumulator.iter().map(clamp).collect(),
            AccumulatorActivation::Square { shift } => accumulator.iter().map(|a| clamp(a).pow(2) >> shift).collect(),
            AccumulatorActivation::Pairwise { shift } => {
                let (first, second) = accumulator.split_at(accumulator.len() / 2);
                first.iter().zip(second).map(|(a, b)| (clamp(a) * clamp(b)) >> shift).collect()
            }
        };
        values.into_iter().map(f64::from).collect()
    }

    fn forward_head(&self, stack: usize, input: Vec<f64>) -> i32 {
        let mut outputs: Vec<Vec<f64>> = Vec::new();
        // The transformer's, then each hidden layer's.
        let mut activations = vec![input];
        for (index, layer) in self.spec.layers.iter().enumerate() {
            let previous = activations[index].clone();
            let inputs = match layer.source {
                LayerInputs::Previous => previous,
                LayerInputs::Concatenated => [activations[1].clone(), previous].concat(),
                LayerInputs::ConcatenatedReversed => [previous, activations[1].clone()].concat(),
                LayerInputs::Sum => previous.iter().zip(&activations[1]).map(|(&a, &b)| add(layer, a, b)).collect(),
            };
            let bias = self.read_row(Part::LayerBias(index), stack, layer.outputs);
            let compute_output = |(output, bias)| {
                let weights = self.read_row(Part::LayerWeights(index), stack * layer.outputs + output, layer.inputs);
                apply_affine(layer, &weights, bias, &inputs)
            };
            let y: Vec<f64> = bias.into_iter().enumerate().map(compute_output).collect();
            activations.push(layer.activation.iter().flat_map(|branch| apply_branch(layer, branch, &y)).collect());
            outputs.push(y);
        }
        self.compute_positional(&outputs[0], outputs[outputs.len() - 1][0])
    }

    fn compute_positional(&self, fc0: &[f64], output: f64) -> i32 {
        let (first, last) = (&self.spec.layers[0], &self.spec.layers[self.spec.layers.len() - 1]);
        let (raw_scale, skip) = (self.spec.output.raw_scale, self.spec.output.skip);
        let skip_value = match (skip, fc0) {
            (SkipConnection::Neuron, [.., last]) => *last,
            (SkipConnection::Difference, [.., added, subtracted]) => add(first, *added, -subtracted),
            _ => 0.0,
        };
        if last.arithmetic != Arithmetic::Integer {
            return ((output as f32 + skip_value as f32) * raw_scale as f32) as i32;
        }
        let [first_scale, last_scale] =
            [first, last].map(|layer| layer.bias_scale / f64::from(1 << layer.output_shift));
        let to_raw = |sum: f64, scale: f64| wrap((sum * f64::from(raw_scale) / scale).trunc());
        let positional = match skip {
            SkipConnection::None => to_raw(output, last_scale),
            SkipConnection::Neuron => {
                wrap(to_raw(output, last_scale) + (wrap(skip_value * f64::from(raw_scale)) / first_scale).trunc())
            }
            SkipConnection::Difference => {
                let scale = first_scale.max(last_scale);
                to_raw(wrap(output * (scale / last_scale) + skip_value * (scale / first_scale)), scale)
            }
        };
        positional as i32
    }
}

/// Reduces an integer to 32 bits, as two's complement does.
fn wrap(value: f64) -> f64 {
    f64::from(value as i64 as i32)
}

/// A sum in the number type of `layer`.
fn add(layer: &DenseLayerSpec, a: f64, b: f64) -> f64 {
    if layer.arithmetic == Arithmetic::Integer { wrap(a + b) } else { (a as f32 + b as f32).into() }
}

fn apply_affine(layer: &DenseLayerSpec, weights: &[f64], bias: f64, inputs: &[f64]) -> f64 {
    let pairs = weights.iter().zip(inputs);
    let sum_integers =
        || pairs.clone().fold(0i64, |sum, (&w, &x)| sum.wrapping_add(w as i64 * (x as i64 >> layer.input_shift)));
    match layer.arithmetic {
        Arithmetic::Integer => {
            let products = (sum_integers() / i64::from(layer.product_divisor)) >> layer.product_shift;
            ((products as i32).wrapping_add(bias as i32) >> layer.output_shift).into()
        }
        Arithmetic::IntegerProducts => (sum_integers() as f32 / layer.bias_scale as f32 + bias as f32).into(),
        Arithmetic::Float => pairs.fold(bias as f32, |sum, (&w, &x)| sum + w as f32 * x as f32).into(),
    }
}

fn apply_branch(layer: &DenseLayerSpec, branch: &ActivationBranch, outputs: &[f64]) -> Vec<f64> {
    let activate_integer = |neuron: usize| {
        let y = outputs[neuron] as i128;
        let value = match branch.function {
            ActivationFunction::Square => y * y,
            ActivationFunction::SquaredRelu => y.max(0).pow(2),
            _ => y.max(0),
        };
        let scaled = if branch.shift < 0 { value << -branch.shift } else { value >> branch.shift };
        (scaled.min(i32::MAX.into()) as f64).min(branch.max)
    };
    let activate_float = |neuron: usize| {
        let y = outputs[neuron] as f32;
        let hard_swish = y * (y + 3.0).clamp(0.0, 6.0) / 6.0;
        let value = match branch.function {
            ActivationFunction::Relu => y.max(0.0),
            ActivationFunction::Square => y * y,
            ActivationFunction::SquaredRelu => y.max(0.0) * y.max(0.0),
            ActivationFunction::HardSwish => hard_swish,
            ActivationFunction::GatedHardSwish => hard_swish * outputs[layer.neurons + neuron] as f32,
        };
        f64::from(value.min(branch.max as f32))
    };
    match layer.arithmetic {
        Arithmetic::Integer => (0..layer.neurons).map(activate_integer).collect(),
        _ => (0..layer.neurons).map(activate_float).collect(),
    }
}
