//! The tables of the transformer, their factors and clip limits.

use std::sync::Arc;

/// The weights of one feature block: real rows, then virtual rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// The number of real rows, which a batch can index.
    pub rows: usize,
    /// Rows that exist in training only, and are added to real rows.
    pub factors: Factors,
    /// Clip limits.
    pub limits: Option<Limits>,
    /// What the limits apply to, if the table has factors.
    pub clipping: Clipping,
    /// One perspective's rows all lie within one aligned block of this many rows. Only a cache hint.
    pub band: usize,
}

impl Table {
    /// A table without factors or limits, in one band.
    pub fn new(rows: usize) -> Self {
        Self { rows, factors: Factors::default(), limits: None, clipping: Clipping::EachRow, band: rows }
    }
}

/// What the limits of a table with factors apply to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clipping {
    /// Each real and each virtual row. Their rounded sum saturates at 16 bits.
    EachRow,
    /// The sum of a real row and its virtual rows. Clipping changes only the real row, and the forward pass clamps
    /// the rounded sum to the limits.
    SummedRow,
}

/// For each real row of a table, the virtual rows that are added to it, in summation order. In a
/// [`Stack`](super::Stack), stacks take the role of real rows, and groups that of virtual rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Factors {
    count: usize,
    starts: Arc<[u32]>,
    rows: Arc<[u32]>,
}

impl Factors {
    /// Takes one list per real row. Virtual rows are numbered from 0 and below `count`.
    pub fn new<L: IntoIterator<Item = u32>>(count: usize, lists: impl IntoIterator<Item = L>) -> Self {
        let mut starts = vec![0];
        let mut rows = Vec::new();
        for list in lists {
            rows.extend(list);
            starts.push(rows.len() as u32);
        }
        Self { count, starts: starts.into(), rows: rows.into() }
    }

    /// The number of virtual rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The virtual rows of one real row.
    #[inline]
    pub fn get_virtual_rows(&self, row: usize) -> &[u32] {
        match self.starts.get(row..row + 2) {
            Some(&[start, end]) => &self.rows[start as usize..end as usize],
            _ => &[],
        }
    }

    /// Whether every listed virtual row is below [`Self::count`].
    pub(super) fn is_in_range(&self) -> bool {
        self.rows.iter().all(|&row| (row as usize) < self.count)
    }
}

/// The clip range of a tensor, in the engine's units: the float limits times the scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The minimum value.
    pub min: f32,
    /// The maximum value.
    pub max: f32,
}
