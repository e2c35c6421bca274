//! The scales between the last layer's sum and the raw output, as `readout.cuh` takes them.

use super::arguments::Scale;
use crate::{Skip, Topology};

/// With these limits, no product of a sum and a numerator overflows 64 bits.
const MAX_TERM: u64 = 1 << 24;
const MAX_NUMERATOR_PRODUCT: i64 = 1 << 29;

pub(super) struct Scales {
    pub(super) products: Scale,
    pub(super) output: Scale,
    pub(super) skip_gain: Scale,
    pub(super) skip_output: Scale,
    skip: Skip,
}

impl Scales {
    pub(super) fn new(topology: &Topology) -> Self {
        let stack = &topology.stack;
        let first_scale = stack.dense(0).bias_scale;
        let (skip_gain, skip_divisor) = match stack.skip {
            Skip::None => (1.0, 1.0),
            Skip::Neuron => (topology.output_scale, first_scale),
            Skip::Difference => (stack.output.bias_scale / first_scale, 1.0),
        };
        Self {
            products: Scale::new(1.0, stack.output_divisor),
            output: Scale::new(topology.output_scale, stack.output.bias_scale),
            skip_gain: Scale::new(skip_gain, 1.0),
            skip_output: Scale::new(1.0, skip_divisor),
            skip: stack.skip,
        }
    }

    /// Whether the integer kernels can apply all of them exactly.
    pub(super) fn fit_integers(&self) -> bool {
        let scales = [self.products, self.output, self.skip_gain, self.skip_output];
        let gain = self.skip_gain.numerator.max(self.skip_gain.denominator);
        scales.iter().all(|scale| scale.denominator != 0)
            && (self.skip != Skip::Difference
                || i64::from(gain) * i64::from(self.output.numerator) <= MAX_NUMERATOR_PRODUCT)
    }
}

impl Scale {
    /// The integer terms are 0 if they would be too large.
    fn new(multiplier: f32, divisor: f32) -> Self {
        let [numerator, denominator] = reduce_ratio(multiplier, divisor).unwrap_or_default();
        Self { multiplier, divisor, numerator, denominator }
    }
}

fn reduce_ratio(multiplier: f32, divisor: f32) -> Option<[i32; 2]> {
    // Every float is an integer times a power of two.
    let doubled = (0..64).map(|bits| [multiplier, divisor].map(|term| f64::from(term) * f64::from(bits).exp2()));
    let mut exact = doubled.take_while(|terms| terms.iter().all(|&term| term > 0.0 && term < u64::MAX as f64));
    let terms = exact.find(|terms| terms.iter().all(|term| term.fract() == 0.0))?.map(|term| term as u64);
    let [mut common, mut remainder] = terms;
    while remainder != 0 {
        (common, remainder) = (remainder, common % remainder);
    }
    let reduced = terms.map(|term| term / common);
    reduced.iter().all(|&term| term <= MAX_TERM).then(|| reduced.map(|term| term as i32))
}
