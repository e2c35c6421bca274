//! Where each value of each tensor is in a file.

use super::{Architecture, StoredTensor, Transposition};
use crate::Part;

/// Consecutive bytes of a file.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) content: SegmentContent,
    pub(super) len: u64,
}

#[derive(Clone, Copy)]
pub(super) enum SegmentContent {
    Header,
    /// The end of a bucket.
    Padding,
    /// The bytes from `start` on of the tensor at `index` in the layout, after its transposition.
    Tensor {
        index: usize,
        start: u64,
    },
}

/// The matrices that a tensor consists of, each of which is transposed when it is written.
#[derive(Clone, Copy)]
pub(super) struct TransposedShape {
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// The bytes of one element, which may be several values.
    pub(super) element_size: usize,
}

/// Where [`Transposition::PackedFours`] puts an input.
pub(super) fn to_packed_index(input: usize) -> usize {
    input / 64 * 64 + input % 32 / 8 * 16 + input / 32 % 2 * 8 + input % 8
}

pub(super) fn is_dense(stored: &StoredTensor) -> bool {
    matches!(stored.part, Part::LayerWeights(_) | Part::LayerBias(_))
}

impl Architecture {
    /// The size of a file in bytes, without its final padding.
    pub fn tensors_len(&self) -> u64 {
        self.list_segments().iter().map(|segment| segment.len).sum()
    }

    /// The size of a written file in bytes, with padding.
    pub fn file_len(&self) -> u64 {
        self.tensors_len().next_multiple_of(self.padding as u64)
    }

    /// The offset in a file of one value of a [valid](Self::validate) architecture, with `row` and `column` within
    /// [`shape(part)`](Self::shape). Panics if the layout has no such value.
    pub fn get_byte_offset(&self, part: Part, row: usize, column: usize) -> u64 {
        let (stored, [_, columns]) = (self.get_stored_tensor(part), self.shape(part));
        let column = if stored.transposition == Transposition::PackedFours { to_packed_index(column) } else { column };
        let mut byte = (row * columns + column) * stored.value_type.size();
        if let Some(TransposedShape { rows, columns, element_size }) = self.get_transposed_shape(stored) {
            let (element, matrix_len) = (byte / element_size, rows * columns);
            let transposed = element / matrix_len * matrix_len + element % columns * rows + element / columns % rows;
            byte = transposed * element_size + byte % element_size;
        }
        let (byte, mut offset) = (byte as u64, 0);
        for Segment { content, len } in self.list_segments() {
            if let SegmentContent::Tensor { index, start } = content
                && self.layout[index].part == part
                && (start..start + len).contains(&byte)
            {
                return offset + byte - start;
            }
            offset += len;
        }
        panic!("{part} has no row {row} and column {column}")
    }

    /// The bytes from one bucket's dense tensors to the next one's, if they are stored bucket after bucket.
    pub fn get_bucket_stride(&self) -> Option<u64> {
        let padding = self.bucket_padding? as u64;
        let dense_len: u64 =
            self.layout.iter().filter(|stored| is_dense(stored)).map(|stored| self.byte_len(stored)).sum();
        Some((dense_len / self.stacks as u64).next_multiple_of(padding))
    }

    /// A file's contents in order, without its final padding.
    pub(super) fn list_segments(&self) -> Vec<Segment> {
        let mut segments = vec![Segment { content: SegmentContent::Header, len: self.header.len as u64 }];
        let tensors: Vec<_> = self.layout.iter().enumerate().collect();
        for run in tensors.chunk_by(|(_, a), (_, b)| is_dense(a) == is_dense(b)) {
            let stride = self.get_bucket_stride().filter(|_| is_dense(run[0].1));
            let group_count = stride.map_or(1, |_| self.stacks as u64);
            let lens: Vec<u64> = run.iter().map(|(_, stored)| self.byte_len(stored) / group_count).collect();
            let padding = stride.map(|stride| stride - lens.iter().sum::<u64>());
            for group in 0..group_count {
                for (&(index, _), &len) in run.iter().zip(&lens) {
                    segments.push(Segment { content: SegmentContent::Tensor { index, start: group * len }, len });
                }
                segments.extend(padding.map(|len| Segment { content: SegmentContent::Padding, len }));
            }
        }
        segments
    }

    pub(super) fn get_transposed_shape(&self, stored: &StoredTensor) -> Option<TransposedShape> {
        let [rows, columns] = self.shape(stored.part);
        let (rows, values_per_element) = match stored.transposition {
            Transposition::None => return None,
            Transposition::Whole => (rows, 1),
            Transposition::PerBucket => (rows / self.stacks, 1),
            Transposition::Fours | Transposition::PackedFours => (rows / self.stacks, 4),
        };
        let element_size = values_per_element * stored.value_type.size();
        Some(TransposedShape { rows, columns: columns / values_per_element, element_size })
    }
}
