//! Conversion of a tensor to the integer type of a kernel.

use nnue_format::{AnyNetwork, Part, Values};

/// The values of a tensor whose compute type is an integer, if they all fit `T`.
pub(super) fn read_integers<T: TryFrom<i32>>(network: &AnyNetwork, part: Part) -> Option<Vec<T>> {
    fn convert<S: Copy + Into<i32>, T: TryFrom<i32>>(values: &[S]) -> Option<Vec<T>> {
        values.iter().map(|&value| T::try_from(value.into()).ok()).collect()
    }
    match network.values(part) {
        Values::I8(values) => convert(&values),
        Values::I16(values) => convert(&values),
        Values::I32(values) => convert(&values),
        Values::F32(_) => None,
    }
}
