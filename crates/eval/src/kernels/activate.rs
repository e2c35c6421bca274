//! Activations: from wide sums to the bytes that the next layer reads.

use fearless_simd::prelude::*;
use fearless_simd::{i16x32, i32x16, u8x16, u8x64, u16x32};
use nnue_format::spec::{Accumulation, ActivationBranch, ActivationFunction, FeatureTransformerSpec};

use super::{BYTES, LANES};

/// Two products of such an input and a byte weight fit 16 bits.
const MAX_INPUT: i32 = 127;

pub(crate) struct TransformerActivation(FeatureTransformerSpec);

impl TransformerActivation {
    /// `None` unless each product fits 16 bits and each result is at most 127.
    pub(crate) fn new(spec: &FeatureTransformerSpec) -> Option<Self> {
        (spec.max <= u8::MAX.into() && spec.max_output() <= MAX_INPUT).then_some(Self(*spec))
    }

    #[inline(always)]
    pub(crate) fn apply<S: Simd>(&self, simd: S, sums: &[i16], output: &mut [u8]) {
        match self.0.accumulation {
            Accumulation::Plain => self.apply_wrapped::<S, 0>(simd, sums, output),
            Accumulation::Doubled => self.apply_wrapped::<S, 1>(simd, sums, output),
        }
    }

    /// `DROPPED_BITS` is the number of high bits that the engine's accumulators lack.
    #[inline(always)]
    fn apply_wrapped<S: Simd, const DROPPED_BITS: u32>(&self, simd: S, sums: &[i16], output: &mut [u8]) {
        let max = self.0.max as i16;
        let clamp_one = |sum: i16| (sum << DROPPED_BITS >> DROPPED_BITS).clamp(0, max) as u16;
        let Some(shift) = self.0.product_shift() else {
            for (byte, &sum) in output.iter_mut().zip(sums) {
                *byte = clamp_one(sum) as u8;
            }
            return;
        };
        // For squares, both are the whole accumulator.
        let (first, second) = (&sums[..output.len()], &sums[sums.len() - output.len()..]);
        let (first, first_rest) = first.as_chunks::<BYTES>();
        let (second, second_rest) = second.as_chunks::<BYTES>();
        let (vectors, rest) = output.as_chunks_mut::<BYTES>();
        for ((bytes, a), b) in vectors.iter_mut().zip(first).zip(second) {
            let low = clamp::<S, DROPPED_BITS>(simd, &a[..32], max) * clamp::<S, DROPPED_BITS>(simd, &b[..32], max);
            let high = clamp::<S, DROPPED_BITS>(simd, &a[32..], max) * clamp::<S, DROPPED_BITS>(simd, &b[32..], max);
            let [low, high]: [i16x32<S>; 2] = [(low >> shift).bitcast(), (high >> shift).bitcast()];
            low.saturating_narrow(high).bitcast::<u8x64<S>>().store_array(bytes);
        }
        for ((byte, &a), &b) in rest.iter_mut().zip(first_rest).zip(second_rest) {
            *byte = ((clamp_one(a) * clamp_one(b)) >> shift) as u8;
        }
    }
}

#[inline(always)]
fn clamp<S: Simd, const DROPPED_BITS: u32>(simd: S, sums: &[i16], max: i16) -> u16x32<S> {
    (i16x32::from_slice(simd, sums) << DROPPED_BITS >> DROPPED_BITS).max(0).min(max).bitcast()
}

/// The activation after fc0 or fc1.
#[derive(Clone, Copy)]
pub(crate) struct HiddenActivation {
    shift: u32,
    max: i32,
    /// The right shift of a square, in a head that has squares here.
    square_shift: Option<u32>,
}

impl HiddenActivation {
    /// Up to this shift, every square that does not saturate fits 32 bits.
    const MAX_I32_SQUARE_SHIFT: u32 = 22;

    /// `None` unless `branches` is a clipped ReLU to at most 127, after an optional square with the same bound.
    pub(crate) fn new(branches: &[ActivationBranch]) -> Option<Self> {
        let (relu, others) = branches.split_last()?;
        let square_shift = match others {
            [] => None,
            [square] if square.function == ActivationFunction::Square && square.max == relu.max => {
                Some(square.shift.try_into().ok()?)
            }
            _ => return None,
        };
        let is_clipped = relu.function == ActivationFunction::Relu && relu.max <= MAX_INPUT.into();
        is_clipped.then_some(Self { shift: relu.shift.try_into().ok()?, max: relu.max as i32, square_shift })
    }

    fn values_per_neuron(&self) -> usize {
        1 + usize::from(self.square_shift.is_some())
    }

    /// The bytes written for a multiple of 16 neurons.
    pub(crate) fn len(&self, neurons: usize) -> usize {
        neurons * self.values_per_neuron()
    }

    /// The offsets of a neuron's square, if any, and of its clipped value.
    pub(crate) fn get_neuron_offsets(self, neuron: usize) -> impl Iterator<Item = usize> {
        let first = self.len(neuron - neuron % LANES) + neuron % LANES;
        (first..).step_by(LANES).take(self.values_per_neuron())
    }

    /// The offset of each activation, in a file's order: all squares, then all clipped values.
    pub(crate) fn get_offsets(self, neurons: usize) -> impl Iterator<Item = usize> {
        (0..self.values_per_neuron())
            .flat_map(move |kind| (0..neurons).filter_map(move |n| self.get_neuron_offsets(n).nth(kind)))
    }

    #[inline(always)]
    pub(crate) fn apply<S: Simd>(&self, simd: S, sums: &[i32], output: &mut [u8]) {
        let chunks = output.as_chunks_mut::<LANES>().0.chunks_exact_mut(self.values_per_neuron());
        for (sums, chunk) in sums.as_chunks::<LANES>().0.iter().zip(chunks) {
            let sums = i32x16::load_array_ref(simd, sums);
            if let Some(shift) = self.square_shift {
                chunk[0] = to_bytes(self.compute_squares(simd, sums, shift));
            }
            chunk[chunk.len() - 1] = to_bytes((sums >> self.shift).max(0).min(self.max));
        }
    }

    #[inline(always)]
    fn compute_squares<S: Simd>(&self, simd: S, sums: i32x16<S>, shift: u32) -> i32x16<S> {
        if shift > Self::MAX_I32_SQUARE_SHIFT {
            let square = |sum: i32| (i64::from(sum).pow(2) >> shift).min(self.max.into()) as i32;
            return i32x16::load_array(simd, sums.to_array().map(square));
        }
        let clamped = sums.max(-0x7FFF).min(0x7FFF);
        ((clamped * clamped) >> shift).min(self.max)
    }
}

#[inline(always)]
fn to_bytes<S: Simd>(values: i32x16<S>) -> [u8; LANES] {
    let (low, high) = values.split();
    let (low, high) = low.saturating_narrow(high).split();
    low.saturating_narrow(high).bitcast::<u8x16<S>>().to_array()
}
