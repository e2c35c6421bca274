//! Which old layer stack and PSQT column each new one copies.

use nnue_format::NetworkSpec;
use nnue_format::spec::{LayerStackSelector, PieceCountBuckets, StackKey};

use super::index_map::{IndexMap, collect_unique};

/// The values that determine every stack key.
#[derive(Clone, Copy)]
struct KeyValues {
    piece_count: usize,
    queens: usize,
    pawn_halves: usize,
    many_officers: usize,
}

impl KeyValues {
    fn list_all() -> impl Iterator<Item = Self> {
        let [queen_states, pawn_states, officer_states] =
            [StackKey::Queens, StackKey::PawnHalves, StackKey::ManyOfficers].map(|key| key.state_count());
        list_piece_counts().flat_map(move |piece_count| {
            (0..queen_states * pawn_states * officer_states).map(move |index| Self {
                piece_count,
                queens: index % queen_states,
                pawn_halves: index / queen_states % pawn_states,
                many_officers: index / queen_states / pawn_states,
            })
        })
    }

    fn select_stack(self, selector: &LayerStackSelector) -> usize {
        selector.get_stack(selector.compute_raw_index(|key| match key {
            StackKey::PieceCount(buckets) => buckets.get_bucket(self.piece_count),
            StackKey::Queens => self.queens,
            StackKey::PawnHalves => self.pawn_halves,
            StackKey::ManyOfficers => self.many_officers,
            StackKey::AnyQueen => usize::from(self.queens > 0),
        }))
    }
}

fn list_piece_counts() -> impl Iterator<Item = usize> {
    2..PieceCountBuckets::LEN
}

/// A stack that no position selects copies the first.
pub(super) fn map_stacks(source: &LayerStackSelector, target: &LayerStackSelector) -> Result<IndexMap, String> {
    let pairs = KeyValues::list_all().map(|values| (values.select_stack(target), values.select_stack(source)));
    let stacks = collect_unique(target.stack_count(), pairs)
        .map_err(|stack| format!("the new layer stack {stack} would serve positions that now have different stacks"))?;
    Ok(stacks.into_iter().map(|stack| stack.or(Some(0))).collect())
}

pub(super) fn map_psqt_columns(source: &NetworkSpec, target: &NetworkSpec) -> Result<IndexMap, String> {
    match (&source.psqt, &target.psqt) {
        (None, _) => Ok(vec![None; target.psqt_buckets()]),
        (Some(_), None) => Err("the PSQT values would be dropped".to_owned()),
        (Some(old), Some(new)) => {
            let pairs = list_piece_counts().map(|count| (new.get_bucket(count), old.get_bucket(count)));
            collect_unique(new.count(), pairs).map_err(|bucket| {
                format!("the new PSQT bucket {bucket} would serve positions that now have different buckets")
            })
        }
    }
}
