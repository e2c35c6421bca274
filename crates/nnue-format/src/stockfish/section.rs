//! The order and size of what a file holds after its header.

use std::ops::Range;

use crate::{Architecture, Layout, Storage};

/// A stack table's hash, its number of entries and its number of stored stacks.
pub(crate) const STACK_TABLE_HEADER_BYTES: u64 = 12;

/// The size in a file of a stack table with `raw_count` entries.
pub(crate) const fn compute_stack_table_len(raw_count: u64) -> u64 {
    STACK_TABLE_HEADER_BYTES + 2 * raw_count
}

/// One tensor of the transformer, as a file stores it.
pub(crate) enum Section {
    Bias,
    /// The weights of the block at this index.
    Weights(usize),
    /// The PSQT values of these blocks, joined.
    Psqt(Range<usize>),
}

impl Section {
    pub(crate) fn name(&self, architecture: &Architecture) -> String {
        match self {
            Self::Bias => "the transformer's bias".to_owned(),
            Self::Weights(block) => format!("the {} weights", architecture.blocks[*block]),
            Self::Psqt(_) => "the PSQT values".to_owned(),
        }
    }

    /// Rows, and values in a row.
    pub(crate) fn shape(&self, architecture: &Architecture) -> (u64, u64) {
        let Architecture { blocks, l1, psqt_buckets, .. } = architecture;
        let (rows, columns) = match self {
            Self::Bias => (1, *l1),
            Self::Weights(block) => (blocks[*block].rows(), *l1),
            Self::Psqt(range) => (blocks[range.clone()].iter().map(|block| block.rows()).sum(), *psqt_buckets),
        };
        (rows as u64, columns as u64)
    }

    /// Bytes in a raw value. Tensors of single bytes are never compressed.
    pub(crate) fn value_size(&self, architecture: &Architecture) -> u64 {
        match self {
            Self::Weights(block) if architecture.blocks[*block].storage() == Storage::I8 => 1,
            Self::Bias | Self::Weights(_) => 2,
            Self::Psqt(_) => 4,
        }
    }

    pub(crate) fn raw_len(&self, architecture: &Architecture) -> u64 {
        let (rows, columns) = self.shape(architecture);
        rows * columns * self.value_size(architecture)
    }
}

impl Architecture {
    /// The transformer's tensors in file order.
    pub(crate) fn sections(&self) -> Vec<Section> {
        let count = self.blocks.len();
        let mut sections = vec![Section::Bias];
        for block in 0..count {
            sections.push(Section::Weights(block));
            match self.layout {
                _ if self.psqt_buckets == 0 => {}
                Layout::PerBlock | Layout::StackTable => sections.push(Section::Psqt(block..block + 1)),
                _ if block + 1 == count => sections.push(Section::Psqt(0..count)),
                _ => {}
            }
        }
        sections
    }

    /// Bytes in one stack, with its hash word.
    pub(crate) fn stack_len(&self) -> usize {
        4 + self.layers().iter().map(|layer| layer.file_len()).sum::<usize>()
    }

    /// The size of a raw file without a description.
    pub fn raw_file_len(&self) -> u64 {
        let transformer: u64 = self.sections().iter().map(|section| section.raw_len(self)).sum();
        let stack_table = match self.layout {
            Layout::StackTable => compute_stack_table_len(self.get_stack_selector().raw_count() as u64),
            _ => 0,
        };
        16 + stack_table + transformer + (self.stacks * self.stack_len()) as u64
    }
}

impl crate::Layer {
    /// Bytes of bias and weights.
    pub(crate) const fn file_len(&self) -> usize {
        self.outputs * (4 + self.padded_inputs())
    }
}
