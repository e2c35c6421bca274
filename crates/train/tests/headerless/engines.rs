//! The recipes in docs/recipes/engines, against the evaluations of the engines themselves.
//!
//! A fixture holds the CRC-32C of a seeded net's file, then the engine's raw evaluation of each position with that
//! file. To record one, set `NNUE_SEEDED_NETS_DIR`, which receives the nets, their checksums and the positions.

use std::fs;
use std::path::{Path, PathBuf};

use nnue_eval::{AccumulatorStack, Evaluator, Position, Reference};
use nnue_features::CustomFeatureSets;
use nnue_format::spec::Arithmetic;
use nnue_format::{AnyArchitecture, AnyNetwork, Part, ValuesMut};
use nnue_train::Recipe;

/// A tensor repeats this many random values. It is a prime above any table's row count, so that all rows differ.
const PERIOD: usize = 70_001;

fn get_path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn load_architecture(name: &str) -> AnyArchitecture {
    let text = fs::read_to_string(get_path(&format!("../../docs/recipes/engines/{name}.toml"))).unwrap();
    let recipe = Recipe::default().with_toml(&text, "".as_ref()).unwrap();
    assert_eq!(Recipe::default().with_toml(&recipe.to_toml(), "".as_ref()).unwrap(), recipe);
    recipe.last_stage().unwrap().resolve_model(None).unwrap().architecture().clone()
}

/// The evaluator's test positions, with every half-move clock below 100.
fn load_positions() -> Vec<Position> {
    let fens = fs::read_to_string(get_path("../eval/tests/fixtures/positions.fen")).unwrap();
    fens.lines().zip(0..).map(|(fen, index)| fen.parse::<Position>().unwrap().with_clocks(index % 100, 80)).collect()
}

/// Uniform weights, small enough that most activations neither vanish nor saturate.
fn generate_net(architecture: AnyArchitecture) -> AnyNetwork {
    fn fill<T: Copy>(values: &mut [T], period: &[f64], convert: impl Fn(f64) -> T) {
        let period: Vec<T> = period.iter().copied().map(convert).collect();
        values.chunks_mut(PERIOD).for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
    }
    let mut network = AnyNetwork::zeroed(architecture).unwrap();
    let mut state = 1_u64;
    let spec = network.to_spec();
    for tensor in &spec.tensors {
        let (mean, amplitude) = match tensor.part {
            Part::Table(_) => (0.0, 0.1),
            Part::TransformerBias => (0.25, 0.25),
            Part::LayerWeights(layer) => (0.0, [0.25, 0.5, 1.0][layer]),
            Part::LayerBias(_) | Part::Psqt(_) => (0.1, 0.5),
        };
        let sample = |_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (mean + amplitude * ((state >> 32) as f64 / f64::from(1_u32 << 31) - 1.0)) * tensor.stored_scale
        };
        let period: Vec<f64> = (0..PERIOD).map(sample).collect();
        // An engine that rounds floats itself may break ties differently, so those lie on its grid.
        let to_grid =
            |value: f64| spec.get_integer_scale(tensor.part).map_or(value, |scale| (value * scale).round() / scale);
        network.fill(tensor.part, |values| match values {
            ValuesMut::I8(values) => fill(values, &period, |value| value as i8),
            ValuesMut::I16(values) => fill(values, &period, |value| value as i16),
            ValuesMut::I32(values) => fill(values, &period, |value| value as i32),
            ValuesMut::F32(values) => fill(values, &period, |value| to_grid(value) as f32),
        });
    }
    network
}

fn assert_matches_engine(name: &str) {
    let (network, positions) = (generate_net(load_architecture(name)), load_positions());
    let mut writer = crc32c::Crc32cWriter::new(std::io::sink());
    network.write(&mut writer, None).unwrap();
    let checksum = format!("{:08x}", writer.crc32c());
    if let Some(directory) = std::env::var_os("NNUE_SEEDED_NETS_DIR").map(PathBuf::from) {
        network.write(fs::File::create(directory.join(format!("{name}.bin"))).unwrap(), None).unwrap();
        fs::write(directory.join(format!("{name}.txt")), format!("{checksum}\n")).unwrap();
        let fens: Vec<_> = positions.iter().map(|position| format!("{position}\n")).collect();
        fs::write(directory.join("positions.fen"), fens.concat()).unwrap();
    }

    // Float sums in another order can fall on the other side of a whole number.
    let tolerance = i32::from(network.to_spec().layers[0].arithmetic != Arithmetic::Integer);
    let sets = CustomFeatureSets::default();
    let reference = Reference::from_any(&network, &sets).unwrap();
    let reference_values: Vec<_> = positions[..20].iter().map(|position| reference.evaluate(position).value).collect();
    let evaluator = Evaluator::from_any(network, &sets).unwrap();
    let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
    let evaluate = |position| {
        stack.push(position);
        stack.evaluate().value
    };
    let values: Vec<i32> = positions.iter().map(evaluate).collect();
    assert_eq!(values[..reference_values.len()], reference_values);

    let fixture = fs::read_to_string(get_path(&format!("tests/fixtures/engines/{name}.txt"))).unwrap();
    let mut words = fixture.split_whitespace();
    assert_eq!(words.next(), Some(checksum.as_str()), "the engine read another file");
    let engine_values: Vec<i32> = words.map(|word| word.parse().unwrap()).collect();
    assert_eq!(engine_values.len(), positions.len());
    for ((actual, expected), position) in values.into_iter().zip(engine_values).zip(&positions) {
        assert!((actual - expected).abs() <= tolerance, "{position}: {actual}, but {name} gives {expected}");
    }
}

macro_rules! test_engines {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            assert_matches_engine(stringify!($name));
        }
    )*};
}

mod seeded_net_evaluates_as_in {
    use super::assert_matches_engine;

    test_engines!(
        alexandria,
        berserk,
        caissa,
        hobbes,
        integral,
        obsidian,
        pawnocchio,
        plentychess,
        reckless,
        stormphrax,
        viridithas
    );
}
