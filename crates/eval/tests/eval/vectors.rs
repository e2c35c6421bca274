//! Each architecture's synthetic net has the expected bytes and gives the engines' integers.

use std::path::Path;

use nnue_eval::{AccumulatorStack, Evaluation, Evaluator, Position, Reference, SimdLevel};
use nnue_features::compute_raw_stack_index;
use nnue_format::{Architecture, Layout, Network, Preset};
use sha2::{Digest, Sha256};

use crate::synthetic::synthetic_net;

fn read_fixture(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    std::fs::read_to_string(path).unwrap()
}

/// Compares a line for each position of the fixture `directory` with the rows of its table `name`.
fn assert_rows(directory: &str, name: &str, label: &str, mut format_row: impl FnMut(&Position) -> String) {
    let [fens, expected] = ["positions.fen", name].map(|name| read_fixture(&format!("{directory}/{name}")));
    assert_eq!(expected.lines().count(), 1 + fens.lines().count());
    for (fen, row) in fens.lines().zip(expected.lines().skip(1)) {
        assert_eq!(format_row(&fen.parse().unwrap()), row, "{label}: {fen}");
    }
}

fn format_evaluation(Evaluation { psqt, positional, value }: Evaluation) -> String {
    format!("{psqt}\t{positional}\t{value}")
}

fn check_preset(name: &str) {
    let table = read_fixture("synthetic.tsv");
    let mut rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let [_, seed, _, sha256, outputs] = rows.find(|row| row[0] == name).unwrap()[..] else {
        panic!("expected five columns");
    };
    let architecture: Architecture = name.parse().unwrap();
    let original = synthetic_net(&architecture, seed.parse().unwrap());
    let bytes = original.to_bytes(architecture.encoding()).unwrap();
    let digest: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(digest, sha256);
    let mut net = Network::from_bytes(&bytes).unwrap();
    assert_eq!(net, original);

    // The second set has one position for each reachable combination of the stack keys of sfnnv20.
    let directories = if architecture.base_preset() >= Preset::Sfnnv17 { &[".", "all-stacks"][..] } else { &["."] };
    let reference = Reference::new(&original);
    for directory in directories {
        assert_rows(directory, outputs, "reference", |position| format_evaluation(reference.evaluate(position)));
        if architecture.layout == Layout::StackTable {
            let selector = net.architecture().get_stack_selector();
            assert_rows(directory, &outputs.replace("synthetic", "stacks"), "stack indices", |position| {
                let raw = compute_raw_stack_index(&selector, position);
                format!("{raw}\t{}", selector.get_stack(raw))
            });
        }
    }
    for level in SimdLevel::available() {
        let evaluator = Evaluator::new(net).with_simd_level(level);
        let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
        for directory in directories {
            assert_rows(directory, outputs, &level.to_string(), |position| {
                stack.reset(position);
                format_evaluation(stack.evaluate())
            });
        }
        drop(stack);
        net = evaluator.into_network().into_stockfish().unwrap();
    }
}

macro_rules! preset_tests {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check_preset(stringify!($name));
        }
    )*};
}

preset_tests!(sfnnv1 sfnnv2 sfnnv3 sfnnv4 sfnnv5 sfnnv6 sfnnv8 sfnnv9 small sfnnv10 sfnnv16 sfnnv17 sfnnv18 sfnnv19 sfnnv20);
