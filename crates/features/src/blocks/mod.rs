//! The index arithmetic of each [`Block`].

#[cfg(target_arch = "x86_64")]
mod avx512;
mod blockers;
mod changed_attacks;
mod clock;
mod half_ka;
mod half_ka_v2;
mod half_ka_v2_hm;
mod half_kp;
mod k32h3;
mod k32q2;
mod keyed_factors;
mod king_buckets;
mod king_piece;
mod lanes;
mod material_states;
mod pawn_pairs;
mod piece_rows;
mod square_pairs;
mod squares;
mod threats;

use nnue_format::headerless::{Inputs, KingBuckets};

use crate::{Block, BlockKind, Factors, FeatureSet};
use clock::Clock;
use king_buckets::BucketedPieces;
use king_piece::KingPiece;
use pawn_pairs::PawnPairs;
use squares::Mirroring;
use threats::Threats;

pub(crate) fn build(block: Block, factors: Factors) -> Box<dyn FeatureSet> {
    match block {
        Block::HalfKp => Box::new(KingPiece::new(&half_kp::LAYOUT, factors)),
        Block::HalfKa => Box::new(KingPiece::new(&half_ka::LAYOUT, factors)),
        Block::HalfKaV2 => Box::new(KingPiece::new(&half_ka_v2::LAYOUT, factors)),
        Block::HalfKaV2Hm => Box::new(KingPiece::new(&half_ka_v2_hm::LAYOUT, factors)),
        Block::K32Q2 => Box::new(KingPiece::new(&k32q2::LAYOUT, factors)),
        Block::K32H3 => Box::new(KingPiece::new(&k32h3::LAYOUT, factors)),
        Block::FullThreatsV10 => Box::new(Threats::new(block, threats::VICTIMS_V10, Mirroring::QUEENSIDE, factors)),
        Block::FullThreatsV16 => Box::new(Threats::new(block, threats::VICTIMS_V16, Mirroring::QUEENSIDE, factors)),
        Block::FullThreatsV19 => Box::new(Threats::new(block, threats::VICTIMS_V16, Mirroring::KINGSIDE, factors)),
        Block::Pp3Wide => Box::new(PawnPairs::new(block, Mirroring::QUEENSIDE, factors)),
        Block::Pp3WideV19 => Box::new(PawnPairs::new(block, Mirroring::KINGSIDE, factors)),
    }
}

/// The feature set of `inputs`; `None` for a custom set, or for rotated inputs that cannot be rotated.
pub(crate) fn build_inputs(inputs: &Inputs, factors: Factors) -> Option<Box<dyn FeatureSet>> {
    let is_rotated = matches!(inputs, Inputs::Rotated(_));
    let mirroring = if is_rotated { Mirroring::ROTATED } else { Mirroring::QUEENSIDE };
    Some(match inputs.unrotated() {
        unrotated if is_rotated && !unrotated.is_rotatable() => return None,
        Inputs::Pieces(buckets) => Box::new(BucketedPieces::new(buckets, KingBuckets::ROWS, mirroring, factors)),
        Inputs::MergedKings(buckets) => {
            Box::new(BucketedPieces::new(buckets, KingBuckets::MERGED_ROWS, mirroring, factors))
        }
        Inputs::Threats(victims) => Box::new(Threats::from_victims(victims, mirroring, factors)),
        &Inputs::Block(block @ Block::FullThreatsV16) => {
            Box::new(Threats::new(block, threats::VICTIMS_V16, mirroring, factors))
        }
        &Inputs::Block(block @ Block::Pp3Wide) => Box::new(PawnPairs::new(block, mirroring, factors)),
        &Inputs::Block(block) => build(block, factors),
        Inputs::Clock(buckets) => Box::new(Clock(buckets.clone())),
        Inputs::Custom { .. } | Inputs::Rotated(_) => return None,
    })
}

/// The lowest setting that gives `block` the same virtual rows as `factors` does.
pub(crate) fn normalize_factors(block: Block, factors: Factors) -> Factors {
    match block.kind() {
        BlockKind::Pieces => build(block, factors).virtual_tables().last().map_or(Factors::Off, |table| table.level),
        BlockKind::Threats | BlockKind::PawnPairs if factors == Factors::Hierarchical => factors,
        BlockKind::Threats | BlockKind::PawnPairs => Factors::Off,
    }
}
