//! K32H3: three copies of HalfKAv2_hm, selected by the rooks and queens on the board.

use super::k32q2::{KING_TABLE, build_state_table};
use super::king_piece::Layout;
use super::material_states::MaterialStates;
use super::{half_ka, half_ka_v2_hm};
use crate::Block;

pub(super) const LAYOUT: Layout = Layout {
    block: Block::K32H3,
    states: MaterialStates::HeavyPieces,
    factor_tables: &[half_ka::PIECE_SQUARE_TABLE, KING_TABLE, build_state_table(MaterialStates::HeavyPieces)],
    ..half_ka_v2_hm::LAYOUT
};
