//! HalfKA: every piece, in twelve planes.

use super::king_piece::{FactorTable, Input, Layout};
use super::material_states::MaterialStates;
use super::piece_rows::KingEncoding;
use super::squares::vertical_orientation;
use crate::{Block, Factors};

pub(super) const PIECE_SQUARES: u32 = 12 * 64;

/// Shared by all king buckets.
pub(super) const PIECE_SQUARE_TABLE: FactorTable = FactorTable {
    name: "piece_square",
    level: Factors::On,
    row_count: PIECE_SQUARES,
    compute_row: Input::piece_square,
};

pub(super) const LAYOUT: Layout = Layout {
    block: Block::HalfKa,
    kings: KingEncoding::Separate,
    unused_rows: 1,
    orientation: |perspective, _| vertical_orientation(perspective),
    king_of_bucket: |bucket| bucket,
    states: MaterialStates::Single,
    has_interleaved_states: false,
    factor_tables: &[PIECE_SQUARE_TABLE],
};
