//! The layout of tensors in device memory.
//!
//! Each [`Buffer`](crate::Buffer) and the gradient are one flat array of regions. Rows are padded with zeros, which
//! no step changes, so that kernels need no edge cases. The real rows of all tables and the bias are contiguous, so
//! a feature index is a row index. The quantized weights, which the forward pass reads, have the same regions
//! except for those of virtual rows and factorizers.

use std::borrow::Cow;
use std::ops::Range;

use super::arguments::{Element, I8_COLUMNS, I8_ROW, ROW_ALIGNMENT, SLICE_COLUMNS, VECTOR};
use super::readout::Scales;
use crate::quantization::Quantizer;
use crate::{Precision, Tensor, Topology};

/// The element types of the kernels that come in two versions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Types {
    Integer,
    Float,
}

impl Types {
    fn select(topology: &Topology) -> Self {
        let stack = &topology.stack;
        let bytes_fit = topology.transformer.max <= 255 && fits_i8(topology, Tensor::Weight(0));
        // Integer hidden layers need the full sums in 32 bits. Other nets sum one byte of the inputs at a time.
        let is_integer_stack = !stack.hidden.is_empty() && !stack.has_float_tail();
        let max_input = if is_integer_stack { topology.get_max_input(0).max(255.0) as usize } else { 255 };
        let sums_fit = topology.count_inputs(0) <= i32::MAX as usize / (max_input * 128);
        let scales_fit = stack.has_float_tail() || Scales::new(topology).fit_integers();
        if topology.precision == Precision::QUANTISED && bytes_fit && sums_fit && scales_fit {
            Self::Integer
        } else {
            Self::Float
        }
    }

    /// Selects the integer or the float variant of a kernel, size or other value.
    pub(super) fn pick<T>(self, integer: T, float: T) -> T {
        match self {
            Self::Integer => integer,
            Self::Float => float,
        }
    }

    /// Bytes of one list's gradients in one slice.
    pub(super) fn get_slice_gradient_bytes(self) -> usize {
        SLICE_COLUMNS * self.pick(2, 4)
    }
}

impl Element {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::TableI8 => 1,
            Self::I16 => 2,
            Self::F32 => 4,
        }
    }
}

fn fits_i8(topology: &Topology, tensor: Tensor) -> bool {
    let Quantizer { min, max, .. } = Quantizer::new(topology, tensor);
    min >= -128.0 && max <= 127.0
}

/// The layout of a row: `segments` segments of `used` values, each padded to `padded`.
#[derive(Clone, Copy)]
struct Columns {
    segments: usize,
    used: usize,
    padded: usize,
}

impl Columns {
    fn new(segments: usize, used: usize, multiple: usize) -> Self {
        Self { segments, used, padded: used.next_multiple_of(multiple) }
    }
}

/// A range of rows of a tensor.
pub(super) struct Region {
    pub(super) tensor: Tensor,
    pub(super) first_row: usize,
    pub(super) rows: usize,
    columns: Columns,
    /// The offset in the flat arrays.
    pub(super) offset: usize,
    /// The element type and byte offset of its quantized weights. Virtual rows and factorizers have none.
    pub(super) quantized: Option<(Element, usize)>,
    /// For virtual rows and factorizers, the index of the region that they are added to.
    pub(super) real_region: Option<usize>,
}

impl Region {
    pub(super) fn stride(&self) -> usize {
        self.columns.segments * self.columns.padded
    }

    pub(super) fn len(&self) -> usize {
        self.rows * self.stride()
    }

    /// For the real rows of a table, the index of the first among the features of all tables.
    pub(super) fn get_first_feature(&self) -> usize {
        self.offset / self.stride()
    }

    fn get_tensor_range(&self) -> Range<usize> {
        let row = self.columns.segments * self.columns.used;
        self.first_row * row..(self.first_row + self.rows) * row
    }

    /// This region's part of a tensor's values, with the padding.
    pub(super) fn pad<'a>(&self, tensor: &'a [f32]) -> Cow<'a, [f32]> {
        let (values, Columns { used, padded, .. }) = (&tensor[self.get_tensor_range()], self.columns);
        if used == padded {
            return values.into();
        }
        let mut result = vec![0.0; self.len()];
        for (target, segment) in result.chunks_exact_mut(padded).zip(values.chunks_exact(used)) {
            target[..used].copy_from_slice(segment);
        }
        result.into()
    }

    /// Fills this region's part of `tensor` from the padded values that `read` produces.
    pub(super) fn unpad<E>(&self, tensor: &mut [f32], read: impl FnOnce(&mut [f32]) -> Result<(), E>) -> Result<(), E> {
        let (values, Columns { used, padded, .. }) = (&mut tensor[self.get_tensor_range()], self.columns);
        if used == padded {
            return read(values);
        }
        let mut source = vec![0.0; self.len()];
        read(&mut source)?;
        for (segment, source) in values.chunks_exact_mut(used).zip(source.chunks_exact(padded)) {
            segment.copy_from_slice(&source[..used]);
        }
        Ok(())
    }
}

pub(super) struct Layout {
    pub(super) types: Types,
    /// The regions of real rows come first.
    pub(super) regions: Vec<Region>,
    /// Floats in a flat array.
    pub(super) len: usize,
    pub(super) quantized_bytes: usize,
    /// The offset in the quantized weights of a row of zero bytes, with which lists are padded.
    pub(super) zero_row: usize,
}

impl Layout {
    pub(super) fn new(topology: &Topology) -> Self {
        let Topology { transformer, stack, .. } = topology;
        let types = Types::select(topology);
        let mut layout = Self { types, regions: Vec::new(), len: 0, quantized_bytes: 0, zero_row: 0 };
        let typed = |element| types.pick(element, Element::F32);
        let tables = || transformer.tables.iter().enumerate();

        let pooled = transformer.outputs();
        let segments = transformer.width / pooled;
        let accumulators = Columns::new(segments, pooled, I8_COLUMNS / segments);
        for (index, table) in tables() {
            let element = match fits_i8(topology, Tensor::Table(index)) {
                true => typed(Element::TableI8),
                false => typed(Element::I16),
            };
            layout.push(Tensor::Table(index), 0..table.rows, accumulators, Some(element));
        }
        layout.push(Tensor::TransformerBias, 0..1, accumulators, Some(typed(Element::I16)));
        for (index, table) in tables().filter(|_| transformer.psqt_buckets > 0) {
            let columns = Columns::new(1, transformer.psqt_buckets, VECTOR);
            layout.push(Tensor::Psqt(index), 0..table.rows, columns, Some(Element::F32));
        }
        for layer in 0..stack.layer_count() {
            let outputs = stack.dense(layer).outputs;
            let (inputs, element) = match layer {
                0 => (Columns::new(2, pooled, I8_COLUMNS / segments), typed(Element::I8)),
                _ => (Columns::new(1, topology.count_inputs(layer), VECTOR), Element::F32),
            };
            layout.push(Tensor::Weight(layer), 0..stack.buckets * outputs, inputs, Some(element));
            layout.push(Tensor::Bias(layer), 0..stack.buckets, Columns::new(1, outputs, VECTOR), Some(Element::F32));
        }

        layout.zero_row = layout.quantized_bytes.next_multiple_of(ROW_ALIGNMENT);
        layout.quantized_bytes = layout.zero_row + layout.width() * size_of::<f32>();

        for real in 0..layout.regions.len() {
            let Region { tensor, rows, columns, .. } = layout.regions[real];
            let rows_per_stack = rows / stack.buckets;
            let addend_rows = [
                tensor.table().map(|_| (tensor, rows..topology.shape(tensor)[0])),
                topology.get_shared_tensor(tensor).map(|shared| (shared, 0..rows_per_stack)),
                topology.get_group_tensor(tensor).map(|groups| (groups, 0..stack.factors.count() * rows_per_stack)),
            ];
            for (tensor, rows) in addend_rows.into_iter().flatten().filter(|(_, rows)| !rows.is_empty()) {
                layout.push(tensor, rows, columns, None).real_region = Some(real);
            }
        }
        layout
    }

    fn push(&mut self, tensor: Tensor, rows: Range<usize>, columns: Columns, element: Option<Element>) -> &mut Region {
        let region = self.regions.push_mut(Region {
            tensor,
            first_row: rows.start,
            rows: rows.len(),
            columns,
            offset: self.len,
            quantized: element.map(|element| (element, self.quantized_bytes)),
            real_region: None,
        });
        self.len += region.len();
        self.quantized_bytes += region.len() * element.map_or(0, Element::bytes);
        region
    }

    /// The regions of one tensor, real rows first.
    pub(super) fn get_regions(&self, tensor: Tensor) -> impl Iterator<Item = &Region> {
        self.regions.iter().filter(move |region| region.tensor == tensor)
    }

    /// Padded accumulators of one perspective.
    pub(super) fn width(&self) -> usize {
        self.regions[0].stride()
    }

    /// Padded inputs that one perspective gives the first dense layer.
    pub(super) fn get_pooled_width(&self) -> usize {
        self.regions[0].columns.padded
    }

    /// The tables' real rows and the bias, which are the first regions.
    pub(super) fn get_transformer_regions(&self) -> impl Iterator<Item = &Region> {
        let is_transformer = |region: &&Region| matches!(region.tensor, Tensor::Table(_) | Tensor::TransformerBias);
        self.regions.iter().take_while(is_transformer)
    }

    pub(super) fn has_i8_rows(&self) -> bool {
        self.regions.iter().any(|region| matches!(region.quantized, Some((Element::TableI8, _))))
    }

    /// For each feature and then the bias, the address of its quantized row as `lists.cuh` has it.
    pub(super) fn get_row_addresses(&self) -> Vec<u32> {
        let mut addresses = Vec::new();
        for region in self.get_transformer_regions() {
            let (element, offset) = region.quantized.expect("real rows are quantized");
            let flag = if element == Element::TableI8 { I8_ROW } else { 0 };
            let offsets = (0..region.rows).map(|row| offset + row * region.stride() * element.bytes());
            addresses.extend(offsets.map(|offset| (offset / ROW_ALIGNMENT) as u32 | flag));
        }
        addresses
    }

    /// The pairs of a row of its real region and a row of `region` that is added to it, in summation order.
    pub(super) fn get_links(&self, topology: &Topology, region: &Region) -> Vec<[u32; 2]> {
        let real_rows = region.real_region.map_or(0, |real| self.regions[real].rows);
        // A table's factors list single rows, and those of the stacks list all rows of a group.
        let (factors, block_rows) = match region.tensor {
            Tensor::Table(table) | Tensor::Psqt(table) => (Some(&topology.transformer.tables[table].factors), 1),
            Tensor::GroupWeight(_) | Tensor::GroupBias(_) => {
                (Some(&topology.stack.factors), real_rows / topology.stack.buckets)
            }
            _ => (None, region.rows),
        };
        let list_links = |row: usize| {
            let blocks = factors.map_or(&[0][..], |factors| factors.get_virtual_rows(row / block_rows));
            blocks.iter().map(move |&block| [row, block as usize * block_rows + row % block_rows].map(|row| row as u32))
        };
        (0..real_rows).flat_map(list_links).collect()
    }
}
