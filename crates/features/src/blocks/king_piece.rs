//! Common code of the "Half" blocks: one input for each piece on each square, given the own king.

use cozy_chess::{Color, Piece, Square};

use super::material_states::MaterialStates;
use super::piece_rows::{KingEncoding, KingMapping, PieceRows};
use crate::factors::count_virtual_rows;
use crate::feature_set::impl_write_methods;
use crate::{Block, Factors, FeatureDescription, FeatureSet, IndexTables, Owner, Position, VirtualTable};

/// The description of one block.
pub(super) struct Layout {
    pub(super) block: Block,
    pub(super) kings: KingEncoding,
    /// Rows that start each king bucket and are never active.
    pub(super) unused_rows: u32,
    /// The mask that orients squares for a perspective with its king on a square.
    pub(super) orientation: fn(Color, Square) -> u32,
    /// The oriented king square that selects a king bucket.
    pub(super) king_of_bucket: fn(u32) -> u32,
    pub(super) states: MaterialStates,
    /// Whether the states of one king bucket are adjacent. Otherwise the king buckets of one state are.
    pub(super) has_interleaved_states: bool,
    /// In summation order, which is also ascending order of `level`.
    pub(super) factor_tables: &'static [FactorTable],
}

/// The description of one [`VirtualTable`].
pub(super) struct FactorTable {
    pub(super) name: &'static str,
    pub(super) level: Factors,
    pub(super) row_count: u32,
    /// The index of an input's factor within this table.
    pub(super) compute_row: fn(Input) -> u32,
}

/// The decoded feature of a real row, on the oriented board.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub(super) state: u32,
    pub(super) king_bucket: u32,
    pub(super) king: u32,
    /// `2 * type + owner`, up to 11 even where the kings are merged.
    pub(super) plane: u32,
    pub(super) square: u32,
}

impl Input {
    /// The input's index without the king square.
    pub(super) fn piece_square(self) -> u32 {
        64 * self.plane + self.square
    }
}

impl Layout {
    fn plane_count(&self) -> u32 {
        match self.kings {
            KingEncoding::Omitted => 10,
            KingEncoding::Merged => 11,
            KingEncoding::Separate => 12,
        }
    }

    fn rows_per_king_bucket(&self) -> u32 {
        self.unused_rows + 64 * self.plane_count()
    }

    fn king_bucket_count(&self) -> u32 {
        self.block.rows() as u32 / self.rows_per_king_bucket() / self.states.count()
    }

    /// The distance in rows between consecutive king buckets, and between consecutive states.
    fn compute_strides(&self) -> (u32, u32) {
        let row_count = self.rows_per_king_bucket();
        match self.has_interleaved_states {
            true => (self.states.count() * row_count, row_count),
            false => (row_count, self.king_bucket_count() * row_count),
        }
    }

    fn decode_row(&self, row: u32) -> Option<Input> {
        let (bucket_stride, state_stride) = self.compute_strides();
        let king_bucket = row / bucket_stride % self.king_bucket_count();
        let state = row / state_stride % self.states.count();
        let king = (self.king_of_bucket)(king_bucket);
        let offset = (row % self.rows_per_king_bucket()).checked_sub(self.unused_rows)?;
        let (plane, square) = (offset / 64, offset % 64);
        let enemy_king = self.kings == KingEncoding::Merged && plane == 10 && square != king;
        let plane = plane + u32::from(enemy_king);
        Some(Input { state, king_bucket, king, plane, square })
    }
}

/// A [`Layout`] with its look-up tables.
pub(super) struct KingPiece {
    layout: &'static Layout,
    virtual_tables: Vec<VirtualTable>,
    rows: PieceRows,
}

impl KingPiece {
    pub(super) fn new(layout: &'static Layout, factors: Factors) -> Self {
        let (bucket_stride, state_stride) = layout.compute_strides();
        let king_mapping = |perspective, king: Square| {
            let orientation = (layout.orientation)(perspective, king);
            let bucket = (0..layout.king_bucket_count())
                .find(|&bucket| (layout.king_of_bucket)(bucket) == king as u32 ^ orientation)
                .expect("every oriented king square has a bucket");
            let first_row = bucket * bucket_stride + layout.unused_rows;
            KingMapping { first_row, orientation }
        };
        let plane = |owner: Owner, piece: Piece| (2 * piece as u32 + owner as u32).min(layout.plane_count() - 1);
        let tables = layout.factor_tables.iter().filter(|table| table.level <= factors);
        Self {
            layout,
            virtual_tables: VirtualTable::concatenate(
                tables.map(|table| (table.name, table.row_count as usize, table.level)),
            ),
            rows: PieceRows::new(layout.kings, king_mapping, plane).with_states(layout.states, state_stride),
        }
    }
}

impl FeatureSet for KingPiece {
    fn dimensions(&self) -> usize {
        self.layout.block.rows()
    }

    fn max_active(&self) -> usize {
        self.layout.block.max_active()
    }

    impl_write_methods!(rows);

    fn refresh_key(&self, position: &Position, perspective: Color) -> usize {
        let state = self.layout.states.compute_state(position, perspective);
        Square::NUM * state as usize + position.king(perspective) as usize
    }

    fn refresh_key_count(&self) -> usize {
        Square::NUM * self.layout.states.count() as usize
    }

    fn is_refresh_key_king_only(&self) -> bool {
        self.layout.states == MaterialStates::Single
    }

    fn virtual_rows(&self) -> usize {
        count_virtual_rows(&self.virtual_tables)
    }

    fn factors(&self, row: u32) -> Vec<u32> {
        self.layout.decode_row(row).map_or_else(Vec::new, |input| {
            let tables = self.virtual_tables.iter().zip(self.layout.factor_tables);
            tables.map(|(table, description)| table.rows.start as u32 + (description.compute_row)(input)).collect()
        })
    }

    fn virtual_tables(&self) -> Vec<VirtualTable> {
        self.virtual_tables.clone()
    }

    fn rows_per_king_bucket(&self) -> Option<usize> {
        Some(self.layout.rows_per_king_bucket() as usize)
    }

    fn material(&self, row: u32) -> Option<(Owner, Piece)> {
        let plane = self.layout.decode_row(row)?.plane as usize;
        Some(([Owner::Own, Owner::Enemy][plane % 2], Piece::index(plane / 2)))
    }

    fn index_tables(&self) -> Option<IndexTables> {
        Some(self.rows.to_index_tables())
    }

    fn meanings(&self) -> Vec<(u32, FeatureDescription)> {
        self.rows.describe_features()
    }
}
