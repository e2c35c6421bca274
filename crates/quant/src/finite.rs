//! Detection of NaN and infinity.

use rayon::prelude::*;

use crate::Unfit;

const VALUES_PER_TASK: usize = 1 << 16;

/// Checks that all `values` are finite.
///
/// # Errors
///
/// Returns [`Unfit::NotFinite`] with the first NaN or infinity.
pub fn check_finite(values: &[f32]) -> Result<(), Unfit> {
    // Without an early exit this loop vectorizes.
    let is_finite_chunk = |chunk: &[f32]| chunk.iter().fold(true, |all, v| all & v.is_finite());
    let mut chunk =
        values.par_chunks(VALUES_PER_TASK).find_first(|chunk| !is_finite_chunk(chunk)).unwrap_or_default().iter();
    match chunk.find(|value| !value.is_finite()) {
        Some(&value) => Err(Unfit::NotFinite(value)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_the_first_non_finite_value() {
        let mut values = vec![f32::MAX; 3 * VALUES_PER_TASK];
        assert_eq!(check_finite(&values), Ok(()));
        values[2 * VALUES_PER_TASK - 1] = f32::INFINITY;
        values[2 * VALUES_PER_TASK] = f32::NAN;
        assert_eq!(check_finite(&values), Err(Unfit::NotFinite(f32::INFINITY)));
    }
}
