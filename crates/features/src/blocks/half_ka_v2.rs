//! HalfKAv2: HalfKA with both kings in one plane and no unused rows.

use super::half_ka;
use super::king_piece::Layout;
use super::piece_rows::KingEncoding;
use crate::Block;

pub(super) const LAYOUT: Layout =
    Layout { block: Block::HalfKaV2, kings: KingEncoding::Merged, unused_rows: 0, ..half_ka::LAYOUT };
