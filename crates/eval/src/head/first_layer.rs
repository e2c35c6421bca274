//! The transformer's activation and fc0's products, in the narrowest integers that hold them.

use std::borrow::Cow;

use fearless_simd::Simd;
use nnue_format::spec::FeatureTransformerSpec;
use nnue_format::{AnyNetwork, NetworkSpec, Part, Tensor};

use super::integers::read_integers;
use super::number::Number;
use crate::kernels::{ByteInput, PackedLayer, TransformerActivation};

pub(super) struct FirstLayer {
    transformer: FeatureTransformerSpec,
    outputs: usize,
    weights: Weights,
}

enum Weights {
    /// One layer for each stack, with a zero bias.
    Bytes(TransformerActivation, Vec<PackedLayer>),
    /// Inputs and weights fit 16 bits, and no sum can overflow 32.
    I16(Tensor<i16>),
    I32(Tensor<i32>),
}

/// The inputs of fc0, in the type of its weights.
pub(super) enum FirstLayerInput {
    /// With a buffer for the padded sums.
    Bytes(ByteInput, Tensor<i32>),
    I16(Tensor<i16>),
    I32(Tensor<i32>),
}

impl FirstLayerInput {
    /// The inputs, saturated at 255.
    pub(super) fn to_bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Bytes(input, _) => input.values().into(),
            Self::I16(values) => values.iter().map(|&value| value.min(255) as u8).collect(),
            Self::I32(values) => values.iter().map(|&value| value.min(255) as u8).collect(),
        }
    }
}

impl FirstLayer {
    pub(super) fn new(spec: &NetworkSpec, network: &AnyNetwork) -> Self {
        let (fc0, part) = (&spec.layers[0], Part::LayerWeights(0));
        let pack_bytes = || {
            // A single output would fill a sixteenth of a vector.
            let activation = TransformerActivation::new(&spec.transformer).filter(|_| fc0.outputs > 1)?;
            let (weights, bias) = (read_integers(network, part)?, vec![0; fc0.outputs]);
            let stacks = weights.chunks(fc0.inputs * fc0.outputs);
            Some(Weights::Bytes(activation, stacks.map(|rows| PackedLayer::for_byte_input(&bias, rows)).collect()))
        };
        let pack_i16 = || {
            let max_input = i64::from(i16::try_from(spec.transformer.max_output()).ok()?);
            let cannot_overflow = |row: &[i16]| {
                max_input * row.iter().map(|&weight| i64::from(weight).abs()).sum::<i64>() <= i32::MAX.into()
            };
            let weights = read_integers(network, part)?;
            weights.chunks(fc0.inputs).all(cannot_overflow).then(|| Weights::I16(weights[..].into()))
        };
        let pack_i32 = || Weights::I32(i32::read_tensor(network, part)[..].into());
        let weights = pack_bytes().or_else(pack_i16).unwrap_or_else(pack_i32);
        Self { transformer: spec.transformer, outputs: fc0.outputs, weights }
    }

    pub(super) fn new_input(&self) -> FirstLayerInput {
        let len = 2 * self.transformer.outputs();
        match self.weights {
            Weights::Bytes(..) => {
                FirstLayerInput::Bytes(ByteInput::new(len), Tensor::zeroed(PackedLayer::padded_outputs(self.outputs)))
            }
            Weights::I16(_) => FirstLayerInput::I16(Tensor::zeroed(len)),
            Weights::I32(_) => FirstLayerInput::I32(Tensor::zeroed(len)),
        }
    }

    /// Writes each output's sum of products.
    #[inline(always)]
    pub(super) fn forward<S: Simd>(
        &self,
        simd: S,
        stack: usize,
        accumulators: [&[i16]; 2],
        input: &mut FirstLayerInput,
        products: &mut [i64],
    ) {
        let inputs = 2 * self.transformer.outputs();
        let start = stack * self.outputs * inputs;
        match (&self.weights, input) {
            (Weights::Bytes(activation, stacks), FirstLayerInput::Bytes(input, sums)) => {
                input.forward(simd, activation, accumulators, &stacks[stack], sums);
                products.iter_mut().zip(sums.iter()).for_each(|(product, &sum)| *product = sum.into());
            }
            (Weights::I16(weights), FirstLayerInput::I16(input)) => {
                self.activate(accumulators, input, |value| value as i16);
                for (product, row) in products.iter_mut().zip(weights[start..].chunks(inputs)) {
                    *product = dot_i16(input, row).into();
                }
            }
            (Weights::I32(weights), FirstLayerInput::I32(input)) => {
                self.activate(accumulators, input, |value| value);
                for (product, row) in products.iter_mut().zip(weights[start..].chunks(inputs)) {
                    *product = dot_i32(input, row);
                }
            }
            _ => unreachable!("the input was created by this layer"),
        }
    }

    #[inline(always)]
    fn activate<T>(&self, accumulators: [&[i16]; 2], input: &mut [T], narrow: impl Fn(i32) -> T) {
        let (max, dropped_bits) = (self.transformer.max as i16, self.transformer.accumulation.dropped_bits());
        let clamp = |&sum: &i16| i32::from((sum << dropped_bits >> dropped_bits).max(0).min(max));
        for (accumulator, half) in accumulators.into_iter().zip(input.chunks_mut(self.transformer.outputs())) {
            let Some(shift) = self.transformer.product_shift() else {
                for (value, sum) in half.iter_mut().zip(accumulator) {
                    *value = narrow(clamp(sum));
                }
                continue;
            };
            // For squares, each value is multiplied by itself.
            let second_factors = &accumulator[accumulator.len() - half.len()..];
            for (value, (a, b)) in half.iter_mut().zip(accumulator.iter().zip(second_factors)) {
                *value = narrow(clamp(a).wrapping_mul(clamp(b)).wrapping_shr(shift));
            }
        }
    }
}

#[inline(always)]
fn dot_i16(inputs: &[i16], weights: &[i16]) -> i32 {
    let mut sum = 0_i32;
    for (&x, &w) in inputs.iter().zip(weights) {
        sum = sum.wrapping_add(i32::from(x) * i32::from(w));
    }
    sum
}

#[inline(always)]
fn dot_i32(inputs: &[i32], weights: &[i32]) -> i64 {
    let mut sum = 0_i64;
    for (&x, &w) in inputs.iter().zip(weights) {
        sum = sum.wrapping_add(i64::from(x) * i64::from(w));
    }
    sum
}
