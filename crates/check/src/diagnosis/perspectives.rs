//! Mistakes in which accumulators reach the dense layers.

use nnue_features::Color;

use super::experiment::{Experiment, select_best};

/// The perspectives that an engine takes first and second, given the side to move.
type PerspectiveOrder = fn(Color) -> [Color; 2];

pub(super) fn diagnose_order(experiment: &Experiment<'_>) -> Option<String> {
    let orders: [(&str, PerspectiveOrder); 4] = [
        ("the side to move's accumulator second", |stm| [!stm, stm]),
        ("White's accumulator first, whoever is to move", |_| [Color::White, Color::Black]),
        ("Black's accumulator first, whoever is to move", |_| [Color::Black, Color::White]),
        ("the side to move's accumulator twice", |stm| [stm, stm]),
    ];
    select_best(orders.into_iter().map(|(order, get_perspectives)| {
        let description = format!("wrong perspective order: the engine takes {order}, but the side to move's must come first and then the other");
        experiment.test_inputs(&description, |position, inputs| {
            let stm = position.side_to_move();
            inputs.rows = get_perspectives(stm).map(|perspective| inputs.rows[usize::from(perspective != stm)].clone());
        })
    }))
}

pub(super) fn diagnose_missing_block(experiment: &Experiment<'_>) -> Option<String> {
    let blocks = &experiment.net.spec.blocks;
    select_best(blocks.iter().enumerate().filter(|_| blocks.len() > 1).map(|(index, block)| {
        let description = format!("missing inputs: the engine adds no rows of the block {block}");
        experiment.test_inputs(&description, |_, inputs| inputs.rows.iter_mut().for_each(|rows| rows[index].clear()))
    }))
}
