//! At most one input, by the half-move clock.

use cozy_chess::Color;
use nnue_format::headerless::ClockBuckets;

use crate::{FeatureSet, IndexTables, Position};

pub(super) struct Clock(pub(super) ClockBuckets);

impl FeatureSet for Clock {
    fn dimensions(&self) -> usize {
        self.0.0.len()
    }

    fn max_active(&self) -> usize {
        1
    }

    fn write_active(&self, position: &Position, _: Color, out: &mut [u32]) -> usize {
        let row = self.0.find_row(position.halfmove_clock());
        out[0] = row.unwrap_or(0) as u32;
        usize::from(row.is_some())
    }

    fn write_difference(&self, position: &Position, other: &Position, perspective: Color, out: &mut [u32]) -> usize {
        let [row, other_row] = [position, other].map(|position| self.0.find_row(position.halfmove_clock()));
        if row == other_row { 0 } else { self.write_active(position, perspective, out) }
    }

    fn index_tables(&self) -> Option<IndexTables> {
        Some(IndexTables::Clock(self.0.0.clone()))
    }

    fn refresh_key(&self, _: &Position, _: Color) -> usize {
        0
    }

    fn refresh_key_count(&self) -> usize {
        1
    }

    fn is_refresh_key_king_only(&self) -> bool {
        true
    }
}
