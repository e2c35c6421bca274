//! Hierarchical factor tables in which real rows with equal keys share a virtual row.

use crate::{Factors, VirtualTable};

/// The default has no tables.
#[derive(Default)]
pub(super) struct KeyedFactors<const TABLES: usize> {
    pub(super) tables: Vec<VirtualTable>,
    /// By real row: its index within each table, or `None` if the row is never active.
    indices: Vec<Option<[u32; TABLES]>>,
}

impl<const TABLES: usize> KeyedFactors<TABLES> {
    /// `keys` lists real rows in ascending order, each with its key in every table. A table's rows
    /// are numbered by the first occurrence of their key, as in nnue-pytorch's checkpoints.
    pub(super) fn new(names: [&'static str; TABLES], keys: impl Iterator<Item = (u32, [u16; TABLES])>) -> Self {
        let mut index_by_key = [(); TABLES].map(|()| vec![None; 1 << u16::BITS]);
        let mut row_counts = [0; TABLES];
        let mut indices = Vec::new();
        for (row, keys) in keys {
            indices.resize(row as usize, None);
            indices.push(Some(std::array::from_fn(|table| {
                *index_by_key[table][usize::from(keys[table])].get_or_insert_with(|| {
                    row_counts[table] += 1;
                    row_counts[table] - 1
                })
            })));
        }
        let tables = names.into_iter().zip(row_counts);
        let tables = tables.map(|(name, row_count)| (name, row_count as usize, Factors::Hierarchical));
        Self { tables: VirtualTable::concatenate(tables), indices }
    }

    pub(super) fn get_factors(&self, row: u32) -> Vec<u32> {
        let indices = self.indices.get(row as usize).copied().flatten().into_iter().flatten();
        indices.zip(&self.tables).map(|(index, table)| table.rows.start as u32 + index).collect()
    }
}

/// Implements the refresh key and the virtual rows of [`FeatureSet`](crate::FeatureSet) through the
/// fields `mirroring` and `factors`.
macro_rules! impl_mirrored_set_methods {
    () => {
        fn refresh_key(&self, position: &Position, perspective: Color) -> usize {
            (self.mirroring.compute_orientation(perspective, position.king(perspective)) & 1) as usize
        }

        fn refresh_key_count(&self) -> usize {
            2
        }

        fn is_refresh_key_king_only(&self) -> bool {
            true
        }

        fn virtual_rows(&self) -> usize {
            $crate::factors::count_virtual_rows(&self.factors.tables)
        }

        fn factors(&self, row: u32) -> Vec<u32> {
            self.factors.get_factors(row)
        }

        fn virtual_tables(&self) -> Vec<$crate::VirtualTable> {
            self.factors.tables.clone()
        }
    };
}
pub(super) use impl_mirrored_set_methods;
