//! Rows of a PyTorch tensor.

use crate::ImportErrorKind;
use crate::tensors::TensorView;

/// Rows of a view, which are the next values of one of the model's tensors.
pub(crate) struct RowSelection<'a> {
    pub(crate) view: &'a TensorView<'a>,
    /// In a vector, row `i` starts at value `i * row_len`.
    pub(crate) rows: Vec<usize>,
    pub(crate) first_column: usize,
    /// The number of values that are taken from each row.
    pub(crate) row_len: usize,
}

impl<'a> RowSelection<'a> {
    /// The first `row_len` values of every row of a view that must have `size`, as rows and columns.
    pub(crate) fn from_matrix(
        view: &'a TensorView<'a>,
        size: [usize; 2],
        row_len: usize,
    ) -> Result<Self, ImportErrorKind> {
        if view.size()? != size {
            return Err(view.new_shape_error(format_args!("{size:?}, to fit the other tensors")));
        }
        Ok(Self { view, rows: (0..size[0]).collect(), first_column: 0, row_len })
    }

    /// A vector that must have `row_count * row_len` values, as that many rows.
    pub(crate) fn from_vector(
        view: &'a TensorView<'a>,
        row_count: usize,
        row_len: usize,
    ) -> Result<Self, ImportErrorKind> {
        if view.shape != [row_count * row_len] {
            return Err(view.new_shape_error(format_args!("[{}], to fit the other tensors", row_count * row_len)));
        }
        Ok(Self { view, rows: (0..row_count).collect(), first_column: 0, row_len })
    }
}
