//! HalfKAv2_hm: HalfKAv2 on a board mirrored so that the own king is on files e to h.

use super::half_ka_v2;
use super::king_piece::Layout;
use super::squares::Mirroring;
use crate::Block;

pub(super) const LAYOUT: Layout = Layout {
    block: Block::HalfKaV2Hm,
    orientation: |perspective, king| Mirroring::KINGSIDE.compute_orientation(perspective, king),
    king_of_bucket: |bucket| 8 * (7 - bucket / 4) + 7 - bucket % 4,
    ..half_ka_v2::LAYOUT
};
