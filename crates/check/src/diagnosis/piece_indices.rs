//! Mistakes in the formula for a piece's row: the flip, the king map and the order of the planes.

use nnue_eval::{NetInputs, Position};
use nnue_features::{Color, IndexTables, PieceTables};

use super::experiment::{Experiment, select_best};

const BLACK: usize = Color::Black as usize;
const BLACK_ONLY: &[usize] = &[BLACK];
const BOTH: &[usize] = &[Color::White as usize, BLACK];
/// The masks that flip a square's rank and its file.
pub(super) const VERTICAL: usize = 56;
const HORIZONTAL: usize = 7;

/// A description, and the change that it makes to the tables.
type Mistake = (&'static str, fn(&mut PieceTables));

const MISTAKES: [Mistake; 14] = [
    ("wrong flip: Black's accumulator must use `square ^ 56`, but the engine does not flip the pieces", |tables| {
        flip_pieces(tables, BLACK_ONLY, VERTICAL);
    }),
    (
        "wrong flip: Black's accumulator must use `square ^ 56`, but the engine flips neither pieces nor king",
        |tables| {
            flip_pieces(tables, BLACK_ONLY, VERTICAL);
            flip_king(tables, BLACK_ONLY, VERTICAL);
        },
    ),
    ("wrong flip: for Black the engine confuses `square ^ 56` with `square ^ 63`", |tables| {
        flip_pieces(tables, BLACK_ONLY, HORIZONTAL);
    }),
    ("wrong flip: for Black the engine confuses `square ^ 56` with `square ^ 63`, also for the king", |tables| {
        flip_pieces(tables, BLACK_ONLY, HORIZONTAL);
        flip_king(tables, BLACK_ONLY, HORIZONTAL);
    }),
    ("wrong flip: the engine's pieces are upside down for both sides, as if square 0 were a8 and not a1", |tables| {
        flip_pieces(tables, BOTH, VERTICAL);
    }),
    ("wrong flip: the engine's board is upside down for both sides, as if square 0 were a8 and not a1", |tables| {
        flip_pieces(tables, BOTH, VERTICAL);
        flip_king(tables, BOTH, VERTICAL);
    }),
    ("wrong flip: the engine never mirrors the files, but must apply `square ^ 7` by the own king's half", |tables| {
        tables.orientations.as_flattened_mut().iter_mut().for_each(|mask| *mask &= VERTICAL as u8);
    }),
    ("wrong flip: the engine mirrors the files (`square ^ 7`) in exactly the positions where it must not", |tables| {
        flip_pieces(tables, BOTH, HORIZONTAL);
    }),
    ("wrong flip: for Black's accumulator the engine does not swap the colors of the pieces", |tables| {
        tables.plane_offsets[BLACK].swap(0, 1);
    }),
    ("wrong flip: the engine swaps own and enemy pieces", |tables| {
        tables.plane_offsets.iter_mut().for_each(|by_color| by_color.swap(0, 1));
    }),
    ("wrong king map: the engine looks up Black's king without flipping its square by `^ 56`", |tables| {
        flip_king(tables, BLACK_ONLY, VERTICAL);
    }),
    ("wrong king map: the engine's map is upside down; its first entry must be a1", |tables| {
        flip_king(tables, BOTH, VERTICAL);
    }),
    ("wrong king map: the engine uses the first king bucket for every square", |tables| {
        let first_rows = tables.first_rows.as_flattened_mut();
        first_rows.fill(first_rows.iter().copied().min().unwrap_or(0));
    }),
    ("wrong piece order: the engine confuses the planes `6 * enemy + type` and `2 * type + enemy`", |tables| {
        for offset in tables.plane_offsets.as_flattened_mut().as_flattened_mut().iter_mut().flatten() {
            *offset = 64 * (*offset / 64 % 6 * 2 + *offset / 384);
        }
    }),
];

fn flip_pieces(tables: &mut PieceTables, perspectives: &[usize], mask: usize) {
    for &perspective in perspectives {
        tables.orientations[perspective].iter_mut().for_each(|orientation| *orientation ^= mask as u8);
    }
}

fn flip_king(tables: &mut PieceTables, perspectives: &[usize], mask: usize) {
    for &perspective in perspectives {
        let first_rows = tables.first_rows[perspective];
        tables.first_rows[perspective] = std::array::from_fn(|king| first_rows[king ^ mask]);
    }
}

/// The first block of a net that has a row for each piece.
#[derive(Clone)]
pub(super) struct PieceBlock {
    index: usize,
    row_count: u32,
    pub(super) tables: PieceTables,
}

impl PieceBlock {
    pub(super) fn find(experiment: &Experiment<'_>) -> Option<Self> {
        experiment.net.features.feature_sets().enumerate().find_map(|(index, set)| match set.index_tables()? {
            IndexTables::Pieces(tables) => Some(Self { index, row_count: set.dimensions() as u32, tables: *tables }),
            _ => None,
        })
    }

    /// Replaces the block's rows by those of `self.tables`. A mistake may lead out of the table; such rows are dropped.
    pub(super) fn replace_rows(&self, position: &Position, inputs: &mut NetInputs) {
        let stm = position.side_to_move();
        for (rows, perspective) in inputs.rows.iter_mut().zip([stm, !stm]) {
            rows[self.index] =
                self.tables.compute_rows(position, perspective).filter(|&row| row < self.row_count).collect();
        }
    }
}

pub(super) fn diagnose_formula(experiment: &Experiment<'_>) -> Option<String> {
    let correct = PieceBlock::find(experiment)?;
    select_best(MISTAKES.into_iter().map(|(description, apply_mistake)| {
        let mut block = correct.clone();
        apply_mistake(&mut block.tables);
        let test = || experiment.test_inputs(description, |position, inputs| block.replace_rows(position, inputs));
        (block.tables != correct.tables).then(test)?
    }))
}
