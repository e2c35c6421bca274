//! Which old table rows the rows of a larger model copy.

use nnue_features::{Color, FeatureSet, IndexTables, Piece, PieceTables, Rank, Square};
use nnue_sparse_kernels::{Clipping, Table};

use super::index_map::{IndexMap, collect_unique};
use crate::Model;

/// How the source's virtual rows become the target's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FactorHandling {
    /// Each virtual row copies one of the source's, or is zero.
    Copied,
    /// The source has none. A real row and its virtual row get half each, since each has half the clip limit.
    Halved,
    /// The source's are added to their real rows, and the target's are zero.
    Coalesced,
}

/// The origin of one of the target's tables.
pub(super) struct TableMap {
    /// The index of the source's table; `None` for an added block.
    pub(super) source: Option<usize>,
    /// For the real rows, and then the virtual ones.
    pub(super) rows: IndexMap,
    pub(super) factors: FactorHandling,
}

/// For each real row: `None` if it is never active, or else the source's row that is active with it, if any.
type RealRows = Vec<Option<Option<usize>>>;

/// One map for each of the target's tables, or why one of the source's blocks has no matching block in the target.
pub(super) fn map_tables(source: &Model, target: &Model) -> Result<Vec<TableMap>, String> {
    let (old_blocks, new_blocks) = (&source.network_spec().blocks, &target.network_spec().blocks);
    let mut matches: Vec<Option<(usize, RealRows)>> = vec![None; new_blocks.len()];
    let mut unmatched = Vec::new();
    for (old, block) in old_blocks.iter().enumerate() {
        match (0..new_blocks.len()).find(|&new| matches[new].is_none() && new_blocks[new] == *block) {
            Some(new) => matches[new] = Some((old, (0..block.rows()).map(|row| Some(Some(row))).collect())),
            None => unmatched.push(old),
        }
    }
    for old in unmatched {
        let mut reason = format!("the inputs {} would be dropped or numbered differently", old_blocks[old]);
        let old_tables = get_piece_tables(source, old);
        let refinement = (0..new_blocks.len()).filter(|&new| matches[new].is_none()).find_map(|new| {
            let rows = map_piece_rows(old_tables.as_deref()?, &*get_piece_tables(target, new)?, new_blocks[new].rows());
            if rows.is_none() {
                reason = format!(
                    "{} does not separate all that {} does: each new king bucket must lie within an old one, with the \
                     same mirroring and at least the same pieces",
                    new_blocks[new], old_blocks[old]
                );
            }
            Some((new, rows?))
        });
        let (new, rows) = refinement.ok_or(reason)?;
        matches[new] = Some((old, rows));
    }
    let build_map = |(entry, new): (Option<(usize, RealRows)>, &Table)| match entry {
        Some((old, rows)) => map_factors(old, &source.shapes.transformer.tables[old], new, &rows),
        None => {
            TableMap { source: None, rows: vec![None; new.rows + new.factors.count()], factors: FactorHandling::Copied }
        }
    };
    Ok(matches.into_iter().zip(&target.shapes.transformer.tables).map(build_map).collect())
}

fn get_piece_tables(model: &Model, table: usize) -> Option<Box<PieceTables>> {
    match model.features().feature_sets().nth(table).and_then(FeatureSet::index_tables) {
        Some(IndexTables::Pieces(tables)) => Some(tables),
        _ => None,
    }
}

/// `None` if a row of `new` is active with different rows of `old`, or `new` lacks a piece.
fn map_piece_rows(old: &PieceTables, new: &PieceTables, row_count: usize) -> Option<RealRows> {
    let mut pairs = Vec::new();
    for (perspective, king) in Color::ALL.into_iter().flat_map(|color| Square::ALL.map(|king| (color, king))) {
        for (color, piece) in Color::ALL.into_iter().flat_map(|color| Piece::ALL.map(|piece| (color, piece))) {
            let is_possible = |square: &Square| {
                let is_own_king = (color, piece) == (perspective, Piece::King);
                is_own_king == (*square == king)
                    && (piece != Piece::Pawn || !matches!(square.rank(), Rank::First | Rank::Eighth))
            };
            for square in Square::ALL.into_iter().filter(is_possible) {
                for state in 0..old.material_offsets.len() {
                    let [old_row, new_row] = [old, new].map(|tables| {
                        tables.compute_row(perspective, king, state, (square, color, piece)).map(|row| row as usize)
                    });
                    if old_row.is_some() || new_row.is_some() {
                        pairs.push((new_row?, old_row));
                    }
                }
            }
        }
    }
    collect_unique(row_count, pairs).ok()
}

fn map_factors(source: usize, old: &Table, new: &Table, real_rows: &RealRows) -> TableMap {
    let active_rows = real_rows.iter().enumerate().filter_map(|(row, &old_row)| Some((row, old_row?)));
    let get_old_factors = |old_row: Option<usize>| old_row.map_or(&[][..], |row| old.factors.get_virtual_rows(row));
    let map_virtual_rows = |get_source_row: &dyn Fn(Option<usize>, usize) -> Option<usize>| {
        let pairs = active_rows.clone().flat_map(|(row, old_row)| {
            let slots = new.factors.get_virtual_rows(row).iter().enumerate();
            slots.map(move |(slot, &factor)| (factor as usize, get_source_row(old_row, slot)))
        });
        collect_unique(new.factors.count(), pairs).ok()
    };
    let all_rows_have = |get_min_count: &dyn Fn(Option<usize>) -> usize| {
        active_rows.clone().all(|(row, old_row)| new.factors.get_virtual_rows(row).len() >= get_min_count(old_row))
    };

    let halve = || {
        let is_needed = old.factors.count() == 0 && new.clipping == Clipping::EachRow && all_rows_have(&|_| 1);
        let rows = is_needed.then(|| map_virtual_rows(&|old_row, slot| old_row.filter(|_| slot == 0)))??;
        Some((rows, FactorHandling::Halved))
    };
    let copy = || {
        let get_factor = |old_row, slot| get_old_factors(old_row).get(slot).map(|&factor| old.rows + factor as usize);
        let rows =
            all_rows_have(&|old_row| get_old_factors(old_row).len()).then(|| map_virtual_rows(&get_factor))??;
        Some((rows, FactorHandling::Copied))
    };
    let (virtual_rows, factors) =
        halve().or_else(copy).unwrap_or_else(|| (vec![None; new.factors.count()], FactorHandling::Coalesced));
    let rows = real_rows.iter().chain(&virtual_rows).map(|row| row.flatten()).collect();
    TableMap { source: Some(source), rows, factors }
}
