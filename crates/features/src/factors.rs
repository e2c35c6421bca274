//! Settings and tables of virtual rows.

use std::ops::Range;

/// Which virtual rows a block trains with. Each setting keeps the virtual rows of the one before,
/// with the same indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Factors {
    /// Real rows only.
    Off,
    /// Real and virtual rows, which a feature string marks with `^`.
    On,
    /// Also the hierarchical factor tables, which a feature string marks with `^^`.
    Hierarchical,
}

impl Factors {
    /// The suffix of a block's name in a feature string.
    pub const fn suffix(self) -> &'static str {
        match self {
            Self::Off => "",
            Self::On => "^",
            Self::Hierarchical => "^^",
        }
    }
}

/// A named range of a set's virtual rows. In a built-in set, a real row has at most one factor in each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VirtualTable {
    /// The name, which is unique within a block.
    pub name: &'static str,
    /// The virtual rows, numbered as by [`FeatureSet::factors`](crate::FeatureSet::factors).
    pub rows: Range<usize>,
    /// The lowest setting that has this table: `On` or `Hierarchical`.
    pub level: Factors,
}

impl VirtualTable {
    /// Consecutive tables, from the name, row count and level of each.
    pub(crate) fn concatenate(tables: impl IntoIterator<Item = (&'static str, usize, Factors)>) -> Vec<Self> {
        let mut end = 0;
        let append = |(name, row_count, level)| {
            end += row_count;
            Self { name, rows: end - row_count..end, level }
        };
        tables.into_iter().map(append).collect()
    }
}

/// The number of rows in consecutive tables.
pub(crate) fn count_virtual_rows(tables: &[VirtualTable]) -> usize {
    tables.last().map_or(0, |table| table.rows.end)
}
