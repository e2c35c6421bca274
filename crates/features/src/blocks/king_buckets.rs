//! The inputs of most engines: 768 or 704 pieces on squares, for each bucket of the own king.

use cozy_chess::{Color, Piece, Square};
use nnue_format::headerless::KingBuckets;

use super::piece_rows::{KingEncoding, KingMapping, PieceRows};
use super::squares::{Mirroring, vertical_orientation};
use crate::factors::count_virtual_rows;
use crate::feature_set::impl_write_methods;
use crate::{Factors, FeatureDescription, FeatureSet, IndexTables, Owner, Position, VirtualTable};

pub(super) struct BucketedPieces {
    buckets: KingBuckets,
    rows_per_bucket: u32,
    /// By the relative king square. A mirrored map has at most 32 buckets, so each is below 64.
    refresh_keys: [u8; Square::NUM],
    virtual_tables: Vec<VirtualTable>,
    rows: PieceRows,
}

impl BucketedPieces {
    /// With [`KingBuckets::MERGED_ROWS`] as `rows_per_bucket`, the enemy king is in the own king's plane.
    pub(super) fn new(buckets: &KingBuckets, rows_per_bucket: usize, mirroring: Mirroring, factors: Factors) -> Self {
        let king_mapping = |perspective, king: Square| KingMapping {
            first_row: (rows_per_bucket * buckets.get_bucket(king.relative_to(perspective) as usize)) as u32,
            orientation: match buckets.is_mirrored() {
                true => mirroring.compute_orientation(perspective, king),
                false => vertical_orientation(perspective) ^ mirroring.0,
            },
        };
        let plane = |owner: Owner, piece: Piece| match (piece, rows_per_bucket) {
            (Piece::King, KingBuckets::MERGED_ROWS) => piece as u32,
            _ => 6 * owner as u32 + piece as u32,
        };
        // The second table gives a piece one value per king bucket, whatever its square.
        let tables = [
            ("piece_square", rows_per_bucket, Factors::On),
            ("bucket_piece", rows_per_bucket / Square::NUM * buckets.count(), Factors::Hierarchical),
        ];
        let tables = tables.into_iter().filter(|&(_, _, level)| level <= factors && buckets.count() > 1);
        Self {
            buckets: buckets.clone(),
            rows_per_bucket: rows_per_bucket as u32,
            refresh_keys: std::array::from_fn(|king| {
                (buckets.get_bucket(king) + 32 * usize::from(buckets.is_mirrored() && king % 8 >= 4)) as u8
            }),
            virtual_tables: VirtualTable::concatenate(tables),
            rows: PieceRows::new(KingEncoding::Separate, king_mapping, plane),
        }
    }
}

impl FeatureSet for BucketedPieces {
    fn dimensions(&self) -> usize {
        self.rows_per_bucket as usize * self.buckets.count()
    }

    fn max_active(&self) -> usize {
        32
    }

    impl_write_methods!(rows);

    fn refresh_key(&self, position: &Position, perspective: Color) -> usize {
        self.refresh_keys[position.king(perspective).relative_to(perspective) as usize].into()
    }

    fn is_refresh_key_king_only(&self) -> bool {
        true
    }

    fn virtual_rows(&self) -> usize {
        count_virtual_rows(&self.virtual_tables)
    }

    fn factors(&self, row: u32) -> Vec<u32> {
        let indices = [row % self.rows_per_bucket, row / Square::NUM as u32];
        self.virtual_tables.iter().zip(indices).map(|(table, index)| table.rows.start as u32 + index).collect()
    }

    fn virtual_tables(&self) -> Vec<VirtualTable> {
        self.virtual_tables.clone()
    }

    fn rows_per_king_bucket(&self) -> Option<usize> {
        Some(self.rows_per_bucket as usize)
    }

    fn material(&self, row: u32) -> Option<(Owner, Piece)> {
        let plane = (row % self.rows_per_bucket / 64) as usize;
        let owner = [Owner::Own, Owner::Enemy][plane / Piece::NUM];
        Some((owner, Piece::index(plane % Piece::NUM)))
    }

    fn index_tables(&self) -> Option<IndexTables> {
        Some(self.rows.to_index_tables())
    }

    fn meanings(&self) -> Vec<(u32, FeatureDescription)> {
        self.rows.describe_features()
    }
}
