//! Mistakes in the order in which an engine reads a tensor's values.

use nnue_format::{AnyNetwork, Part, ValuesMut};

use super::experiment::{Experiment, select_best};
use crate::net::evaluate_variant;

/// An order of a tensor of the dimensions `[buckets][rows][columns]`.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Rows,
    Columns,
    ColumnsPerBucket,
    Fours,
}

impl Order {
    const ALL: [Self; 4] = [Self::Rows, Self::Columns, Self::ColumnsPerBucket, Self::Fours];

    fn compute_offset(self, [buckets, rows, columns]: [usize; 3], [bucket, row, column]: [usize; 3]) -> usize {
        match self {
            Self::Rows => (bucket * rows + row) * columns + column,
            Self::Columns => (column * buckets + bucket) * rows + row,
            Self::ColumnsPerBucket => (bucket * columns + column) * rows + row,
            Self::Fours => (bucket * columns + column / 4 * 4) * rows + 4 * row + column % 4,
        }
    }

    /// `None` if a tensor such as `part` is never in this order.
    fn describe(self, part: Part, columns: usize) -> Option<&'static str> {
        match (part, self) {
            (Part::Table(_), Self::Rows) => Some("[feature][neuron]"),
            (Part::Table(_), Self::Columns) => Some("[neuron][feature]"),
            (Part::Table(_), _) => None,
            (_, Self::Rows) => Some("[bucket][output][input]"),
            (_, Self::Columns) => Some("[input][bucket][output]"),
            (_, Self::ColumnsPerBucket) => Some("[bucket][input][output]"),
            (_, Self::Fours) => columns.is_multiple_of(4).then_some("[bucket][input / 4][output][4]"),
        }
    }
}

pub(super) fn diagnose_order(experiment: &Experiment<'_>) -> Option<String> {
    let spec = &experiment.net.spec;
    let layers: Vec<Part> = (0..spec.layers.len()).map(Part::LayerWeights).collect();
    // One mistake often affects all dense layers, or all that share their code.
    let mut suspects: Vec<Vec<Part>> = layers.iter().map(|&part| vec![part]).collect();
    suspects.extend((0..layers.len() - 1).map(|first| layers[first..].to_vec()));
    suspects.extend((0..spec.blocks.len()).map(|table| vec![Part::Table(table)]));
    let get_dimensions = |part| match spec.get_dimensions(part)[..] {
        [rows, columns] => [1, rows, columns],
        [buckets, rows, columns] => [buckets, rows, columns],
        _ => unreachable!("weights have two or three dimensions"),
    };
    let order_pairs = Order::ALL.into_iter().flat_map(|stored| Order::ALL.map(|read| [stored, read]));
    let hypotheses = suspects.iter().flat_map(|parts| order_pairs.clone().map(move |orders| (parts, orders)));
    let mut network = experiment.net.network.clone();
    select_best(hypotheses.filter(|(_, [stored, read])| stored != read).map(|(parts, [stored, read])| {
        let describe = |order: Order| {
            parts.iter().map(|&part| order.describe(part, get_dimensions(part)[2])).collect::<Option<Vec<_>>>()
        };
        let names: Vec<_> = parts.iter().map(Part::to_string).collect();
        let description = format!(
            "wrong transposition: the engine reads {} as {}, but the file holds {}",
            names.join(" and "),
            describe(read)?[0],
            describe(stored)?[0]
        );
        let reorder_all = |network: &mut AnyNetwork, orders| {
            let changes = parts.iter().map(|&part| reorder_tensor(network, part, get_dimensions(part), orders));
            changes.filter(|&is_changed| is_changed).count() > 0
        };
        let is_changed = reorder_all(&mut network, [stored, read]);
        let test = || experiment.test_evaluator(&description, |positions| evaluate_variant(&network, positions));
        let finding = is_changed.then(test).flatten();
        reorder_all(&mut network, [read, stored]);
        finding
    }))
}

/// Stores a tensor in the first of `orders`, and reads it back in the second. Returns whether that changed it.
fn reorder_tensor(network: &mut AnyNetwork, part: Part, dimensions: [usize; 3], orders: [Order; 2]) -> bool {
    fn reorder<T: Copy + PartialEq>(values: &mut [T], dimensions: [usize; 3], [stored, read]: [Order; 2]) -> bool {
        let [buckets, rows, columns] = dimensions;
        let row_indices = (0..buckets).flat_map(|bucket| (0..rows).map(move |row| (bucket, row)));
        let indices = row_indices.flat_map(|(bucket, row)| (0..columns).map(move |column| [bucket, row, column]));
        let (mut file, mut is_changed) = (values.to_vec(), false);
        for (index, &value) in indices.clone().zip(&*values) {
            file[stored.compute_offset(dimensions, index)] = value;
        }
        for (index, value) in indices.zip(values) {
            let previous = std::mem::replace(value, file[read.compute_offset(dimensions, index)]);
            is_changed |= previous != *value;
        }
        is_changed
    }
    network.fill(part, |values| match values {
        ValuesMut::I8(values) => reorder(values, dimensions, orders),
        ValuesMut::I16(values) => reorder(values, dimensions, orders),
        ValuesMut::I32(values) => reorder(values, dimensions, orders),
        ValuesMut::F32(values) => reorder(values, dimensions, orders),
    })
}
