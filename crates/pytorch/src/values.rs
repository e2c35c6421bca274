//! The location of a tensor's values in the file, and reading them on demand.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Mutex, PoisonError};

use nnue_sparse_kernels::Tensor;

use crate::ImportErrorKind;
use crate::archive::Archive;
use crate::layout::Layout;
use crate::selection::RowSelection;
use crate::tensors::Tensors;

/// Short rows share a read; long ones bypass the buffer.
const BUFFER_BYTES: usize = 2048;

/// The file offsets of the values of a model's tensors.
pub(crate) struct ValueIndex(BTreeMap<Tensor, RowOffsets>);

/// A tensor as equally long runs of values. Values beyond the last run are zero.
#[derive(Default)]
struct RowOffsets {
    row_len: usize,
    offsets: Vec<u64>,
}

impl ValueIndex {
    /// Checks the shape and checksum of each view in `tensors` that `layout` selects.
    pub(crate) fn new(
        archive: &mut Archive<'_>,
        layout: &Layout,
        tensors: &Tensors<'_>,
    ) -> Result<Self, ImportErrorKind> {
        let mut index = BTreeMap::<_, RowOffsets>::new();
        for tensor in layout.model.tensors() {
            let rows = index.entry(tensor).or_default();
            for selection in layout.select_rows(tensors, tensor)? {
                rows.row_len = selection.row_len;
                rows.offsets.extend(compute_row_offsets(archive, &selection)?);
            }
        }
        Ok(Self(index))
    }

    /// Fills `out` with whole rows of `tensor`, from the value at index `start` on.
    pub(crate) fn read(&self, file: &Mutex<File>, tensor: Tensor, start: usize, out: &mut [f32]) -> io::Result<()> {
        let RowOffsets { row_len, offsets } = &self.0[&tensor];
        let row_len = (*row_len).max(1);
        let file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &*file);
        let mut position = reader.seek(SeekFrom::Start(0))?;
        let mut rows = out.chunks_exact_mut(row_len);
        for (&offset, row) in offsets.iter().skip(start / row_len).zip(&mut rows) {
            reader.seek_relative(offset as i64 - position as i64)?;
            reader.read_exact(bytemuck::cast_slice_mut(row))?;
            position = offset + size_of_val(row) as u64;
        }
        rows.for_each(|row| row.fill(0.0));
        Ok(())
    }
}

fn compute_row_offsets(archive: &mut Archive<'_>, selection: &RowSelection<'_>) -> Result<Vec<u64>, ImportErrorKind> {
    let (view, value_bytes) = (selection.view, size_of::<f32>() as u64);
    if view.kind != "FloatStorage" {
        return Err(view.new_shape_error(format_args!("32-bit floats, not a {}", view.kind)));
    }
    let [rows, columns] = view.size()?;
    let (row_stride, selection_stride) = match view.strides[..] {
        [step] if rows == 1 && (step == 1 || columns == 1) => (0, selection.row_len),
        [stride, step] if step == 1 || columns == 1 => (stride, stride),
        _ => return Err(view.new_shape_error("each row's values to be contiguous")),
    };
    let storage = archive.locate_storage(view.storage)?;
    let end = view.offset as u128 + (rows as u128 - 1) * row_stride as u128 + columns as u128;
    if end > u128::from((storage.end - storage.start) / value_bytes) {
        return Err(view.new_shape_error("it to fit its storage, which is shorter"));
    }
    let value = |row: usize| (view.offset + row * selection_stride + selection.first_column) as u64;
    let offset = |&row: &usize| storage.start + value_bytes * value(row);
    Ok(selection.rows.iter().map(offset).collect())
}
