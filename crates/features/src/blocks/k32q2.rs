//! K32Q2: HalfKAv2_hm with two copies of each king bucket, for an enemy without and with a queen.

use super::king_piece::{FactorTable, Layout};
use super::material_states::MaterialStates;
use super::{half_ka, half_ka_v2_hm};
use crate::{Block, Factors};

/// Shared by the material states of one king bucket.
pub(super) const KING_TABLE: FactorTable = FactorTable {
    name: "king",
    level: Factors::Hierarchical,
    row_count: 32 * half_ka::PIECE_SQUARES,
    compute_row: |input| half_ka::PIECE_SQUARES * input.king_bucket + input.piece_square(),
};

/// Shared by the king buckets of one material state.
pub(super) const fn build_state_table(states: MaterialStates) -> FactorTable {
    FactorTable {
        name: "block",
        level: Factors::Hierarchical,
        row_count: states.count() * half_ka::PIECE_SQUARES,
        compute_row: |input| half_ka::PIECE_SQUARES * input.state + input.piece_square(),
    }
}

pub(super) const LAYOUT: Layout = Layout {
    block: Block::K32Q2,
    states: MaterialStates::EnemyQueen,
    has_interleaved_states: true,
    factor_tables: &[half_ka::PIECE_SQUARE_TABLE, KING_TABLE, build_state_table(MaterialStates::EnemyQueen)],
    ..half_ka_v2_hm::LAYOUT
};
