//! HalfKP: every piece but the kings. Black's board is rotated, not flipped.

use super::king_piece::{FactorTable, Input, Layout};
use super::material_states::MaterialStates;
use super::piece_rows::KingEncoding;
use crate::{Block, Factors};

const PLANES: u32 = 10;
/// A piece is up to 7 files or ranks to either side of the king.
const OFFSETS: u32 = 15;

pub(super) const LAYOUT: Layout = Layout {
    block: Block::HalfKp,
    kings: KingEncoding::Omitted,
    unused_rows: 1,
    orientation: |perspective, _| 63 * perspective as u32,
    king_of_bucket: |bucket| bucket,
    states: MaterialStates::Single,
    has_interleaved_states: false,
    // K, P and HalfRelativeKP.
    factor_tables: &[
        FactorTable { name: "king_square", level: Factors::On, row_count: 64, compute_row: |input| input.king },
        FactorTable {
            name: "piece_square",
            level: Factors::On,
            row_count: PLANES * 64,
            compute_row: Input::piece_square,
        },
        FactorTable {
            name: "relative",
            level: Factors::On,
            row_count: PLANES * OFFSETS * OFFSETS,
            compute_row: compute_relative_row,
        },
    ],
};

fn compute_relative_row(input: Input) -> u32 {
    let rank = 7 + input.square / 8 - input.king / 8;
    let file = 7 + input.square % 8 - input.king % 8;
    (input.plane * OFFSETS + rank) * OFFSETS + file
}
