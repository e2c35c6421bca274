//! Estimating the number of distinct positions in constant memory.

use std::fmt;

use nnue_ranks::{RankExitedError, Ranks};

const INDEX_BITS: u32 = 20;
const REGISTER_COUNT: usize = 1 << INDEX_BITS;
/// The register value of a hash whose bits after the index are all zero.
const MAX_REGISTER_VALUE: u8 = (u64::BITS - INDEX_BITS + 1) as u8;

/// What one hash contributes: a register's index, and a value in the low byte.
#[derive(Clone, Copy)]
pub(crate) struct Observation(u32);

impl Observation {
    #[inline]
    pub(crate) fn new(hash: u64) -> Self {
        let value = (hash << INDEX_BITS | 1 << (INDEX_BITS - 1)).leading_zeros() + 1;
        Self(((hash >> (u64::BITS - INDEX_BITS)) as u32) << 8 | value)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        (self.0 >> 8) as usize % REGISTER_COUNT
    }

    #[inline]
    pub(crate) fn value(self) -> u8 {
        self.0 as u8
    }
}

/// A HyperLogLog sketch of 2^20 one-byte registers, whose estimate has a standard error of 0.1%.
///
/// Its state depends only on the set of hashes, not on their order or on how they were divided among sketches.
#[derive(Clone, PartialEq, Eq)]
pub struct HyperLogLog {
    registers: Vec<u8>,
}

impl Default for HyperLogLog {
    fn default() -> Self {
        Self { registers: vec![0; REGISTER_COUNT] }
    }
}

impl fmt::Debug for HyperLogLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HyperLogLog({})", self.estimate())
    }
}

impl HyperLogLog {
    /// Restores a sketch from [`Self::as_bytes`]. Returns `None` if the length or a register is out of range.
    pub fn from_bytes(registers: Vec<u8>) -> Option<Self> {
        let is_valid = registers.len() == REGISTER_COUNT && registers.iter().all(|&value| value <= MAX_REGISTER_VALUE);
        is_valid.then_some(Self { registers })
    }

    /// The registers, which take 1 MiB.
    pub fn as_bytes(&self) -> &[u8] {
        &self.registers
    }

    /// Adds an item by its uniformly distributed hash.
    pub fn insert(&mut self, hash: u64) {
        self.record(Observation::new(hash));
    }

    #[inline]
    pub(crate) fn record(&mut self, observation: Observation) {
        let register = &mut self.registers[observation.index()];
        *register = observation.value().max(*register);
    }

    /// Adds all items of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.merge_registers(&other.registers);
    }

    /// Adds the items of every rank's sketch. All ranks must call it.
    ///
    /// # Errors
    ///
    /// If another rank has exited.
    pub fn merge_across_ranks(&mut self, ranks: &Ranks) -> Result<(), RankExitedError> {
        ranks.all_gather(&self.registers)?.iter().for_each(|registers| self.merge_registers(registers));
        Ok(())
    }

    fn merge_registers(&mut self, other: &[u8]) {
        self.registers.iter_mut().zip(other).for_each(|(register, &value)| *register = value.max(*register));
    }

    /// The estimated number of distinct items, by Ertl's estimator, which needs no switch to linear counting for
    /// small sets.
    pub fn estimate(&self) -> u64 {
        let mut histogram = [0u32; 256];
        self.registers.iter().for_each(|&value| histogram[usize::from(value)] += 1);
        let register_count = REGISTER_COUNT as f64;
        if histogram[0] as usize == REGISTER_COUNT {
            return 0;
        }
        let nonzero_sum = histogram[1..].iter().rev().fold(0.0, |sum, &count| (sum + f64::from(count)) / 2.0);
        let zero_term = register_count * compute_sigma(f64::from(histogram[0]) / register_count);
        (register_count * register_count / (2.0 * std::f64::consts::LN_2) / (nonzero_sum + zero_term)).round() as u64
    }
}

/// `x + sum over k >= 1 of x^(2^k) * 2^(k - 1)`, for `x < 1`.
fn compute_sigma(mut x: f64) -> f64 {
    let (mut sum, mut factor) = (x, 1.0);
    while x > 0.0 {
        x *= x;
        sum += x * factor;
        factor *= 2.0;
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mix_seed;

    #[test]
    fn estimates_are_within_three_standard_errors_at_every_scale() {
        let (mut sketch, mut inserted_count) = (HyperLogLog::default(), 0);
        for count in [0, 1, 100, 10_000, 1_000_000, 2_500_000, 6_000_000, 20_000_000] {
            // Half of the items are inserted twice.
            (inserted_count / 2..count).for_each(|item| sketch.insert(mix_seed(&[item])));
            inserted_count = count;
            assert!(sketch.estimate().abs_diff(count) <= count * 3 / 1000, "{sketch:?} for {count}");
        }
    }

    #[test]
    fn merging_gives_the_sketch_of_the_union() {
        let [mut left, right, union] = [0..600, 400..1000, 0..1000].map(|items| {
            let mut sketch = HyperLogLog::default();
            items.for_each(|item| sketch.insert(mix_seed(&[item])));
            sketch
        });
        left.merge(&right);
        assert_eq!(HyperLogLog::from_bytes(left.as_bytes().to_vec()), Some(union));
        assert_eq!(HyperLogLog::from_bytes(vec![0; 5]), None);
        assert_eq!(HyperLogLog::from_bytes(vec![MAX_REGISTER_VALUE + 1; REGISTER_COUNT]), None);
    }
}
