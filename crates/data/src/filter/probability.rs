//! Probabilities as integer thresholds.

/// Probabilities are compared with random numbers of this many bits.
pub(super) const PROBABILITY_BITS: u32 = 24;
pub(super) const PROBABILITY_ONE: u32 = 1 << PROBABILITY_BITS;

pub(super) fn to_threshold(probability: f64) -> u32 {
    (probability * f64::from(PROBABILITY_ONE)).round() as u32
}
