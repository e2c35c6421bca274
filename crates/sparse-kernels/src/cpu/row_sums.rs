//! Per-row sums of one scalar per perspective.

use crate::Batch;

/// For each of `rows` rows, the sum of the contributions of the perspectives that have it active. `contributions`
/// yields a position and the values of its two perspectives.
pub(super) fn sum_by_row(
    batch: &Batch,
    rows: usize,
    contributions: impl Iterator<Item = (usize, [f32; 2])>,
) -> Vec<f32> {
    let mut sums = vec![0.0; rows];
    for (position, contributions) in contributions {
        for (side, contribution) in contributions.into_iter().enumerate() {
            for &row in batch.active(2 * position + side) {
                sums[row as usize] += contribution;
            }
        }
    }
    sums
}
