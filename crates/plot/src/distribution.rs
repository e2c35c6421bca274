//! The histogram and summary statistics of each tensor.

use nnue_format::Part;
use rayon::prelude::*;

use crate::weights::{Values, Weights};

const BINS: usize = 128;
const VALUES_PER_TASK: usize = 1 << 13;
/// The number of independent accumulators, which avoids a serial dependency.
const LANES: usize = 8;

/// The distribution of each tensor of a net. It is small, so the net need not be kept.
#[derive(Clone)]
pub struct Distributions {
    pub(crate) name: String,
    pub(crate) tensors: Vec<(String, Distribution)>,
}

impl Distributions {
    /// Computes the distributions from every value of `weights`.
    pub fn from_weights(weights: &Weights<'_>) -> Self {
        let measure = |(name, part)| (name, Distribution::from_tensor(weights, part));
        Self { name: weights.name.clone(), tensors: weights.parts().into_iter().map(measure).collect() }
    }
}

#[derive(Clone)]
pub(crate) struct Distribution {
    pub(crate) part: Part,
    pub(crate) len: usize,
    pub(crate) min: f64,
    pub(crate) max: f64,
    pub(crate) mean: f64,
    pub(crate) rms: f64,
    pub(crate) zero_fraction: f64,
    first_edge: f64,
    bin_width: f64,
    counts: Vec<u64>,
}

/// The minimum, the maximum, the sum, the sum of squares and the number of zeros.
type Totals = [f64; 5];

fn compute_totals(values: &[f32]) -> Totals {
    let (mut min, mut max) = ([values[0]; LANES], [values[0]; LANES]);
    let [mut sum, mut squares, mut zeros] = [[0.0f32; LANES]; 3];
    let mut add = |values: &[f32]| {
        for (lane, &value) in (0..LANES).zip(values) {
            min[lane] = if value < min[lane] { value } else { min[lane] };
            max[lane] = if value > max[lane] { value } else { max[lane] };
            sum[lane] += value;
            squares[lane] += value * value;
            zeros[lane] += if value == 0.0 { 1.0 } else { 0.0 };
        }
    };
    let (groups, rest) = values.as_chunks::<LANES>();
    groups.iter().for_each(|group| add(group));
    add(rest);
    let lane = |lane: usize| [min, max, sum, squares, zeros].map(|lanes| f64::from(lanes[lane]));
    (1..LANES).map(lane).fold(lane(0), merge_totals)
}

fn merge_totals(a: Totals, b: Totals) -> Totals {
    [a[0].min(b[0]), a[1].max(b[1]), a[2] + b[2], a[3] + b[3], a[4] + b[4]]
}

/// Applies `measure` to each chunk of a tensor, in parallel.
fn map_chunks<'a, T: Send>(
    values: &'a Values<'_>,
    measure: impl Fn(&[f32]) -> T + Sync + Send + 'a,
) -> impl ParallelIterator<Item = T> + 'a {
    let starts = (0..values.len()).into_par_iter().step_by(VALUES_PER_TASK);
    starts.map(move |start| {
        let mut floats = vec![0.0; VALUES_PER_TASK.min(values.len() - start)];
        values.add_to(start, &mut floats);
        measure(&floats)
    })
}

impl Distribution {
    fn from_tensor(weights: &Weights<'_>, part: Part) -> Self {
        let values = &weights.values(part);
        let chunk_totals: Vec<Totals> = map_chunks(values, compute_totals).collect();
        let [min, max, sum, squares, zeros] = chunk_totals.into_iter().reduce(merge_totals).unwrap_or_default();
        // Each bin holds equally many integers, or the histogram would show aliasing.
        let (step, len) = (f64::from(values.step()), values.len() as f64);
        let bins = (2.0 * len.sqrt()).clamp(8.0, BINS as f64);
        let bin_width = ((((max - min) / step).round() + 1.0) / bins).ceil() * step;
        let first_edge = min - step / 2.0;
        let (origin, per_unit) = (first_edge as f32, bin_width.recip() as f32);
        let count = |floats: &[f32]| {
            let mut lanes = [[0u16; LANES]; BINS];
            for (index, value) in floats.iter().enumerate() {
                let bin = usize::from(((value - origin) * per_unit) as u8);
                lanes[bin.min(BINS - 1)][index % LANES] += 1;
            }
            lanes.map(|lanes| u64::from(lanes.iter().sum::<u16>()))
        };
        let counts = map_chunks(values, count).reduce(|| [0; BINS], |a, b| std::array::from_fn(|bin| a[bin] + b[bin]));
        let used = counts.iter().rposition(|&count| count > 0).unwrap_or(0) + 1;
        Self {
            part,
            len: values.len(),
            min,
            max,
            mean: sum / len,
            rms: (squares / len).sqrt(),
            zero_fraction: zeros / len,
            first_edge,
            bin_width,
            counts: counts[..used].to_vec(),
        }
    }

    /// The outline of the histogram. Its area is 1, so that tensors of any size compare.
    pub(crate) fn compute_outline(&self) -> Vec<[f64; 2]> {
        let edge = |bin: usize| self.first_edge + bin as f64 * self.bin_width;
        let mut points = vec![[edge(0), 0.0]];
        for (bin, &count) in self.counts.iter().enumerate() {
            let density = count as f64 / (self.len as f64 * self.bin_width);
            points.extend([[edge(bin), density], [edge(bin + 1), density]]);
        }
        points.push([edge(self.counts.len()), 0.0]);
        points
    }
}

#[cfg(test)]
mod tests {
    use nnue_format::Network;

    use super::*;

    #[test]
    fn difference_statistics_are_in_float_units() {
        let old = Network::zeroed("small,l1=8".parse().unwrap()).unwrap();
        let (mut old, mut new) = (old.clone(), old);
        old.bias_mut().fill(127);
        new.bias_mut().copy_from_slice(&[127, 127, 127, 127, 127, 127, 0, 508]);
        let (old, new) = (old.into(), new.into());
        let change = Weights::of("new", &new).minus("old", &old).unwrap();
        let actual = Distribution::from_tensor(&change, Part::TransformerBias);
        let statistics = [actual.min, actual.max, actual.mean, actual.rms, actual.zero_fraction];
        for (actual, expected) in statistics.into_iter().zip([-1.0, 3.0, 0.25, 1.25f64.sqrt(), 0.75]) {
            assert!((actual - expected).abs() < 1e-6, "{statistics:?}");
        }
        assert_eq!(actual.counts, [1, 6, 0, 0, 0, 0, 0, 1]);
    }
}
