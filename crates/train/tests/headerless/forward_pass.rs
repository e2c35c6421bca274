//! Training's forward pass against the evaluator, on the recipes in docs/recipes/engines.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use nnue_eval::{AccumulatorStack, Evaluator, Position};
use nnue_model::{FloatModel, Initial, Model};
use nnue_sparse_kernels::{Backend, Batch, Buffer, Cpu, Precision, Tensor};
use nnue_train::Recipe;

/// The engine's raw output and that of training's forward pass, for random weights of the recipe in `path`.
fn compute_engine_and_training_outputs(path: &Path) -> (Model, Vec<[f64; 2]>) {
    let recipe = Recipe::default().with_toml(&fs::read_to_string(path).unwrap(), "".as_ref()).unwrap();
    let stage = recipe.with_toml("l1 = 64", "".as_ref()).unwrap().last_stage().unwrap();
    let model = stage.resolve_model(None).unwrap();
    let mut weights = FloatModel::new(&model, &Initial::new(&model, 1)).unwrap();
    // Initial biases are zero, and initial weights too small to saturate an activation.
    for tensor in model.tensors() {
        for (index, value) in weights.tensor_mut(tensor).iter_mut().enumerate() {
            match tensor {
                Tensor::TransformerBias | Tensor::Bias(_) => *value = 0.2 + 0.5 * (index as f32).sin(),
                Tensor::Weight(_) => *value = (2.0 * *value).clamp(-0.95, 0.95),
                _ => break,
            }
        }
    }

    let fens = include_str!("../../../eval/tests/fixtures/positions.fen");
    let positions: Vec<Position> = fens.lines().map(|fen| fen.parse().unwrap()).collect();
    let mut batch = Batch::default();
    let mut batcher = model.batcher();
    positions.iter().for_each(|position| batcher.push(&mut batch, position, 0.0, 0.5));
    let mut backend = Cpu::new(model.topology(Precision::QUANTISED), 1).unwrap();
    model.load(&weights, &mut backend, &[Buffer::Weights]).unwrap();
    let trained = backend.evaluate(&batch, Buffer::Weights).unwrap();

    let evaluator = Evaluator::from_any(model.export(&weights).unwrap().network, model.own_sets()).unwrap();
    let evaluate = |position| f64::from(AccumulatorStack::new(&evaluator, position).evaluate().positional);
    let outputs = positions.iter().zip(trained).map(|(position, trained)| [evaluate(position), trained.positional]);
    let outputs = outputs.collect();
    (model.clone(), outputs)
}

#[test]
fn training_computes_the_outputs_of_every_engine_recipe() {
    let (mut integer_head_count, mut max_integer_output) = (0, 0.0_f64);
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes/engines")).unwrap() {
        let path = entry.unwrap().path();
        let (model, outputs) = compute_engine_and_training_outputs(&path);
        let is_integer = !model.topology(Precision::QUANTISED).stack.has_float_tail();
        // Float sums in another order may fall on the other side of a whole raw unit.
        let tolerance = if is_integer { 0.0 } else { 1.0 };
        for &[expected, actual] in &outputs {
            assert!((actual - expected).abs() <= tolerance, "{path:?}: {actual}, expected {expected}");
            max_integer_output = max_integer_output.max(if is_integer { actual.abs() } else { 0.0 });
        }
        let distinct: BTreeSet<_> = outputs.iter().map(|[expected, _]| *expected as i64).collect();
        assert!(distinct.len() > 32, "{path:?} has too few distinct outputs");
        integer_head_count += usize::from(is_integer);
    }
    assert!(integer_head_count >= 5);
    assert!(max_integer_output > f64::from(1 << 24), "no output exceeds the precision of f32");
}
