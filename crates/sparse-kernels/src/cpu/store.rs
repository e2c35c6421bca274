//! The tables' weights and optimizer state, laid out so that each tile is contiguous.

use std::ops::Range;

use rayon::prelude::*;

use super::memory::Arena;
use super::tile::{Tile, Tiling};
use crate::update::{RowRange, State, split_off_state};
use crate::{Buffer, Error, Table, Tensor, Topology, Transformer, Update};

/// The same rows of each buffer.
pub(super) type Rows<'a> = State<'a, Tile>;

/// Where one table's rows lie within a tile: all real rows come first, then all virtual ones.
pub(super) struct TableRows {
    pub(super) table: Table,
    pub(super) real: Range<usize>,
    pub(super) factors: Range<usize>,
}

/// The shape of the store: `[tile][row]`.
pub(super) struct Layout {
    pub(super) tiling: Tiling,
    pub(super) table_rows: Vec<TableRows>,
    pub(super) real_rows: usize,
    pub(super) rows: usize,
}

impl Layout {
    pub(super) fn new(transformer: &Transformer) -> Self {
        let real_rows = transformer.rows();
        let mut rows = real_rows;
        let create_table_rows = |(table, real): (&Table, Range<usize>)| {
            let start = rows;
            rows += table.factors.count();
            TableRows { table: table.clone(), real, factors: start..rows }
        };
        let table_rows = transformer.tables.iter().zip(transformer.index_ranges()).map(create_table_rows).collect();
        Self { tiling: Tiling::new(transformer), table_rows, real_rows, rows }
    }

    /// Consecutive ranges that cover the stored rows of a tile. They start with one for each table's real rows.
    pub(super) fn split_rows(&self, topology: &Topology, update: &Update) -> Vec<RowRange> {
        let mut ranges = Vec::new();
        for (table, table_rows) in self.table_rows.iter().enumerate() {
            for range in update.split_rows(topology, Tensor::Table(table)) {
                let start = table_rows.get_stored_row(range.rows.start);
                ranges.push(RowRange { rows: start..start + range.rows.len(), ..range });
            }
        }
        ranges.sort_by_key(|range| range.rows.start);
        ranges
    }

    /// Splits whole buffers into their tiles.
    pub(super) fn split_tiles<'a>(&self, mut buffers: Rows<'a>) -> Vec<Rows<'a>> {
        (0..self.tiling.tiles).map(|_| split_off_state(&mut buffers, self.rows)).collect()
    }
}

impl TableRows {
    /// The stored rows of the virtual rows that are added to a real one.
    #[inline(always)]
    pub(super) fn get_factor_rows(&self, row: usize) -> impl Iterator<Item = usize> {
        let factors = self.table.factors.get_virtual_rows(row - self.real.start);
        factors.iter().map(|&factor| self.factors.start + factor as usize)
    }

    /// The stored row of each row of the table's tensor.
    fn get_stored_row(&self, row: usize) -> usize {
        match row.checked_sub(self.real.len()) {
            None => self.real.start + row,
            Some(factor) => self.factors.start + factor,
        }
    }
}

/// Rows that are transposed together, so that both sides are accessed in long contiguous ranges.
const COPY_ROWS: usize = 64;

/// The offset, in tiles, of each buffer relative to the previous one. The optimizer traverses all of them together,
/// and at the same offset in a huge page they would compete for cache sets and memory banks.
const STAGGER_TILES: usize = 1123;

fn reserve_staggered<'a>(arena: &'a mut Arena, buffer_index: usize, layout: &Layout) -> Result<&'a mut [Tile], Error> {
    let start = buffer_index * STAGGER_TILES;
    Ok(&mut arena.reserve(start + layout.tiling.tiles * layout.rows)?[start..])
}

/// One arena per [`Buffer`], which is mapped at its first use.
#[derive(Default)]
pub(super) struct Store([Arena; Buffer::COUNT]);

impl Store {
    pub(super) fn buffer(&mut self, layout: &Layout, buffer: Buffer) -> Result<&mut [Tile], Error> {
        reserve_staggered(&mut self.0[buffer as usize], buffer as usize, layout)
    }

    /// The buffers that have been used. The others are empty.
    pub(super) fn get_mapped_buffers(&mut self, layout: &Layout) -> Result<Rows<'_>, Error> {
        let mut buffers = Rows::default();
        for (buffer, arena) in Buffer::ALL.into_iter().zip(&mut self.0) {
            if arena.is_mapped() {
                buffers[buffer as usize] = reserve_staggered(arena, buffer as usize, layout)?;
            }
        }
        Ok(buffers)
    }

    pub(super) fn write(&mut self, layout: &Layout, buffer: Buffer, table: usize, values: &[f32]) -> Result<(), Error> {
        let (table_rows, tiling) = (&layout.table_rows[table], layout.tiling);
        self.buffer(layout, buffer)?.par_chunks_mut(layout.rows).enumerate().for_each(|(tile, stored)| {
            for (row, values) in values.chunks_exact(tiling.width).enumerate() {
                stored[table_rows.get_stored_row(row)] = tiling.extract(values, tile);
            }
        });
        Ok(())
    }

    pub(super) fn read(
        &mut self,
        layout: &Layout,
        buffer: Buffer,
        table: usize,
        values: &mut [f32],
    ) -> Result<(), Error> {
        let (table_rows, tiling) = (&layout.table_rows[table], layout.tiling);
        let stored = &*self.buffer(layout, buffer)?;
        values.par_chunks_mut(COPY_ROWS * tiling.width).enumerate().for_each(|(block, values)| {
            for (tile, stored) in stored.chunks_exact(layout.rows).enumerate() {
                for (row, values) in (block * COPY_ROWS..).zip(values.chunks_exact_mut(tiling.width)) {
                    tiling.insert(values, tile, &stored[table_rows.get_stored_row(row)]);
                }
            }
        });
        Ok(())
    }
}
