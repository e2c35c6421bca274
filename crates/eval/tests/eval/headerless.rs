//! Headerless nets match the reference on every SIMD level.

use nnue_eval::{AccumulatorStack, Evaluator, Position, Reference, SimdLevel};
use nnue_features::CustomFeatureSets;
use nnue_format::headerless::{Activation, Architecture, LayoutPreset};
use nnue_format::{AnyNetwork, Part, ValueType, ValuesMut};

use crate::synthetic::SplitMix64;

/// Float weights within about ±0.3, at the scale of each tensor.
fn generate_net(architecture: Architecture, seed: u64) -> AnyNetwork {
    let mut network = AnyNetwork::zeroed(architecture.into()).unwrap();
    let mut rng = SplitMix64(seed);
    for tensor in network.to_spec().tensors {
        let offset = if matches!(tensor.part, Part::TransformerBias | Part::LayerBias(_)) { 200 } else { 0 };
        let mut sample = || (rng.sample([(-300, 300); 3]) + offset) as f64 / 1000.0 * tensor.stored_scale;
        network.fill(tensor.part, |values| match values {
            ValuesMut::I8(values) => values.fill_with(|| sample() as i8),
            ValuesMut::I16(values) => values.fill_with(|| sample() as i16),
            ValuesMut::I32(values) => values.fill_with(|| sample() as i32),
            ValuesMut::F32(values) => values.fill_with(|| sample() as f32),
        });
    }
    network
}

/// Checks a random net of `architecture` on unrelated positions, whose values must vary.
fn assert_matches_reference(architecture: &Architecture) {
    let (network, sets) = (generate_net(architecture.clone(), 1), CustomFeatureSets::default());
    let reference = Reference::from_any(&network, &sets).unwrap();
    let fens = include_str!("../fixtures/positions.fen").lines().step_by(10);
    let positions: Vec<Position> = fens.map(|fen| fen.parse().unwrap()).collect();
    let expected: Vec<_> = positions.iter().map(|position| reference.evaluate(position)).collect();
    assert!(expected.iter().any(|evaluation| evaluation.positional != expected[0].positional), "{architecture}");
    for level in SimdLevel::available() {
        let evaluator = Evaluator::from_any(network.clone(), &sets).unwrap().with_simd_level(level);
        let mut stack = AccumulatorStack::new(&evaluator, &Position::START);
        for (position, expected) in positions.iter().zip(&expected) {
            stack.push(position);
            assert_eq!(stack.evaluate(), *expected, "{architecture} with {level}: {position}");
        }
    }
}

#[test]
fn every_activation_and_depth_matches_the_reference() {
    for activation in Activation::ALL.into_iter().filter(|activation| activation.applies_to_accumulators()) {
        // These shifts and scales give inputs of fc0 in 32, 16 and 8 bits.
        for (hidden, transformer, shift) in [(vec![], 255, 0), (vec![5], 255, 2), (vec![16, 33], 127, 7)] {
            let mut architecture = Architecture { activation, stacks: 3, psqt_buckets: 2, ..Architecture::simple(72) };
            architecture.scales.transformer = transformer;
            architecture.scales.shift = if activation.multiplies() { shift } else { 0 };
            architecture.hidden = hidden;
            let preset = LayoutPreset::default_for(&architecture);
            let mut architecture = architecture.with_layout(preset);
            assert_matches_reference(&architecture);
            architecture.layout.iter_mut().for_each(|stored| stored.value_type = ValueType::F32);
            assert_matches_reference(&architecture);
        }
    }
}
