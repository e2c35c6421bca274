//! Concatenation of feature sets.

use std::sync::Arc;

use cozy_chess::{Color, Piece};
use nnue_format::headerless::Inputs;

use crate::{
    Block, CustomFeatureSets, Factors, FeatureDescription, FeatureSet, FeatureSpec, MissingFeatureSetError, Owner,
    Position, VirtualTable, blocks,
};

/// The inputs of a network: feature sets whose rows follow one another.
///
/// Real rows are offset by those of the preceding sets, and so are virtual rows.
pub struct Features {
    blocks: Vec<FeatureBlock>,
}

struct FeatureBlock {
    set: Arc<dyn FeatureSet>,
    first_row: u32,
    first_virtual_row: u32,
}

impl Features {
    /// The blocks of an architecture. `factors` applies to every block that has some.
    pub fn new(blocks: &[Block], factors: Factors) -> Self {
        Self::from(&FeatureSpec::new(blocks, factors))
    }

    /// The inputs of any architecture. `factors` applies to the built-in ones that have some.
    ///
    /// # Errors
    ///
    /// Returns an error if `custom_sets` lacks a set of the name and size that `inputs` requires.
    pub fn from_inputs(
        inputs: &[Inputs],
        factors: Factors,
        custom_sets: &CustomFeatureSets,
    ) -> Result<Self, MissingFeatureSetError> {
        let build = |inputs: &Inputs| -> Result<Arc<dyn FeatureSet>, MissingFeatureSetError> {
            let set = match inputs {
                Inputs::Custom { name, rows } => custom_sets.get(name).cloned().filter(|set| set.dimensions() == *rows),
                _ => blocks::build_inputs(inputs, factors).map(Arc::from),
            };
            set.ok_or_else(|| MissingFeatureSetError(inputs.name().to_owned()))
        };
        let sets = inputs.iter().map(build).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::join_shared(sets))
    }

    /// Joins any feature sets, your own included.
    pub fn join(sets: impl IntoIterator<Item = Box<dyn FeatureSet>>) -> Self {
        Self::join_shared(sets.into_iter().map(Arc::from))
    }

    fn join_shared(sets: impl IntoIterator<Item = Arc<dyn FeatureSet>>) -> Self {
        let mut joined = Self { blocks: Vec::new() };
        for set in sets {
            joined.blocks.push(FeatureBlock {
                set,
                first_row: joined.dimensions() as u32,
                first_virtual_row: joined.virtual_rows() as u32,
            });
        }
        joined
    }

    /// The joined sets, in order. Each numbers its own rows from 0.
    pub fn feature_sets(&self) -> impl ExactSizeIterator<Item = &dyn FeatureSet> {
        self.blocks.iter().map(|block| &*block.set)
    }

    fn find_block(&self, row: u32) -> Option<&FeatureBlock> {
        self.blocks.iter().rfind(|block| block.first_row <= row)
    }
}

impl FeatureBlock {
    /// Offsets the first `count` of `rows`, and may overwrite the others.
    #[inline(always)]
    fn offset_rows(&self, rows: &mut [u32], count: usize) {
        if self.first_row == 0 {
            return;
        }
        // Most blocks have at most 32 active rows, and a loop of a fixed length is predicted.
        let fixed_count = rows.first_chunk_mut::<32>().map_or(0, |chunk| {
            chunk.iter_mut().for_each(|row| *row = row.wrapping_add(self.first_row));
            chunk.len()
        });
        if count > fixed_count {
            rows[fixed_count..count].iter_mut().for_each(|row| *row += self.first_row);
        }
    }
}

impl From<&FeatureSpec> for Features {
    fn from(spec: &FeatureSpec) -> Self {
        Self::join(spec.terms().iter().map(|&(block, factors)| blocks::build(block, factors)))
    }
}

impl FeatureSet for Features {
    fn dimensions(&self) -> usize {
        self.feature_sets().map(FeatureSet::dimensions).sum()
    }

    fn max_active(&self) -> usize {
        self.feature_sets().map(FeatureSet::max_active).sum()
    }

    #[inline]
    fn write_active(&self, position: &Position, perspective: Color, out: &mut [u32]) -> usize {
        self.blocks.iter().fold(0, |start, block| {
            let count = block.set.write_active(position, perspective, &mut out[start..]);
            block.offset_rows(&mut out[start..], count);
            start + count
        })
    }

    #[inline]
    fn write_both(&self, position: &Position, out: [&mut [u32]; 2]) -> [usize; 2] {
        let [stm, nstm] = out;
        self.blocks.iter().fold([0, 0], |starts, block| {
            let (stm, nstm) = (&mut stm[starts[0]..], &mut nstm[starts[1]..]);
            let counts = block.set.write_both(position, [stm, nstm]);
            block.offset_rows(stm, counts[0]);
            block.offset_rows(nstm, counts[1]);
            [starts[0] + counts[0], starts[1] + counts[1]]
        })
    }

    fn virtual_rows(&self) -> usize {
        self.feature_sets().map(FeatureSet::virtual_rows).sum()
    }

    fn factors(&self, row: u32) -> Vec<u32> {
        self.find_block(row).map_or_else(Vec::new, |block| {
            let mut factors = block.set.factors(row - block.first_row);
            factors.iter_mut().for_each(|factor| *factor += block.first_virtual_row);
            factors
        })
    }

    fn virtual_tables(&self) -> Vec<VirtualTable> {
        let tables = self.feature_sets().flat_map(FeatureSet::virtual_tables);
        VirtualTable::concatenate(tables.map(|table| (table.name, table.rows.len(), table.level)))
    }

    fn rows_per_king_bucket(&self) -> Option<usize> {
        match &self.blocks[..] {
            [only] => only.set.rows_per_king_bucket(),
            _ => None,
        }
    }

    fn material(&self, row: u32) -> Option<(Owner, Piece)> {
        let block = self.find_block(row)?;
        block.set.material(row - block.first_row)
    }

    fn meanings(&self) -> Vec<(u32, FeatureDescription)> {
        let describe_block = |block: &FeatureBlock| {
            let (first_row, descriptions) = (block.first_row, block.set.meanings().into_iter());
            descriptions.map(move |(row, description)| (first_row + row, description))
        };
        self.blocks.iter().flat_map(describe_block).collect()
    }
}
