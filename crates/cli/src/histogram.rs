//! Histograms of integer tensors, as text.

use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

const MAX_BINS: i64 = 16;
const MAX_BAR_WIDTH: usize = 40;
const VALUES_PER_TASK: usize = 1 << 16;

/// Counts of values in equal bins. Bin `i` starts at `first_bin + i * bin_width`.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Histogram {
    pub(crate) min: i32,
    pub(crate) max: i32,
    first_bin: i64,
    bin_width: i64,
    counts: Vec<u64>,
}

impl Histogram {
    /// The histogram of `values`, or `None` if there are none.
    pub(crate) fn from_values<T: Copy + Ord + Into<i32> + Send + Sync>(values: &[T]) -> Option<Self> {
        let (min, max) = values
            .par_chunks(VALUES_PER_TASK)
            .map(|chunk| {
                let first = (chunk[0], chunk[0]);
                chunk.iter().fold(first, |(min, max), &value| (min.min(value), max.max(value)))
            })
            .reduce_with(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let (min, max): (i32, i32) = (min.into(), max.into());
        // With a power of two as the width, edges are round and zero starts a bin.
        let bin_count = |shift: u32| i64::from(max >> shift) - i64::from(min >> shift) + 1;
        let shift = (0..32).find(|&shift| bin_count(shift) <= MAX_BINS)?;
        let counts = values
            .par_chunks(VALUES_PER_TASK)
            .map(|chunk| count_bins(chunk, min >> shift, shift))
            .reduce_with(|a, b| std::array::from_fn(|bin| a[bin] + b[bin]))?;
        Some(Self {
            min,
            max,
            first_bin: i64::from(min >> shift) << shift,
            bin_width: 1 << shift,
            counts: counts[..bin_count(shift) as usize].to_vec(),
        })
    }

    /// One character for each bin, blank only if the bin is empty.
    pub(crate) fn format_sparkline(&self) -> String {
        const BLOCKS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let heights = self.compute_bar_heights(BLOCKS.len() - 1);
        heights.map(|height| BLOCKS[height]).collect()
    }

    /// The bars, from 0 to `max_height`. They are logarithmic, so that rare outliers show.
    fn compute_bar_heights(&self, max_height: usize) -> impl Iterator<Item = usize> {
        let magnitude = |count: u64| (count as f64).ln_1p();
        let max_magnitude = magnitude(self.counts.iter().copied().max().unwrap_or(1));
        let height = move |&count: &u64| (magnitude(count) / max_magnitude * max_height as f64).ceil() as usize;
        self.counts.iter().map(height)
    }
}

fn count_bins<T: Copy + Into<i32>>(values: &[T], first: i32, shift: u32) -> [u64; MAX_BINS as usize] {
    // Most weights fall into a bin or two, so a counter per bin would be one long dependency chain.
    // Comparing a block of bin numbers with each bin in turn vectorizes instead.
    let mut counts = [0; MAX_BINS as usize];
    for block in values.chunks(240) {
        let mut bins = [u8::MAX; 240];
        for (bin, &value) in bins.iter_mut().zip(block) {
            *bin = ((value.into() >> shift) - first) as u8;
        }
        for (bin_index, count) in (0u8..).zip(&mut counts) {
            *count += u64::from(bins.iter().fold(0u8, |n, &bin| n.wrapping_add(u8::from(bin == bin_index))));
        }
    }
    counts
}

/// One indented line for each bin.
impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((bin, count), height) in (0..).zip(&self.counts).zip(self.compute_bar_heights(MAX_BAR_WIDTH)) {
            let low = self.first_bin + bin * self.bin_width;
            let high = low + self.bin_width - 1;
            let bar = "#".repeat(height);
            writeln!(f, "{}", format!("  {low:>8} to {high:>8} {count:>10} {bar}").trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_every_value_once() {
        let values: Vec<i16> = (0..100_000).map(|i| (i % 100 - 20) as i16).collect();
        let histogram = Histogram::from_values(&values).unwrap();
        assert_eq!((histogram.min, histogram.max), (-20, 79));
        assert_eq!((histogram.first_bin, histogram.bin_width), (-24, 8));
        assert_eq!(histogram.counts[..2], [4000, 8000]);
        assert_eq!(histogram.counts.iter().sum::<u64>(), 100_000);
    }

    #[test]
    fn a_sparkline_shows_a_single_outlier() {
        let values = [vec![0i8; 100_000], vec![2; 300], vec![5]].concat();
        assert_eq!(Histogram::from_values(&values).unwrap().format_sparkline(), "█ ▄  ▁");
    }

    #[test]
    fn handles_empty_constant_and_full_range_values() {
        assert_eq!(Histogram::from_values::<i8>(&[]), None);
        assert_eq!(Histogram::from_values(&[7i8; 3]).unwrap().counts, [3]);
        let widest = Histogram::from_values(&[i32::MIN, i32::MAX]).unwrap();
        assert_eq!(widest.to_string().lines().filter(|line| line.contains('#')).count(), 2);
    }
}
